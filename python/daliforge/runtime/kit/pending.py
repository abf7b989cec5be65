"""Keeps memory that queued GPU work still needs, and lets go of it once that work is done."""

from __future__ import annotations

import atexit
import contextlib
import functools
import threading
from queue import SimpleQueue

from .declared import module

_WAITING: SimpleQueue[tuple[int, int, object] | None] = SimpleQueue()


def keep_until_done(device: int, stream: int, objects: object) -> None:
    _start()
    _WAITING.put((device, module().record(device, stream), objects))


def count() -> int:
    return _WAITING.qsize()


@functools.cache
def _start() -> None:
    thread = threading.Thread(target=_release_in_turn, name="daliforge-pending", daemon=True)
    thread.start()
    atexit.register(thread.join)  # A thread that is in native code would abort the exit.
    atexit.register(_WAITING.put, None)


def _release_in_turn() -> None:
    while entry := _WAITING.get():
        with contextlib.suppress(RuntimeError):  # The caller's next call meets the same failure.
            module().await_event(*entry[:2])
        del entry
