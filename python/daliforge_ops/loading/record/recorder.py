"""Knows whether this thread is fetching a batch, and counts its images for `report()`."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

_LIBRARIES = (
    "PIL.",
    "torch.",
    "torchvision.tv_tensors.",
    "numpy.",
    __name__.partition(".")[0] + ".",
)


@dataclass
class Counts:
    images: int = 0
    deferred: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    def add(self, other: Counts) -> None:
        self.images += other.images
        self.deferred += other.deferred
        self.reasons += other.reasons


@dataclass
class Recorder:
    defers: bool
    counts: Counts = field(default_factory=Counts)
    last_file: str = ""
    computed: list[weakref.ref[Any]] = field(default_factory=list)  # Pixels that keep a result.


class _Current(threading.local):
    recorder: Recorder | None = None


CURRENT = _Current()
SETTLING = threading.RLock()  # The user's code may hand one image to several threads.
os.register_at_fork(after_in_child=SETTLING._at_fork_reinit)  # type: ignore[attr-defined]


def blame(reason: str | None = None) -> None:
    """Counts one image whose pixels are computed now. By default, the calling code is named."""
    if CURRENT.recorder:
        CURRENT.recorder.counts.reasons[reason or _caller()] += 1


def _caller() -> str:
    frame: FrameType = sys._getframe(1)
    called = "its use as an array or a tensor"
    while (module := frame.f_globals.get("__name__", "")).startswith(_LIBRARIES) and frame.f_back:
        name = frame.f_code.co_name
        if name == "__array_interface__":
            called = "its use as an array"
        elif module.startswith("PIL.") and name != "_trampoline":
            called = f"Pillow's {name}"
        elif name == "__torch_dispatch__":
            called = str(frame.f_locals["func"])
        elif name == "recorded":
            called = f"Pillow's {frame.f_locals['name']} with these arguments"
        frame = frame.f_back
    code = frame.f_code
    return f"{called}, in {code.co_name} ({Path(code.co_filename).name}:{frame.f_lineno})"
