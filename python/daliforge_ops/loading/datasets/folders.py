"""Lists an image folder with timm's classes, in timm's order."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import DatasetError
from .classes import is_hidden, natural_key, number_classes
from .overlap import overlapped
from .samples import Samples, report_left_out

EXTENSIONS = (".png", ".jpg", ".jpeg")
# Leaving out one of these deserves a warning. A stray text file does not.
_IMAGE = re.compile(r".*\.(avif|bmp|gif|heic|jfif|jpe?g|png|p[gp]m|tiff?|webp)", re.IGNORECASE)


def scan_folder(
    root: Path, class_to_idx: Mapping[str, int] | None, extensions: tuple[str, ...]
) -> Samples:
    """The images under `root`. An image's class is the name of the folder that holds it."""
    found, others = _images_by_folder(root, extensions)
    why = f"whose names do not end in {', '.join(extensions)} (input_key names other endings)"
    report_left_out(others, f"image(s) {why}")
    classes = {folder: _class_of(folder, root) for folder in found}
    hidden = [folder for folder in found if _is_hidden(folder, root, class_to_idx or ())]
    names = [folder + os.sep + name for folder in hidden for name in found.pop(folder)]
    report_left_out(names, "image(s) in hidden folders")
    if not found:
        raise DatasetError(f"{root} holds no {', '.join(extensions)} images and no shards.")
    if class_to_idx is None:
        class_to_idx = number_classes(classes.values())

    paths: list[str] = []
    keys: list[str] = []
    labels: list[int] = []
    unmapped: list[str] = []
    for folder, names in sorted(found.items()):
        if classes[folder] in class_to_idx:
            prefix = folder + os.sep
            prefix_key = natural_key(prefix)
            paths += [prefix + name for name in names]
            keys += [prefix_key + natural_key(name) for name in names]
            labels += [class_to_idx[classes[folder]]] * len(names)
        else:
            unmapped += [folder + os.sep + name for name in names]
    if not paths:
        raise DatasetError(f"No folder under {root} is named in the class map.")
    report_left_out(unmapped, "image(s) whose folder is not in the class map")
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
    return Samples(paths, np.array(labels, np.int64), class_to_idx=class_to_idx).take(order)


def classes_in(root: Path, extensions: tuple[str, ...]) -> set[str]:
    found, _ = _images_by_folder(root, extensions)
    return {_class_of(folder, root) for folder in found if not _is_hidden(folder, root)}


def _class_of(folder: str, root: Path) -> str:
    return "" if folder == str(root) else Path(folder).name


def _is_hidden(folder: str, root: Path, class_map: Collection[str] = ()) -> bool:
    return is_hidden(folder.removeprefix(str(root)), class_map)


def _images_by_folder(
    root: Path, extensions: tuple[str, ...]
) -> tuple[dict[str, list[str]], list[str]]:
    """Also gives the images that have other extensions."""
    found = {}
    others: list[str] = []
    level = [_Folder(str(root), {})]
    while level:
        listings = overlapped(functools.partial(_list, root), level)
        for (folder, _), (_, names) in zip(level, listings, strict=True):
            # macOS leaves a `._name` metadata file beside every file that it copies.
            files = [name for name in names if not name.startswith("._")]
            images = [name for name in files if name.lower().endswith(extensions)]
            if len(images) < len(files):
                rest = sorted(set(files) - set(images))
                others += [folder + os.sep + name for name in rest if _IMAGE.fullmatch(name)]
            if images:
                found[folder] = sorted(images)
        level = [child for children, _ in listings for child in children]
    return found, others


class _Folder(NamedTuple):
    path: str
    above: dict[tuple[int, int], str]  # The folders that lead to it, by device and inode.


def _list(root: Path, folder: _Folder) -> tuple[list[_Folder], list[str]]:
    """The folders in it, links to folders included, and the names of all else."""
    path = Path(folder.path)
    children: list[str] = []
    names: list[str] = []
    try:
        status = path.stat()
        with os.scandir(folder.path) as entries:
            for entry in entries:
                (children if _is_folder(entry) else names).append(entry.name)
    except OSError as error:
        if _is_hidden(folder.path, root):
            return [], []
        # Passing over a folder would renumber the classes.
        raise DatasetError(f"Cannot list {folder.path}: {error.strerror}.") from error
    earlier = folder.above.get((status.st_dev, status.st_ino))
    if earlier and path.resolve() == Path(earlier).resolve():
        raise DatasetError(f"{path} leads back to {earlier}. Remove the symbolic link.")
    above = folder.above | {(status.st_dev, status.st_ino): folder.path}
    return [_Folder(str(path / name), above) for name in sorted(children)], names


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # Such as a link to itself. Reading it will say so.
        return False
