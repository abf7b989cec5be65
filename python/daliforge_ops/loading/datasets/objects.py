"""Turns whatever a loader is given as its data set into a `Source`."""

from __future__ import annotations

import bisect
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from numbers import Integral
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from ..errors import UnsupportedError
from . import shards
from .classes import ClassMap, read_class_map
from .fields import holds_file, image_columns
from .items import Items, Selection, hugging_face_items
from .samples import Integers, Listed, Samples, Source, stack_labels
from .shard_index import Keys
from .splits import open_shards, open_split

_KNOWN_LIBRARIES = ("timm", "torch", "torchvision", __name__.partition(".")[0])
_ITEMS_JUDGED = 20  # The first may be corrupt.


class ImageDataset(Samples):
    """What `create_dataset` gives. A script may also index it, and gets what timm's would give."""

    input_img_mode = "RGB"
    transform: Callable[[Any], Any] | None = None
    target_transform: Callable[[Any], Any] | None = None

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        index = range(len(self))[index]
        image, label = self.decode(index).convert(self.input_img_mode), self.labels[index].tolist()
        return (
            self.transform(image) if self.transform else image,
            self.target_transform(label) if self.target_transform else label,
        )

    @cached_property
    def reader(self) -> SimpleNamespace:
        """timm keeps the classes and the list of files here."""
        pairs = list(zip(self.paths, self.labels.tolist(), strict=True))
        return SimpleNamespace(class_to_idx=self.class_to_idx, samples=pairs, root=self.root)


def members_of(dataset: Any) -> Iterator[Any]:
    """The data sets inside any `Subset` and `ConcatDataset`."""
    if _behaves_as(dataset, Subset):
        yield from members_of(dataset.dataset)
    elif _behaves_as(dataset, ConcatDataset):
        for part in dataset.datasets:
            yield from members_of(part)
    else:
        yield dataset


def modes_of(dataset: Any) -> set[str]:
    """The Pillow modes that timm's data sets have been told to convert their images to."""
    holders = [one for member in members_of(dataset) for one in (member, _reader_of(member))]
    modes = {getattr(holder, "input_img_mode", None) or "" for holder in holders} - {""}
    for mode in modes - {"RGB", "L"}:
        raise UnsupportedError("input_img_mode", mode, "It decodes images to RGB or to L.")
    return modes


def member_at(dataset: Any, index: Any) -> tuple[Any, Any]:
    """The data set that a sample is from, and its index there."""
    if getattr(index, "ndim", None) == 0:
        index = index.item()
    if isinstance(index, Integral) and _behaves_as(dataset, Subset):
        return member_at(dataset.dataset, dataset.indices[index])
    if isinstance(index, Integral) and _behaves_as(dataset, ConcatDataset):
        index = range(len(dataset))[index]
        part = bisect.bisect_right(dataset.cumulative_sizes, index)
        return member_at(dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part])
    return dataset, index


def is_path(dataset: Any) -> bool:
    """Whether it names a folder or shards."""
    several = isinstance(dataset, (list, tuple)) and bool(dataset) and all(map(_is_shard, dataset))
    return several or isinstance(dataset, (str, os.PathLike))


def keeps_files(member: Any) -> bool | None:
    """Whether a data set gives files, or None if only asking it for an item would tell."""
    if type(member) in (list, tuple):
        return any(map(holds_file, member[:_ITEMS_JUDGED]))
    library = _library_of(member)
    if library == "datasets":
        return not member.format["type"] if image_columns(member) else None
    if library in _KNOWN_LIBRARIES:
        reader = _reader_of(member)
        return isinstance(reader, Samples) or reader is not member or _is_folder(reader)
    return None


