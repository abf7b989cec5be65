"""A batch's files and tables, in one piece of memory that passes between processes uncopied.

It is an anonymous file, which takes no room in /dev/shm and goes when its last user does.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from collections.abc import Iterable
from multiprocessing.reduction import DupFd
from typing import Any

import torch

_LIBC = ctypes.CDLL(None, use_errno=True)  # conda's and uv's Pythons lack os.memfd_create.
_CLOSE_ON_EXEC = 1
_MOST_PINNED = 1 << 27  # In bytes, of each batch that the workers have made ahead.


class Shipment:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._copy: torch.Tensor | None = None
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def of(cls, size: int, pieces: Iterable[tuple[int, bytes | memoryview]]) -> Shipment:
        descriptor = _LIBC.memfd_create(b"daliforge-batch", _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        shipment = cls(descriptor)
        os.ftruncate(shipment._descriptor, max(size, 1))
        for offset, content in pieces:
            if os.pwrite(shipment._descriptor, content, offset) != len(content):
                raise MemoryError("There is no memory for a batch's files. Use fewer workers.")
        return shipment

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (DupFd(self._descriptor),)

    def pin(self) -> None:
        """Reading it ahead into reused memory spares the replay thousands of page faults."""
        size = os.fstat(self._descriptor).st_size
        if size <= _MOST_PINNED:
            copy = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
            if os.preadv(self._descriptor, [copy.numpy()], 0) == size:
                self._copy = copy

    def mapped(self) -> torch.Tensor:
        if self._copy is not None:
            return self._copy
        return torch.frombuffer(mmap.mmap(self._descriptor, 0), dtype=torch.uint8)


def _received(descriptor: Any) -> Shipment:
    return Shipment(descriptor.detach())
