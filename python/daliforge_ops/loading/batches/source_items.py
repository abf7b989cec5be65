"""Gives a `Source` the items that PyTorch's workers ask for."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..datasets.limits import check_sides, open_image
from ..datasets.samples import IN_MEMORY, Found, Integers, Source, read_place


class SourceItems(Source):
    """An item's image is a path where it has one, because paths are read ahead."""

    def __init__(self, source: Source) -> None:
        self.source, self.class_to_idx = source, source.class_to_idx

    def __len__(self) -> int:
        return len(self.source)

    def find(self, indices: Integers) -> Found:
        return self.source.find(indices)

    def name(self, index: int) -> str:
        return self.source.name(index)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        (place,), ((offset, size, _),), (label,) = self.find(np.array([index]))
        if size < 0:
            return os.fsdecode(place), label
        if offset != IN_MEMORY:  # A shard's source also checks that it has not changed.
            return self.source.decode(index), label
        image = open_image(read_place(place, offset, size), self.brief_name(index))
        check_sides(image)
        return image.convert("RGB"), label
