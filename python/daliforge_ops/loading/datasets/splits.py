"""Finds a split under a path, and the other splits beside it."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import DatasetError, UnsupportedError
from . import folders, shard_samples, shards
from .classes import ClassMap, read_class_map, renumbered
from .samples import Samples
from .shard_index import IMAGE_KEYS, LABEL_KEY, Keys
from .shards import SPLIT_NAMES

_SOURCES = "It reads image folders, tar files and TFRecord files on a file system."
_ALL_NAMES = [name for names in SPLIT_NAMES for name in names]
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_ALL_NAMES)})(?![a-z])", re.IGNORECASE)


def open_split(
    root: str | os.PathLike[str],
    split: str,
    *,
    search_split: bool = True,
    class_map: ClassMap | None = None,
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
    own_folder = _folder_of(path, split) if search_split and split else None
    path = own_folder or path
    class_to_idx = read_class_map(class_map, path) if class_map else None
    wanted = tuple(key.lstrip(".").lower() for key in input_key.split(";")) if input_key else ()

    if found := _shards_of(path, split, prefer_shards):
        if target_key is None:
            target_key = shards.alternative_label(path, split) or LABEL_KEY
        samples = open_shards(found, Keys(wanted or IMAGE_KEYS, target_key), class_to_idx)
    elif target_key:
        raise UnsupportedError("target_key", target_key, f"{path} is not read as shards.")
    else:
        if search_split and own_folder is None:
            _refuse_other_splits(path, split)
        extensions = tuple(f".{key}" for key in wanted) or folders.EXTENSIONS
        samples = folders.scan_folder(path, class_to_idx, extensions)
        if class_to_idx is None:
            samples = renumbered(samples, _classes_beside(path, Keys(), extensions))
    return dataclasses.replace(samples, root=path.parent if path.is_file() else path)


def open_shards(found: list[Path], keys: Keys, class_to_idx: Mapping[str, int] | None) -> Samples:
    samples = shard_samples.scan_shards(found, keys, class_to_idx)
    if class_to_idx is not None:
        return samples
    own = [path.absolute() for path in found]
    return renumbered(samples, _classes_beside(own, keys, folders.EXTENSIONS))


def _folders_beside(path: Path, names: Sequence[str]) -> Iterator[Path]:
    """The folders of a split with one of these names: `train`, or `seg_train` beside `seg_test`."""
    spellings = [spelt for name in names for spelt in (name, name.title(), name.upper())]
    if _SPLIT_WORD.search(path.name):
        spellings += [_SPLIT_WORD.sub(spelt, path.name) for spelt in spellings]
    found = (path.parent / spelt for spelt in spellings)
    return (folder for folder in found if folder.is_dir() and not _is_class(folder))


def _classes_beside(
    own: Path | list[Path], keys: Keys, extensions: tuple[str, ...]
) -> Iterator[Collection[str]]:
    """Of the training, the validation and the test split, until that is the split `own`."""
    for names in SPLIT_NAMES:
        other = _split_beside(own, names)
        if other == own:
            return
        if isinstance(other, Path):
            yield folders.classes_in(other, extensions)
        else:
            yield shard_samples.classes_in(other, keys) if other else ()


def _split_beside(own: Path | list[Path], names: Sequence[str]) -> Path | list[Path]:
    """A folder of images, or shards."""
    if isinstance(own, list) and (named := shards.shards_named(own[0].parent, names)):
        return named
    for place in [own] if isinstance(own, Path) else [own[0], own[0].parent]:
        for folder in _folders_beside(place, names):
            return folder if _has_classes(folder) else shards.shards_in(folder) or folder
    return []


def _folder_of(root: Path, split: str) -> Path | None:
    for name in shards.synonyms(split):
        if (root / name).is_dir() and not _is_class(root / name):
            return root / name
    if not shards.is_pattern(split) and re.search(r"[\[\]+]", split):
        raise UnsupportedError("split", split, "It reads one whole split; use a Subset for a part.")
    return None


def _is_class(folder: Path) -> bool:
    """CIFAR-100 has a class `train`. Like its neighbours it holds images, and no split is there."""
    if folder.name not in _ALL_NAMES or not _holds_images(folder):
        return False
    others = [path for path in folder.parent.glob("[!.]*") if path != folder and path.is_dir()]
    return not any(_SPLIT_WORD.fullmatch(path.name) for path in others) and any(
        map(_holds_images, others)
    )


def _refuse_other_splits(folder: Path, split: str) -> None:
    """timm would read them all, and so evaluate on training images."""
    others = [
        name for name in _ALL_NAMES if (folder / name).is_dir() and not _is_class(folder / name)
    ]
    if len(others) > (0 if split else 1):
        problem = f"has no {split!r} split, only" if split else "has the splits"
        raise DatasetError(
            f"{folder} {problem} {' and '.join(others)}. Name the split that you want, or give "
            f"its folder, such as {folder / others[0]}."
        )


def _shards_of(path: Path, split: str, prefer_shards: bool) -> list[Path]:
    if path.is_file():
        return [path]
    # Tar files beside class folders are leftovers, as ImageNet's are once unpacked.
    wanted = prefer_shards or shards.is_pattern(split) or not _has_classes(path)
    return shards.find_shards(path, split) if wanted else []


def _has_classes(folder: Path) -> bool:
    return _holds_images(folder, "[!.]*/*")


def _holds_images(folder: Path, pattern: str = "*") -> bool:
    return any(file.suffix.lower() in folders.EXTENSIONS for file in folder.glob(pattern))
