"""Pointwise arithmetic on a uint8 image is a table of 256 values for each channel.

PyTorch computes the table with the very operations that the user's code asks for.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable

import torch

_MOST_KEPT = 1024  # A random factor makes a new table for each sample.


class Table:
    def __init__(self, values: torch.Tensor) -> None:
        """`values` stands for an image, with the shape (channels, 256, 1)."""
        self.values, self.channels, self.dtype = values, len(values), values.dtype

    @functools.cached_property
    def content(self) -> bytes:
        return bytes_of(self.values)

    def then(self, key: Hashable, operation: Callable[[torch.Tensor], torch.Tensor]) -> Table:
        """`key` says what `operation` does. That may change its argument."""
        table = _KEPT.get((self, key))
        if table is None:
            if len(_KEPT) >= _MOST_KEPT:
                _KEPT.clear()
            table = _KEPT[self, key] = Table(operation(self.values.clone()))
        return table


_KEPT: dict[tuple[Table, Hashable], Table] = {}


@functools.cache
def levels(channels: int) -> Table:
    return Table(torch.arange(256, dtype=torch.uint8, device="cpu").repeat(channels, 1)[..., None])


def bytes_of(tensor: torch.Tensor) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    flat.view(tensor.shape).copy_(tensor)
    return bytes(flat.view(torch.uint8).numpy().data)
