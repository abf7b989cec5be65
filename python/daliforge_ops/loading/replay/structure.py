"""Takes the tensors out of a batch of any structure, and puts others in their places.

Pickling does it, since PyTorch's workers ask that of every batch anyway.
"""

from __future__ import annotations

import gc
import io
import pickle
from collections import deque
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from types import ModuleType
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import Dataset

from ..record.images import DeferredImage

_DEEPEST = 8
_SIMPLE = (str, bytes, int, float, type(None))


def take_apart(batch: Any, in_worker: bool) -> tuple[bytes, list[Any]]:
    """The structure, and its parts. In the training process, whatever holds no tensor is a part
    too, so it stays the same object and need not be picklable."""
    file = io.BytesIO()
    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.parts, pickler.numbers, pickler.in_worker = [], {}, in_worker
    pickler.dump(batch)
    return file.getvalue(), pickler.parts


def put_together(structure: bytes, parts: Sequence[Any]) -> Any:
    unpickler = _Unpickler(io.BytesIO(structure))
    unpickler.parts = parts
    return unpickler.load()


def is_movable(part: object) -> bool:
    """A packed sequence moves itself, because its sizes must stay on the CPU."""
    return isinstance(part, (torch.Tensor, PackedSequence))


class _Pickler(ForkingPickler):
    parts: list[Any]
    numbers: dict[int, int]
    in_worker: bool

    def persistent_id(self, one: Any) -> int | None:
        is_part = is_movable(one) or isinstance(one, DeferredImage)
        if not is_part and (self.in_worker or _holds_tensors(one, _DEEPEST, set())):
            return None
        if id(one) not in self.numbers:
            self.numbers[id(one)] = len(self.parts)
            self.parts.append(one)
        return self.numbers[id(one)]


class _Unpickler(pickle.Unpickler):
    parts: Sequence[Any]

    def persistent_load(self, number: int) -> Any:
        return self.parts[number]


def _can_be_rebuilt(one: Any) -> bool:
    kind = type(one)
    if callable(one) or (hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__")):
        return False
    has_fields = hasattr(kind, "__slots__") or hasattr(one, "__dict__")
    return has_fields or isinstance(one, (list, tuple, dict, set, deque))


def _holds_tensors(one: Any, depth: int, seen: set[int]) -> bool:
    if isinstance(one, (torch.Tensor, DeferredImage)):
        return True
    if not depth or id(one) in seen or isinstance(one, (*_SIMPLE, ModuleType, Dataset)):
        return False
    seen.add(id(one))
    held = gc.get_referents(one) if _can_be_rebuilt(one) else ()
    return any(_holds_tensors(each, depth - 1, seen) for each in held)
