"""Fetches the next batch on a thread of its own, late in the caller's step.

Fetching a batch sets the decoder to work on another, and nvJPEG calls the CUDA driver several times
for every image. That slows a thread that is launching kernels, which leaves the GPU idle under a
light model. A training step launches first and waits for the GPU last, so late is when it is free.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")

_SHARE_OF_STEP = 0.6  # Under MobileNetV3 on an H200, anything from 0.5 to 0.7 does as well.
_LONGEST_DELAY = 0.2  # In seconds. Longer steps lose little, and the program's exit waits for this.


def delay_after(step_seconds: float) -> float:
    """How long to hold back, if the caller's last step took that long."""
    return min(step_seconds * _SHARE_OF_STEP, _LONGEST_DELAY)


@dataclass(frozen=True)
class _Guess(Generic[Request, Result]):
    request: Request
    called_off: threading.Event
    outcome: Future[Result | None]


class Lookahead(Generic[Request, Result]):
    """Calls of `make` never overlap, whichever threads they are on."""

    def __init__(self, prepare_thread: Callable[[], None] | None = None) -> None:
        self._executor = ThreadPoolExecutor(1, "daliforge-lookahead", prepare_thread)
        self._lock = threading.Lock()
        self._guess: _Guess[Request, Result] | None = None
        self._handed_over: float | None = None

    def take(
        self, make: Callable[[Request], Result], request: Request, likely_next: Request
    ) -> Result:
        """`make(request)`, or what it raises, even if that happened ahead of time."""
        with self._lock:
            step = 0.0 if self._handed_over is None else time.monotonic() - self._handed_over
            result = self._prepared(request)
            if result is None:
                result = make(request)
            self._begin(make, likely_next, delay_after(step))
            self._handed_over = time.monotonic()
            return result

    def _prepared(self, request: Request) -> Result | None:
        guess = self._guess
        if guess is None:
            return None
        guess.called_off.set()
        guess.outcome.exception()  # Waits. If that is interrupted, the next call waits again.
        self._guess = None
        return guess.outcome.result() if guess.request == request else None

    def _begin(self, make: Callable[[Request], Result], request: Request, delay: float) -> None:
        called_off = threading.Event()

        def make_later() -> Result | None:
            return None if called_off.wait(delay) else make(request)

        # Once the main thread has ended, executors refuse work, but other threads may train on.
        with contextlib.suppress(RuntimeError):
            self._guess = _Guess(request, called_off, self._executor.submit(make_later))
