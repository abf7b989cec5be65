"""Defers the blank batch that a `collate_fn` makes, so that copying images into it is recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .operations import filled

# For each, where its arguments have the value that it fills with, if that is not 0.
_MAKERS = {torch.zeros: None, torch.empty: None, torch.full: 1, torch.Tensor.new_full: 2}
_MAKERS |= {torch.Tensor.new: None, torch.Tensor.new_zeros: None, torch.Tensor.new_empty: None}


class DeferredBuffers(TorchFunctionMode):
    """That is how detection and segmentation pad images of different sizes."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        made = func(*args, **kwargs)
        if func not in _MAKERS or not kwargs.keys() <= {"dtype", "device"}:
            return made
        holds_data = func is torch.Tensor.new and not all(type(one) is int for one in args[1:])
        is_batch = type(made) is torch.Tensor and made.ndim == 4 and made.shape[1] in (1, 3)
        if holds_data or not (is_batch and made.is_cpu):
            return made
        place = _MAKERS[func]
        deferred = filled(made.shape, 0 if place is None else args[place], made.dtype)
        return made if deferred is NotImplemented else deferred
