"""Reads a shard for its index, in few system calls."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from pathlib import Path

from ..errors import require_at_most

# An image's offset, its size, and its label as the shard has it ("" if none was asked for).
IndexedSample = tuple[int, int, str]

_LEAST_READ = 2 << 10
_SHORT_READ = 16 << 10
_LONG_READ = 256 << 10
_SHORT_SKIP = 24 << 10  # Reading through so much costs about as much as one more call.
_REPORT_EVERY = 32 << 20


class ShardFile:
    """The bytes from `start` to `end` of an open shard. Offsets count from the shard's start.

    After it has skipped an image, it reads as much as lay between the images before: the headers
    and the labels. Where little is skipped, it reads far ahead.
    """

    def __init__(
        self, path: Path, descriptor: int, most_bytes: int, report: Callable[[int], None]
    ) -> None:
        self.path, self.start, self.end = path, 0, os.fstat(descriptor).st_size
        self._descriptor, self._most_bytes, self._report = descriptor, most_bytes, report
        self._held, self._held_from, self._held_to, self._asked_to = b"", 0, 0, 0
        self._ahead, self._position, self._reported = _LEAST_READ, 0, 0
        self._run_from = 0  # Where the last long skip ended.
        self._advice: int | None = None

    def part(self, start: int, size: int) -> ShardFile:
        part = copy.copy(self)
        part.start, part.end = start, min(start + size, self.end)
        part._held_from = part._held_to = 0  # What is held may reach past its end.
        return part

    def check_bytes(self, size: int) -> None:
        require_at_most(size, self._most_bytes)

    def bytes_at(self, at: int, size: int) -> bytes:
        """Fewer at the end."""
        if at < self._held_from or at + size > self._held_to:
            if at >= self.end:
                return b""
            self._fetch(at, size)
        self._asked_to = at + size
        at -= self._held_from
        return self._held[at : at + size]

    def _fetch(self, at: int, size: int) -> None:
        if 0 <= at - self._asked_to < _SHORT_SKIP:
            self._ahead = min(2 * self._ahead, _LONG_READ)
        else:
            needed = self._asked_to - self._run_from
            self._ahead, self._run_from = min(max(needed, _LEAST_READ), _SHORT_READ), at
        # Between headers that are far apart, the kernel would read the images ahead for nothing.
        advice = os.POSIX_FADV_NORMAL if self._ahead == _LONG_READ else os.POSIX_FADV_RANDOM
        if advice != self._advice:
            os.posix_fadvise(self._descriptor, 0, 0, advice)
            self._advice = advice
        self._held = os.pread(self._descriptor, min(max(size, self._ahead), self.end - at), at)
        self._held_from, self._held_to = at, at + len(self._held)
        if at >= self._reported + _REPORT_EVERY:
            self._reported = at
            self._report(at)

    # These make it a file for tarfile.

    def read(self, size: int) -> bytes:
        content = self.bytes_at(self._position, max(size, 0))
        self._position += len(content)
        return content

    def seek(self, position: int) -> None:
        self._position = position

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position
