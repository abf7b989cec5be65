"""Where a data set's encoded images are, and their labels."""

from __future__ import annotations

import logging
import os
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from ..errors import UnsupportedError
from .indexing import Shard
from .limits import check_bytes, check_sides, open_image
from .reading import read_file

Integers = NDArray[np.int64]
Labels = NDArray[Any]

WHOLE_FILE = (0, -1, 0)
IN_MEMORY = -1  # As an offset.
NO_LABEL = -1

_NAMES_SHOWN = 5

_log = logging.getLogger("daliforge_ops")


class Found(NamedTuple):
    """For each sample a path and an (offset, size, stamp) in that file, where the stamp is a
    shard's or 0. Or else the sample's bytes, and the offset `IN_MEMORY`."""

    places: list[bytes]
    ranges: Integers
    labels: Labels


class Source(ABC):
    """A data set as the engine sees it."""

    class_to_idx: Mapping[str, int]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def find(self, indices: Integers) -> Found: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """What messages call the sample."""

    def brief_name(self, index: int) -> str:
        """A name that takes no reading."""
        return f"sample {index}"

    def count_classes(self) -> int | None:
        """None if that is not known without reading every sample."""
        return len(self.class_to_idx) or None

    def read(self, index: int) -> bytes:
        (place,), ((offset, size, _),), _ = self.find(np.array([index]))
        return read_place(place, offset, size)

    def decode(self, index: int) -> Image.Image:
        """The image as timm decodes it: by Pillow, to RGB, with no regard for EXIF orientation."""
        image = open_image(self.read(index), self.brief_name(index))
        check_sides(image)
        return image.convert("RGB")


def read_place(place: bytes, offset: int, size: int) -> bytes:
    if offset == IN_MEMORY:
        check_bytes(size)
        return place
    return read_file(place, offset, size)


@dataclass(frozen=True, eq=False)
class Samples(Source):
    """Sample `i` is the file `paths[i]` or, in a shard, the (offset, size) `ranges[i]` of it."""

    paths: Sequence[str] = field(repr=False)
    labels: Labels = field(repr=False)
    ranges: Integers | None = field(default=None, repr=False)
    class_to_idx: Mapping[str, int] = field(default_factory=dict, repr=False)
    root: Path | None = None
    shards: Mapping[str, Shard] = field(default_factory=dict, repr=False)

    @classmethod
    def of_pairs(cls, pairs: Sequence[tuple[Any, Any]], classes: Mapping[str, int]) -> Samples:
        """From the (path, label) list that timm's and torchvision's folders keep."""
        labels = stack_labels([label for _, label in pairs])
        return cls([os.fspath(path) for path, _ in pairs], labels, class_to_idx=classes)

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, indices: Integers) -> Samples:
        ranges = None if self.ranges is None else self.ranges[indices]
        paths = [self.paths[i] for i in indices.tolist()]
        return Samples(
            paths, self.labels[indices], ranges, self.class_to_idx, self.root, self.shards
        )

    def find(self, indices: Integers) -> Found:
        paths = [self.paths[i] for i in indices.tolist()]
        if self.ranges is None:
            ranges = np.tile(np.array(WHOLE_FILE, np.int64), (len(indices), 1))
        else:
            stamps = np.array([self.shards[path].stamp for path in paths], np.int64)
            ranges = np.column_stack([self.ranges[indices], stamps])
        return Found(list(map(os.fsencode, paths)), ranges, self.labels[indices])

    def read(self, index: int) -> bytes:
        content = super().read(index)
        if self.ranges is not None:
            self.shards[self.paths[index]].require_unchanged()
        return content

    def count_classes(self) -> int | None:
        if self.class_to_idx or not are_classes(self.labels):
            return super().count_classes()
        return len(np.unique(self.labels[self.labels >= 0])) or None

    def brief_name(self, index: int) -> str:
        path = self.paths[index]
        return path if self.ranges is None else f"{path} at byte {self.ranges[index, 0]}"

    def name(self, index: int) -> str:
        """The file's path, or `shard.tar/member`."""
        path = self.paths[index]
        if self.ranges is None:
            return path
        offset = int(self.ranges[index, 0])
        try:
            with Path(path).open("rb") as file:
                file.seek(offset - tarfile.BLOCKSIZE)
                header = tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "replace")
        except (OSError, tarfile.HeaderError):
            return self.brief_name(index)
        return f"{path}/{header.name}"

    def filename(self, index: int, basename: bool = False, absolute: bool = False) -> str:
        """A sample's name, as timm's data sets give it to validate.py and inference.py."""
        name = Path(self.name(index))
        if basename:
            return name.name
        if absolute or self.root is None:
            return str(name.absolute())
        return os.path.relpath(name, self.root)

    def filenames(self, basename: bool = False, absolute: bool = False) -> list[str]:
        return [self.filename(index, basename, absolute) for index in range(len(self))]


class Listed(Source):
    """A folder's own list of (path, label). A script may change that, so it is not copied."""

    def __init__(self, folder: Any, relabel: Callable[[Any], Any] | None) -> None:
        self._pairs, self._count, self._relabel = folder.samples, len(folder), relabel
        self.class_to_idx = folder.class_to_idx
        if self._count:
            self.find(np.zeros(1, np.int64))  # Labels that are no numbers are refused now.

    def __len__(self) -> int:
        return self._count

    def find(self, indices: Integers) -> Found:
        paths, labels = zip(*map(self._pairs.__getitem__, indices.tolist()), strict=True)
        stacked = stack_labels(list(map(self._relabel, labels)) if self._relabel else labels)
        ranges = np.tile(np.array(WHOLE_FILE, np.int64), (len(indices), 1))
        return Found(list(map(os.fsencode, paths)), ranges, stacked)

    def name(self, index: int) -> str:
        return os.fsdecode(self._pairs[index][0])


def stack_labels(labels: Sequence[Any]) -> Labels:
    """One array, of the type that PyTorch's DataLoader would give them."""
    if not labels:
        return np.empty(0, np.int64)
    try:
        if isinstance(labels[0], torch.Tensor):
            tensor = torch.stack(list(labels)).detach().cpu()
            stacked = np.asarray(tensor.float() if tensor.dtype == torch.bfloat16 else tensor)
        else:
            stacked = np.array(labels)
        if stacked.dtype.kind in "biuf":
            return stacked
    except (RuntimeError, TypeError, ValueError):
        pass
    fix = "Labels must be numbers, or tensors or lists of numbers that are all of one shape."
    raise UnsupportedError("label", labels[0], fix)


def are_classes(labels: Labels) -> bool:
    return labels.ndim == 1 and labels.dtype.kind in "iu"


def listed(items: Any, name: Callable[[Any], str] = str) -> str:
    """The names of the first few."""
    more = f" and {len(items) - _NAMES_SHOWN} more" if len(items) > _NAMES_SHOWN else ""
    return ", ".join(map(name, items[:_NAMES_SHOWN])) + more


def report_left_out(items: Any, what: str, name: Callable[[Any], str] = str) -> None:
    if len(items):
        _log.warning("Left out %d %s: %s.", len(items), what, listed(items, name))
