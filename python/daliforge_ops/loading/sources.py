"""Turns a path into `Samples`."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path

from . import folders, shards
from .errors import DatasetError, UnsupportedError
from .samples import Samples
from .shard_index import IMAGE_KEYS, LABEL_KEY, Keys

_SOURCES = "It reads image folders, tar files and TFRecord files on a file system."

_log = logging.getLogger("daliforge_ops")


def open_split(
    root: str | os.PathLike[str],
    split: str,
    *,
    search_split: bool = True,
    class_map: Mapping[str, int] | str | None = None,
    input_key: str | None = None,
    target_key: str | None = None,
    prefer_shards: bool = False,
) -> Samples:
    """The folder or the shards of `split` under `root`, or all of `root` if it has no splits."""
    path = Path(root).expanduser().absolute()
    if not path.exists() and "{" in path.name:
        path, split, search_split = path.parent, path.name, False
    if not path.exists():
        raise DatasetError(f"The data set {root} does not exist. {_SOURCES}")
    own_folder = _folder_of(path, split) if search_split and split else path
    path = own_folder or path
    class_to_idx = _read_class_map(class_map, path) if class_map else None
    wanted = [key.lstrip(".").lower() for key in input_key.split(";")] if input_key else []

    found = _shards_of(path, split, prefer_shards)
    if found:
        if target_key is None:
            target_key = shards.alternative_label(path, split) or LABEL_KEY
        keys = Keys(tuple(wanted) or IMAGE_KEYS, target_key)
        samples = shards.scan_shards(found, keys, class_to_idx)
    elif target_key:
        raise UnsupportedError("target_key", target_key, f"{path} is not read as shards.")
    else:
        extensions = [f".{key}" for key in wanted] or folders.EXTENSIONS
        samples = folders.scan_folder(path, class_to_idx, extensions)
        if own_folder is None or not split:
            _warn_of_other_splits(path, split)
    return dataclasses.replace(samples, root=path.parent if path.is_file() else path)


def _folder_of(root: Path, split: str) -> Path | None:
    for name in shards.synonyms(split):
        if (root / name).is_dir():
            return root / name
    if not shards.is_pattern(split) and re.search(r"[\[\]+]", split):
        raise UnsupportedError("split", split, "It reads one whole split; use a Subset for a part.")
    return None


def _warn_of_other_splits(folder: Path, split: str) -> None:
    """As in timm, a missing split is the whole folder, which is seldom meant if it has others."""
    others = [name for names in shards.SPLIT_NAMES for name in names if (folder / name).is_dir()]
    if others:
        why = f"has no {split!r} split" if split else "is taken as one data set"
        _log.warning("%s %s, so all of it is read, %s included.", folder, why, " and ".join(others))


def _read_class_map(class_map: Mapping[str, int] | str, folder: Path) -> Mapping[str, int]:
    if isinstance(class_map, Mapping):
        return class_map
    file = next((path for path in (Path(class_map), folder / class_map) if path.is_file()), None)
    if file is None:
        raise DatasetError(f"The class map {class_map} is neither here nor in {folder}.")
    if file.suffix.lower() != ".txt":
        from timm.data.readers.class_map import load_class_map

        return dict(load_class_map(str(file)))
    content = file.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise DatasetError(f"The class map {file} is not UTF-8 text: {error}.") from error
    return {line.strip(): number for number, line in enumerate(text.splitlines()) if line.strip()}


def _shards_of(path: Path, split: str, prefer_shards: bool) -> list[Path]:
    if path.is_file():
        return [path]
    if prefer_shards or shards.is_pattern(split):
        return shards.find_shards(path, split)
    # Tar files beside class folders are leftovers, as ImageNet's are once unpacked.
    has_classes = any(file.suffix.lower() in folders.EXTENSIONS for file in path.glob("*/*"))
    return [] if has_classes else shards.find_shards(path, split)
