"""Tensors that hold a recorded value. One gets real memory when its numbers are needed."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DisableTorchFunctionSubclass, _DisableTorchDispatch

from .images import StandsFor
from .pixels import cropped
from .recorder import CURRENT, SETTLING
from .values import Picture, Render, Value, compute


class Cell:
    """What a tensor shares with its views."""

    __slots__ = ("memory", "value")

    def __init__(self, value: Value) -> None:
        self.value: Value | None = value
        self.memory: torch.Tensor | None = None


class _TensorType(StandsFor, type(torch.Tensor)):  # type: ignore[misc]
    pass


def _on_plain(name: str) -> Callable[..., Any]:
    return lambda self, *given, **named: getattr(plain(self), name)(*given, **named)


class DeferredTensor(torch.Tensor, metaclass=_TensorType):
    plain: Any = torch.Tensor
    _cell: Cell | None = None  # None once it has memory of its own.

    __torch_function__ = torch._C._disabled_torch_function_impl

    # These reach the memory without the dispatcher.
    numpy, tolist, data_ptr = _on_plain("numpy"), _on_plain("tolist"), _on_plain("data_ptr")
    untyped_storage, __dlpack__ = _on_plain("untyped_storage"), _on_plain("__dlpack__")
    apply_, map_, __repr__ = _on_plain("apply_"), _on_plain("map_"), _on_plain("__repr__")
    __reduce_ex__, __deepcopy__ = _on_plain("__reduce_ex__"), _on_plain("__deepcopy__")
    __format__ = _on_plain("__format__")

    @property
    def data(self) -> Any:
        return self.detach()

    @data.setter
    def data(self, other: Any) -> None:
        other = plain(other)
        with _DisableTorchDispatch(), DisableTorchFunctionSubclass():
            torch.Tensor.data.__set__(settle(self), other)

    @classmethod
    def __torch_dispatch__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with DisableTorchFunctionSubclass():
            return _dispatch()(func, args, kwargs or {})

    def as_subclass(self, cls: Any) -> Any:
        cls = cls.plain if isinstance(cls, _TensorType) else cls
        images = getattr(sys.modules.get("torchvision.tv_tensors"), "Image", None)
        if not (recorded_value(self) and self._cell and (cls is torch.Tensor or cls is images)):
            return plain(self).as_subclass(cls)
        kind = DeferredTensor if cls is torch.Tensor else _with_type(cls)
        with DisableTorchFunctionSubclass():
            return tensor_in(self._cell, self.shape, self.stride(), self.storage_offset(), kind)


@functools.cache
def _dispatch() -> Any:
    from .operations import dispatch

    return dispatch


@functools.cache
def _with_type(kind: Any) -> Any:
    members = {"plain": kind, "__torch_function__": classmethod(kind.__torch_function__.__func__)}
    return _TensorType(kind.__name__, (DeferredTensor, kind), members)


def tensor_in(
    cell: Cell, size: Sequence[int], stride: Sequence[int], offset: Any = 0, kind: Any = None
) -> DeferredTensor:
    assert cell.value
    tensor: DeferredTensor = torch.Tensor._make_wrapper_subclass(
        kind or DeferredTensor, size, stride, offset, dtype=cell.value.dtype, device=CPU
    )
    tensor._cell = cell
    return tensor


CPU = torch.device("cpu")


def rendered(picture: Picture) -> Value:
    channels, height, width = picture.shape
    return Value(Render([(0, picture)]), picture.table.dtype, channels * height * width)


def tensor_of(picture: Picture) -> DeferredTensor:
    return tensor_in(Cell(rendered(picture)), picture.shape, picture.stride)


def recorded_value(tensor: object) -> Value | None:
    """The tensor's value, if a further operation on it may be recorded.

    One that a batch has had is not, or a running mean would replay all earlier batches.
    """
    if not (isinstance(tensor, DeferredTensor) and tensor._cell and CURRENT.recorder):
        return None
    value = tensor._cell.value
    return None if value is None or value.replayed else value


def attributes_of(tensor: torch.Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name != "_cell"}


def picture_in(tensor: Any, value: Value | None = None) -> Picture | None:
    """The tensor as an image through a table, if it is one or a rectangle of one."""
    value = value or recorded_value(tensor)
    if not (value and isinstance(value.action, Render) and len(value.action.pictures) == 1):
        return None
    picture = value.action.pictures[0][1]
    (channels, height, width), stride, shape = picture.shape, picture.stride, tensor.shape
    if value.numel != channels * height * width or tensor.stride() != stride:
        return None
    if shape == picture.shape:
        return picture
    top, rest = divmod(tensor.storage_offset(), stride[1])
    left, channel = divmod(rest, stride[2])
    box = left, top, left + shape[2], top + shape[1]
    if shape[0] != channels or channel or box[2] > width or box[3] > height or 0 in shape:
        return None
    return picture._replace(pixels=cropped(picture.pixels, picture.mode, box))


def settle(tensor: Any) -> Any:
    """Gives a deferred tensor the memory that it shares with its views."""
    if isinstance(tensor, DeferredTensor) and (cell := tensor._cell):
        with SETTLING:
            if cell.value:
                cell.memory, cell.value = compute(cell.value), None
        assert cell.memory is not None
        with _DisableTorchDispatch(), DisableTorchFunctionSubclass():
            place = tensor.storage_offset(), tensor.shape, tensor.stride()
            versions = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
            # Autograd must not take this for a write.
            with torch._C._AutoDispatchBelowAutograd(), torch._C._ExcludeDispatchKeyGuard(versions):
                tensor.set_(cell.memory.untyped_storage(), *place)
        tensor._cell = None
    return tensor


def plain(tensor: Any) -> Any:
    """A tensor of the class that PyTorch's loader would have given, in the same memory."""
    if not isinstance(tensor, DeferredTensor):
        return tensor
    settle(tensor)
    with _DisableTorchDispatch(), DisableTorchFunctionSubclass():
        alias = torch.ops.aten.alias(tensor)
    alias = alias if tensor.plain is torch.Tensor else alias.as_subclass(tensor.plain)
    vars(alias).update(attributes_of(tensor))
    return alias
