"""Gets the indexes of a split's shards, and shares the making of them with other processes."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

from ..._native_extras import extras
from ..errors import DatasetError
from .index_cache import Index, StoredIndex
from .index_workers import Worker
from .overlap import IN_FLIGHT, overlapped
from .shard_index import Job, Keys, make_index

BYTES_FOR_A_WORKER = 64 << 20  # Less is indexed before a process has started.
QUIET_SECONDS = 5.0  # Between two reports of progress.

_MOST_WORKERS = 64
_POLL_SECONDS = 0.1

_log = logging.getLogger("daliforge_ops")


def indexes_of(shards: Sequence[Path], keys: Keys) -> dict[Path, Index]:
    """Each shard's samples, from the cache if that very file has been indexed before."""

    def look_up(shard: Path) -> tuple[StoredIndex, Index | None]:
        stored = StoredIndex(shard, keys)
        return stored, stored.load()

    found = overlapped(look_up, list(dict.fromkeys(shards)))
    missing = [stored for stored, index in found if index is None]
    made = _Indexing(missing, keys).run() if missing else {}
    return {stored.shard: index or made[stored] for stored, index in found}


class Shard:
    """Tells whether a shard is still the one that was indexed."""

    def __init__(self, path: Path, keys: Keys, index: Index) -> None:
        self._path, self._keys = path, keys
        self.stamp, self._identity = index.stamp, index.identity

    def require_unchanged(self) -> None:
        """A new owner, mode or link moves the stamp too, so that alone is no proof of a change."""
        if self._path.stat().st_ctime_ns == self.stamp:
            return
        same_name = StoredIndex(self._path, self._keys).name == self._identity[0]
        index = indexes_of([self._path], self._keys)[self._path] if same_name else None
        if index is None or index.identity != self._identity:
            raise DatasetError(
                f"The shard {self._path} was replaced or changed while it was in use, so its "
                "labels are no longer known. Make the data set and its loader again."
            )
        self.stamp = index.stamp


class _Indexing:
    """Threads claim one shard after another, and each has its own worker process.

    A shard that another rank has claimed is tried again in the next round. By then its index is
    stored, or it is still claimed, or that rank has died and left it free.
    """

    def __init__(self, missing: list[StoredIndex], keys: Keys) -> None:
        self._missing, self._keys, self._most_bytes = missing, keys, extras().MAX_BYTES
        self._total = sum(stored.size for stored in missing)
        # There may be more workers than cores, since on network storage they mostly wait.
        most = min(max(len(os.sched_getaffinity(0)), IN_FLIGHT), _MOST_WORKERS)
        self._worker_count = min(self._total // BYTES_FOR_A_WORKER, most)
        self._workers: dict[int, Worker] = {}
        self._made: dict[StoredIndex, Index] = {}
        self._passed = dict.fromkeys(missing, 0)  # Bytes that were read, or left to another rank.
        self._is_over = False
        self._started = self._reported = time.monotonic()

    def run(self) -> dict[StoredIndex, Index]:
        threads = futures.ThreadPoolExecutor(self._worker_count or IN_FLIGHT)
        try:
            self._round(threads, self._missing)
            while waiting := [stored for stored in self._missing if stored not in self._made]:
                time.sleep(_POLL_SECONDS)
                self._round(threads, waiting)
        finally:
            self._is_over = True
            for worker in list(self._workers.values()):
                worker.kill()
            threads.shutdown(cancel_futures=True)
            for worker in self._workers.values():
                worker.close()
        if self._reported > self._started:
            self._say(f"done in {time.monotonic() - self._started:.0f} s")
        return self._made

    def _round(self, threads: futures.Executor, shards: list[StoredIndex]) -> None:
        for attempt in [threads.submit(self._attempt, stored) for stored in shards]:
            self._show_progress()
            while not futures.wait([attempt], _POLL_SECONDS).done:
                self._show_progress()
            attempt.result()  # In order, so that the error is that of the first bad shard.

    def _attempt(self, stored: StoredIndex) -> None:
        def report(offset: int) -> None:
            if self._is_over:
                raise futures.CancelledError
            self._passed[stored] = offset

        with stored.claimed() as is_ours:
            if is_ours:
                if (index := stored.load()) is None:
                    report(0)
                    make = self._worker().make_index if self._worker_count else make_index
                    job = Job(stored.shard, self._keys, stored.stamp, self._most_bytes)
                    stored.store(content := make(job, report))
                    index = stored.parse(content)
                self._made[stored] = index
        self._passed[stored] = stored.size

    def _worker(self) -> Worker:
        thread = threading.get_ident()
        if thread not in self._workers:
            self._workers[thread] = Worker()
        return self._workers[thread]

    def _show_progress(self) -> None:
        now = time.monotonic()
        if now < self._reported + QUIET_SECONDS:
            return
        self._reported, passed = now, sum(self._passed.values())
        if passed >= self._total:
            self._say(f"waiting for {len(self._missing) - len(self._made)} from other processes")
        elif passed:
            left = (now - self._started) * (self._total / passed - 1)
            self._say(f"{100 * passed // self._total}%, about {left:.0f} s left")
        else:
            self._say("0%")

    def _say(self, state: str) -> None:
        """As a warning, which is all that Python shows by default, and once for a node."""
        level = logging.WARNING if os.environ.get("LOCAL_RANK", "0") == "0" else logging.INFO
        count, folder = len(self._missing), self._missing[0].shard.parent
        _log.log(level, "Indexing %d new shard(s) in %s: %s.", count, folder, state)
