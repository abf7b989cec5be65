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


class Shipment:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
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

    def mapped(self) -> torch.Tensor:
        return torch.frombuffer(mmap.mmap(self._descriptor, 0), dtype=torch.uint8)


def _received(descriptor: Any) -> Shipment:
    return Shipment(descriptor.detach())
