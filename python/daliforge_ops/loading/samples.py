"""Where a data set's encoded images are, and their labels."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Integers = NDArray[np.int64]

WHOLE_FILE = (0, -1)
NO_LABEL = -1


@dataclass(frozen=True, eq=False)
class Samples:
    """Sample `i` is the file `paths[i]` or, in a shard, the (offset, size) `ranges[i]` of it."""

    paths: Sequence[str] = field(repr=False)
    labels: Integers = field(repr=False)
    ranges: Integers | None = field(default=None, repr=False)
    class_to_idx: Mapping[str, int] = field(default_factory=dict, repr=False)
    root: Path | None = None

    @classmethod
    def of_pairs(cls, pairs: Sequence[tuple[Any, int]], classes: Mapping[str, int]) -> Samples:
        """From the (path, label) list that timm's and torchvision's folders keep."""
        labels = np.array([label for _, label in pairs], np.int64)
        return cls([os.fspath(path) for path, _ in pairs], labels, class_to_idx=classes)

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, indices: Integers) -> Samples:
        ranges = None if self.ranges is None else self.ranges[indices]
        paths = [self.paths[i] for i in indices.tolist()]
        return Samples(paths, self.labels[indices], ranges, self.class_to_idx, self.root)

    def ranges_of(self, indices: Integers) -> Integers:
        if self.ranges is None:
            return np.tile(np.array(WHOLE_FILE, np.int64), (len(indices), 1))
        return self.ranges[indices]

    def read(self, index: int) -> bytes:
        offset, size = WHOLE_FILE if self.ranges is None else self.ranges[index]
        with Path(self.paths[index]).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def decode(self, index: int) -> Image.Image:
        """The image as timm decodes it: by Pillow, to RGB, with no regard for EXIF orientation."""
        return Image.open(io.BytesIO(self.read(index))).convert("RGB")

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
            return f"{path} at byte {offset}"
        return f"{path}/{header.name}"

    def filenames(self, basename: bool = False, absolute: bool = False) -> list[str]:
        """Every sample's name, as timm's data sets give them to validate.py and inference.py."""
        names = [Path(self.name(index)) for index in range(len(self))]
        if basename:
            return [name.name for name in names]
        if absolute or self.root is None:
            return [str(name.absolute()) for name in names]
        return [os.path.relpath(name, self.root) for name in names]
