"""The operators in DALI's older class style.

    crop = ops.ResizedCrop(device="gpu", size=224)     # in a Pipeline's __init__
    images = crop(images)                              # in its define_graph

Each class is made with the keywords of its function in `daliforge_ops.fn`. A node, such as `key`,
is usually known only when the operator is called, and can be given then.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import fn
from ._runtime.kit.pipeline import DALI_OPTIONS

if TYPE_CHECKING:
    from nvidia.dali.data_node import DataNode

__all__ = ["Augment", "CenterCrop", "Mix", "Resize", "ResizedCrop"]


class _Operator:
    _function: Callable[..., Any]

    def __init__(self, **options: Any) -> None:
        known = {*inspect.signature(self._function).parameters, *DALI_OPTIONS}
        if unknown := [name for name in options if name not in known]:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword {unknown[0]!r}")
        self._options = options

    def __call__(self, *inputs: DataNode, **options: Any) -> Any:
        return self._function(*inputs, **{**self._options, **options})


class Augment(_Operator):
    """See `daliforge_ops.fn.augment`."""

    _function = staticmethod(fn.augment)


class ResizedCrop(_Operator):
    """See `daliforge_ops.fn.resized_crop`."""

    _function = staticmethod(fn.resized_crop)


class CenterCrop(_Operator):
    """See `daliforge_ops.fn.center_crop`."""

    _function = staticmethod(fn.center_crop)


class Resize(_Operator):
    """See `daliforge_ops.fn.resize`."""

    _function = staticmethod(fn.resize)


class Mix(_Operator):
    """See `daliforge_ops.fn.mix`."""

    _function = staticmethod(fn.mix)
