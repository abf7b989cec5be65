"""A batch's files and tables, in one piece of memory that passes between processes uncopied.

It is an anonymous file, which takes no room in /dev/shm and goes when its last user does.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from multiprocessing.reduction import DupFd
from typing import Any

import torch

_LIBC = ctypes.CDLL(None, use_errno=True)  # conda's and uv's Pythons lack os.memfd_create.
_CLOSE_ON_EXEC = 1
_MOST_PINNED = 1 << 27  # In bytes, of each batch that the workers have made ahead.
_WORTH_A_THREAD = 1 << 22


class Shipment:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self.size = descriptor, os.fstat(descriptor).st_size
        self._close = weakref.finalize(self, os.close, descriptor)
        self._bytes: torch.Tensor | None = None
        self._maps: list[mmap.mmap] = []

    @classmethod
    def of(cls, size: int, pieces: Iterable[tuple[int, bytes | memoryview]]) -> Shipment:
        descriptor = _LIBC.memfd_create(b"daliforge-batch", _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.ftruncate(descriptor, max(size, 1))
        shipment = cls(descriptor)
        for offset, content in pieces:
            if os.pwrite(descriptor, content, offset) != len(content):
                raise MemoryError("There is no memory for a batch's files. Use fewer workers.")
        return shipment

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (DupFd(self._descriptor),)

    def pin(self) -> None:
        """Reading it ahead into reused memory spares the replay thousands of page faults."""
        if self.size <= _MOST_PINNED:
            copy = torch.empty(self.size, dtype=torch.uint8, device="cpu", pin_memory=True)
            if os.preadv(self._descriptor, [copy.numpy()], 0) == self.size:
                self._bytes = copy
                self._elsewhere(self._close)
        self.mapped()

    def mapped(self) -> torch.Tensor:
        if self._bytes is None:
            self._maps.append(mmap.mmap(self._descriptor, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE))
            self._bytes = torch.frombuffer(self._maps[0], dtype=torch.uint8)
            self._close()
        return self._bytes

    def release(self) -> None:
        self._bytes = None
        if self._maps:
            self._elsewhere(self._maps.clear)

    def _elsewhere(self, free: Callable[[], object]) -> None:
        """Freeing a batch's pages takes milliseconds, which would hold up the next batch."""
        if self.size >= _WORTH_A_THREAD:
            with contextlib.suppress(RuntimeError):  # No thread can be started.
                return threading.Thread(target=free, name="daliforge-free", daemon=False).start()
        free()
        return None


def _received(descriptor: Any) -> Shipment:
    return Shipment(descriptor.detach())
