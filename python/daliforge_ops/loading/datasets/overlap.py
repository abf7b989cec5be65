"""Covers the latency of network storage with threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

IN_FLIGHT = 16
_PATIENCE = 0.05  # Seconds.


def overlapped(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `map`, but in threads once it has mostly been waiting.

    On a local disk, threads would only hand the interpreter to each other at every system call.
    """
    results: list[Result] = []
    started, computed = time.monotonic(), time.thread_time()
    for item in items:
        if time.monotonic() - started > _PATIENCE + 2 * (time.thread_time() - computed):
            with ThreadPoolExecutor(IN_FLIGHT) as threads:
                return results + list(threads.map(work, items[len(results) :]))
        results.append(work(item))
    return results
