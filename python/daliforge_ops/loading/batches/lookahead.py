"""Fetches the next batch on a thread of its own, late in the caller's step.

Fetching a batch sets the decoder to work on another, and nvJPEG calls the CUDA driver several times
for every image. That slows a thread that is launching kernels, which leaves the GPU idle under a
light model. A training step launches first and waits for the GPU last, so late is when it is free.

Only a plain lock and a SimpleQueue are used: Ctrl-C can leave an Event or a Future locked for good.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")

VARIABLE = "DALIFORGE_LOOKAHEAD"

_SHARE_OF_STEP = 0.6  # Under MobileNetV3 on an H200, anything from 0.5 to 0.7 does as well.
_LONGEST_DELAY = 0.2  # In seconds. A longer step was a pause, or loses little in any case.

_log = logging.getLogger("daliforge_ops")


def delay_after(step_seconds: float) -> float:
    """How long to hold back, if the caller's last step took that long."""
    return min(step_seconds * _SHARE_OF_STEP, _LONGEST_DELAY)


def _switched_on(by_default: bool) -> bool:
    text = os.environ.get(VARIABLE, "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"{VARIABLE} must be 0 or 1, not {text!r}.")
    return text == "1" if text else by_default


@dataclass(frozen=True)
class _Order(Generic[Request]):
    request: Request
    due: float


class Lookahead(Generic[Request, Result]):
    """Calls of `make` never overlap, whichever threads they are on."""

    def __init__(
        self,
        make: Callable[[Request], Result],
        prepare_thread: Callable[[], None] | None = None,
        by_default: bool = True,
    ) -> None:
        self._make, self._prepare_thread = make, prepare_thread
        self._enabled = _switched_on(by_default)
        self._ready: tuple[Request, Result] | None = None
        self._handed_over = time.monotonic()
        self._start_afresh()
        _ALL.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._order: _Order[Request] | None = None
        self._orders: SimpleQueue[_Order[Request] | None] | None = None

    def take(self, request: Request, likely_next: Request) -> Result:
        """`make(request)`, which may have been called ahead of time."""
        step = time.monotonic() - self._handed_over
        with self._lock:
            ready, self._ready, self._order = self._ready, None, None
            result = ready[1] if ready and ready[0] == request else self._make(request)
            self._handed_over = time.monotonic()
            if self._enabled:
                self._send(_Order(likely_next, self._handed_over + delay_after(step)))
            return result

    def rest(self) -> None:
        """Nothing more is made until the next `take`. What is ready is kept."""
        with self._lock:
            self._order = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[Callable[[], None]]:
        """Nothing is made meanwhile. It gives a function that discards what is ready."""
        with self._lock:
            yield lambda: setattr(self, "_ready", None)

    def _send(self, order: _Order[Request]) -> None:
        if self._orders is None:
            self._orders = SimpleQueue()
            weakref.finalize(self, self._orders.put, None)
            arguments = weakref.ref(self), self._orders, self._prepare_thread
            try:
                threading.Thread(None, _serve, "daliforge-ahead", arguments, daemon=True).start()
            except RuntimeError as error:
                self._give_up(error)
        self._order = order
        self._orders.put(order)

    def _carry_out(self, order: _Order[Request]) -> None:
        with self._lock:
            if self._enabled and self._order is order:
                try:
                    self._ready = order.request, self._make(order.request)
                except Exception as error:  # If it lasts, the caller meets it at that batch.
                    self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._enabled = False
        _log.info("Batches are no longer fetched ahead, after this error: %s", str(error))

    def _stop(self) -> None:
        with self._lock:
            self._enabled = False


def _serve(
    owner: weakref.ref[Lookahead[Any, Any]],
    orders: SimpleQueue[_Order[Any] | None],
    prepare: Callable[[], None] | None,
) -> None:
    """Holds its owner only while it works, so that a dropped loader is freed at once."""
    if prepare:
        prepare()
    order = orders.get()
    while order is not None:
        current = order
        try:  # A newer order takes the place of one that is not due yet.
            order = orders.get(timeout=max(0, current.due - time.monotonic()))
        except Empty:
            if lookahead := owner():
                lookahead._carry_out(current)
            del lookahead
            order = orders.get()


def _for_all(action: Callable[[Lookahead[Any, Any]], None]) -> None:
    for lookahead in list(_ALL):
        action(lookahead)


_ALL: weakref.WeakSet[Lookahead[Any, Any]] = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: _for_all(Lookahead._start_afresh))
atexit.register(_for_all, Lookahead._stop)  # A thread that is inside DALI would abort the exit.
