"""Reads files for Python code, and on slow storage keeps the reads of the next ones in flight.

A read takes place on the caller's thread until two in a row have been slow, so a warm page cache
costs nothing. What a caller gets never depends on which thread has read it.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

from .limits import check_bytes

Extent = tuple[bytes, int, int]  # A path, an offset, and a size or else -1 for the whole file.

_SLOW = 3e-4  # In seconds, beyond the time to copy the bytes. Python takes that for a sample.
_SECONDS_A_BYTE = 1e-9
_FEWEST_THREADS, _MOST_THREADS = 16, 64
MOST_AHEAD = 128  # Files that are open or in memory, and not taken yet.
_LARGEST_HELD = 1 << 20  # A larger file is only opened, and the kernel is asked to read it.
_READS_UNTIL_RETRIAL = 4096  # The files may be in the cache by then.


class _Opened:
    def __init__(self, path: bytes, offset: int, size: int) -> None:
        # Without O_NONBLOCK, the opening of a pipe would never end.
        self._descriptor = os.open(os.fsdecode(path), os.O_RDONLY | os.O_NONBLOCK)
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._offset, self.size = offset, os.fstat(self._descriptor).st_size if size < 0 else size
        check_bytes(self.size)

    def announced(self) -> _Opened:
        os.posix_fadvise(self._descriptor, self._offset, self.size, os.POSIX_FADV_WILLNEED)
        return self

    def read(self) -> bytes:
        parts, offset, end = [], self._offset, self._offset + self.size
        try:
            while offset < end and (part := os.pread(self._descriptor, end - offset, offset)):
                parts.append(part)
                offset += len(part)
        finally:
            self._close()
        return b"".join(parts)


_Job = tuple[Extent, SimpleQueue[bytes | _Opened | None]]  # What to read, and where to put it.


class ReadAhead:
    """For one thread at a time. A copy, or a forked process, starts with nothing in flight."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        weakref.finalize(self, self._jobs.put, None)
        self._threads = 0
        self._started: deque[_Job] = deque()
        self._waiting: deque[Extent] = deque()
        self._lists: list[Callable[[], list[Extent]]] = []
        self._taken: list[Extent] = []  # In this batch.
        self._last_wait, self._latency, self._allowance = 0.0, 0.0, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadAhead, ()

    @contextlib.contextmanager
    def batch(self, continues: bool) -> Iterator[None]:
        """It serves this thread meanwhile. What was read for another loop may be out of date."""
        if self._process != os.getpid():
            ReadAhead.__init__(self)
        if not continues:
            self._started.clear()
        before, _CURRENT.ahead = _CURRENT.ahead, self
        try:
            yield
        finally:
            _CURRENT.ahead, self._lists, self._taken = before, [], []
            self._waiting.clear()

    def expect(self, extents: Callable[[], list[Extent]]) -> None:
        self._lists.append(extents)
        if self._allowance and not self._waiting:
            self._plan()

    def read(self, extent: Extent) -> bytes:
        self._taken.append(extent)
        for place, (started, result) in enumerate(self._started):
            if started == extent:
                del self._started[place]
                self._start_more()
                found = result.get() or _Opened(*extent)  # An error is raised on this thread.
                return found if isinstance(found, bytes) else found.read()
        start = time.perf_counter()
        content = _Opened(*extent).read()
        wait = time.perf_counter() - start - len(content) * _SECONDS_A_BYTE
        latency, self._last_wait = min(wait, self._last_wait), wait
        if latency > _SLOW and not self._allowance:
            self._latency, self._allowance, self._last_wait = latency, _READS_UNTIL_RETRIAL, 0
            self._plan()
        return content

    def _plan(self) -> None:
        expected = next(filter(None, (extents() for extents in self._lists)), None)
        if expected is None:
            return
        known = set(expected)
        self._started = deque(job for job in self._started if job[0] in known)
        done = Counter([*self._taken, *(extent for extent, _ in self._started)])
        self._waiting.clear()
        for extent in expected:
            done[extent] -= 1
            if done[extent] < 0:
                self._waiting.append(extent)
        if self._waiting:
            self._start_threads()
            self._start_more()

    def _start_threads(self) -> None:
        wanted = min(max(int(2 * self._latency / _SLOW), _FEWEST_THREADS), _MOST_THREADS)
        with contextlib.suppress(RuntimeError):  # A container may limit the number of threads.
            while self._threads < wanted:
                threading.Thread(None, _serve, "daliforge-read", [self._jobs], daemon=True).start()
                self._threads += 1

    def _start_more(self) -> None:
        most = MOST_AHEAD if self._threads else 0
        while self._waiting and self._allowance and len(self._started) < most:
            self._started.append((self._waiting.popleft(), SimpleQueue()))
            self._jobs.put(self._started[-1])
            self._allowance -= 1


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    while job := jobs.get():
        job[1].put(_prepared(job[0]))
        del job  # An idle thread must not keep a file that nobody has taken.
    jobs.put(None)


def _prepared(extent: Extent) -> bytes | _Opened | None:
    try:
        opened = _Opened(*extent)
        return opened.read() if opened.size <= _LARGEST_HELD else opened.announced()
    except Exception:
        return None


class _Current(threading.local):
    ahead: ReadAhead | None = None


_CURRENT = _Current()


def expect(extents: Callable[[], list[Extent]]) -> None:
    """Says what this thread is about to read. The list is made only if storage is slow."""
    if _CURRENT.ahead:
        _CURRENT.ahead.expect(extents)


def read_file(path: bytes, offset: int = 0, size: int = -1) -> bytes:
    extent = path, int(offset), int(size)
    return _CURRENT.ahead.read(extent) if _CURRENT.ahead else _Opened(*extent).read()