def source_of(
    dataset: Any, split: str, class_map: ClassMap | None = None, *, whole: bool = False
) -> Source:
    """The encoded images and the labels. A data set's `transform` is the caller's concern.

    With `whole`, they are all that PyTorch's loader would give, or else the data set is refused.
    """
    if isinstance(dataset, (str, os.PathLike)):
        return open_split(dataset, split, class_map=class_map)
    if is_path(dataset):
        found = [Path(path) for path in dataset]
        return open_shards(
            found, Keys(), read_class_map(class_map, found[0].parent) if class_map else None
        )
    if class_map:
        fix = f"A {type(dataset).__name__} keeps its own labels. Give the data set's path instead."
        raise UnsupportedError("class_map", "...", fix)
    if _behaves_as(dataset, Subset):
        outer = source_of(dataset.dataset, split, whole=whole)
        indices = checked_indices(dataset.indices, len(outer), "The Subset")
        return outer.take(indices) if isinstance(outer, Samples) else Selection([outer], indices)
    if _behaves_as(dataset, ConcatDataset):
        return Selection([source_of(part, split, whole=whole) for part in dataset.datasets])

    kind, library = type(dataset), _library_of(dataset)
    relabel = getattr(dataset, "target_transform", None)
    if library in _KNOWN_LIBRARIES:
        reader = _reader_of(dataset)
        if _is_folder(reader):
            _check_decoder(reader, "torchvision.datasets." if whole else "torchvision.")
            if whole:
                return Listed(reader, relabel)
        samples = reader if isinstance(reader, Samples) else _listed_by(reader)
        if samples is not None:
            return _relabelled(samples, relabel) if relabel else samples
        if reader is not dataset and hasattr(reader, "__getitem__"):
            return Items(reader, relabel)
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        fix = "It needs a data set that has a length and can be indexed. For shards, give the path."
        raise UnsupportedError("dataset", kind.__name__, fix)
    if isinstance(dataset, dict) and 0 not in dataset:
        fix = f"Choose one of its splits: {', '.join(map(repr, dataset))}."
        raise UnsupportedError("dataset", kind.__name__, fix)
    if library == "datasets":
        return hugging_face_items(dataset, whole=whole)
    return Items(dataset, whole=whole)


def _library_of(dataset: Any) -> str:
    """A subclass with its own __getitem__ does something to its samples that must not be lost."""
    kind = type(dataset)
    return str(getattr(getattr(kind, "__getitem__", kind), "__module__", "")).partition(".")[0]


def checked_indices(indices: Iterable[Any], count: int, owner: str) -> Integers:
    """As indices of a list: negative ones count from the end."""
    found = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    if found.size and (found.ndim != 1 or found.dtype.kind not in "iu"):
        raise TypeError(f"{owner} must give one integer for each sample, not {found[0]!r}.")
    found = found.astype(np.int64)
    for index in found[(found < -count) | (found >= count)][:1]:
        raise IndexError(f"{owner} has the index {index}, but the data set has {count} samples.")
    return np.where(found < 0, found + count, found)


def _behaves_as(dataset: Any, kind: Any) -> bool:
    names = "__getitem__", "__getitems__"
    return all(getattr(type(dataset), name, None) is getattr(kind, name, None) for name in names)


def _is_shard(item: Any) -> bool:
    return isinstance(item, (str, os.PathLike)) and shards.is_shard(Path(item))


def _reader_of(dataset: Any) -> Any:
    return dataset if isinstance(dataset, Samples) else getattr(dataset, "reader", dataset)


def _relabelled(samples: Samples, relabel: Callable[[Any], Any]) -> Samples:
    labels = stack_labels([relabel(label) for label in samples.labels.tolist()])
    return dataclasses.replace(samples, labels=labels)


def _kinds_of(reader: Any) -> set[str]:
    return {kind.__name__ for kind in type(reader).__mro__}


def _is_folder(reader: Any) -> bool:
    return bool(_kinds_of(reader) & {"ReaderImageFolder", "ImageFolder"})


def _check_decoder(folder: Any, known: str) -> None:
    decoder = getattr(folder, "loader", None)
    if decoder and not getattr(decoder, "__module__", "").startswith(known):
        raise UnsupportedError("dataset.loader", decoder, "DALI decodes the files itself.")


def _listed_by(reader: Any) -> Samples | None:
    """The samples of those data sets and readers of other libraries that keep a list of files."""
    if _is_folder(reader):
        return Samples.of_pairs(reader.samples, reader.class_to_idx)
    if "ReaderWds" not in _kinds_of(reader):
        return None
    found = [Path(reader.root or "") / name for name in reader.split_info.filenames]
    # The key that nobody chose is "cls" in older releases of timm, and None in later ones.
    chosen = reader.target_key not in (None, "", "cls")
    label = reader.target_key if chosen else reader.split_info.alt_label or "cls"
    keys = Keys(tuple(reader.input_key.split(";")), label)
    samples = open_shards(found, keys, reader.class_to_idx or None)
    # timm demands a count for training on shards that no info file describes.
    if reader.num_samples not in (0, reader.split_info.num_samples, len(samples)):
        fix = f"An epoch is all {len(samples)}."
        raise UnsupportedError("num_samples", reader.num_samples, fix)
    return samples
