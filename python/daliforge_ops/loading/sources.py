"""Turns a path, or another library's data set, into `Samples`."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import folders, shards
from .errors import DatasetError, UnsupportedError
from .samples import Samples
from .shard_index import Keys

_SOURCES = "It reads image folders and WebDataset shards on a file system."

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
    if not path.exists():
        raise DatasetError(f"The data set {root} does not exist. {_SOURCES}")
    own_folder = _folder_of(path, split) if search_split and split else path
    path = own_folder or path
    class_to_idx = _read_class_map(class_map, path) if class_map else None
    wanted = [key.lstrip(".").lower() for key in input_key.split(";")] if input_key else []

    found = _shards_of(path, split, prefer_shards)
    if found:
        if target_key is None:
            target_key = shards.alternative_label(path, split) or "cls"
        keys = Keys(tuple(wanted) or shards.IMAGE_KEYS, target_key)
        samples = shards.scan_shards(found, keys, class_to_idx)
    elif target_key:
        raise UnsupportedError("target_key", target_key, f"{path} is not read as shards.")
    else:
        extensions = [f".{key}" for key in wanted] or folders.EXTENSIONS
        samples = folders.scan_folder(path, class_to_idx, extensions)
        if own_folder is None:
            _warn_of_other_splits(path, split)
    return dataclasses.replace(samples, root=path.parent if path.is_file() else path)


def _folder_of(root: Path, split: str) -> Path | None:
    for name in shards.synonyms(split):
        if (root / name).is_dir():
            return root / name
    if ".tar" not in split and re.search(r"[\[\]+]", split):
        raise UnsupportedError("split", split, "It reads one whole split; use a Subset for a part.")
    return None


def _warn_of_other_splits(folder: Path, split: str) -> None:
    """As in timm, a missing split is the whole folder, which is seldom meant if it has others."""
    others = [name for names in shards.SPLIT_NAMES for name in names if (folder / name).is_dir()]
    if others:
        _log.warning(
            "%s has no %r split, so all of it is read, %s included.",
            *(folder, split, " and ".join(others)),
        )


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
    if prefer_shards or ".tar" in split:
        return shards.find_shards(path, split)
    # Tar files beside class folders are leftovers, as ImageNet's are once unpacked.
    has_classes = any(file.suffix.lower() in folders.EXTENSIONS for file in path.glob("*/*"))
    return [] if has_classes else shards.find_shards(path, split)


def samples_of(dataset: Any, split: str) -> Samples:
    """Only the list of files is taken from a data set object: its `transform` is not used."""
    if isinstance(dataset, Samples):
        return dataset
    if isinstance(dataset, (str, os.PathLike)):
        return open_split(dataset, split)
    kind = type(dataset)
    # A subclass with its own __getitem__ does something to its samples that would be lost.
    owner = getattr(getattr(kind, "__getitem__", kind), "__module__", "")
    if owner.partition(".")[0] not in ("timm", "torch", "torchvision"):
        raise UnsupportedError("dataset", kind.__name__, _SOURCES)
    if kind.__name__ == "Subset":
        return samples_of(dataset.dataset, split).take(np.asarray(dataset.indices, np.int64))

    reader = getattr(dataset, "reader", dataset)
    for holder in (dataset, reader):
        require_rgb(getattr(holder, "input_img_mode", None))
    samples = _samples_of_reader(reader)
    relabel = getattr(dataset, "target_transform", None)
    if relabel is None:
        return samples
    labels = np.array([relabel(label) for label in samples.labels.tolist()])
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        raise UnsupportedError("target_transform", relabel, "It must give one integer.")
    return dataclasses.replace(samples, labels=labels.astype(np.int64))


def require_rgb(mode: str | None) -> None:
    if mode not in (None, "RGB"):
        raise UnsupportedError("input_img_mode", mode, "It decodes every image to RGB.")


def _samples_of_reader(reader: Any) -> Samples:
    kinds = {kind.__name__ for kind in type(reader).__mro__}
    if kinds & {"ReaderImageFolder", "ImageFolder"}:
        decoder = getattr(reader, "loader", None)
        if decoder and not getattr(decoder, "__module__", "").startswith("torchvision."):
            raise UnsupportedError("dataset.loader", decoder, "DALI decodes the files itself.")
        return Samples.of_pairs(reader.samples, reader.class_to_idx)
    if "ReaderWds" in kinds:
        found = [Path(reader.root or "") / name for name in reader.split_info.filenames]
        # The key that nobody chose is "cls" in older releases of timm, and None in later ones.
        chosen = reader.target_key not in (None, "", "cls")
        label = reader.target_key if chosen else reader.split_info.alt_label or "cls"
        keys = Keys(tuple(reader.input_key.split(";")), label)
        samples = shards.scan_shards(found, keys, reader.class_to_idx or None)
        # timm demands a count for training on shards that no info file describes.
        if reader.num_samples not in (0, reader.split_info.num_samples, len(samples)):
            fix = f"An epoch is all {len(samples)}."
            raise UnsupportedError("num_samples", reader.num_samples, fix)
        return samples
    raise UnsupportedError("dataset", type(reader).__name__, _SOURCES)
