"""Records PyTorch's operations on deferred tensors, or else runs them on real memory."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from PIL import Image
from torch._C import _DisableTorchDispatch

from .pixels import turned
from .tables import bytes_of
from .tensors import (
    CPU,
    Cell,
    DeferredTensor,
    picture_in,
    recorded_value,
    rendered,
    settle,
    tensor_in,
    tensor_of,
)
from .values import Constant, Operation, Picture, Render, Value, View, map_arguments

# On any device these give the same integers, and floats that differ by rounding at most.
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "neg", "lerp", "clamp", "clamp_min", "clamp_max"}
_PORTABLE = {
    *_ARITHMETIC,
    *("clone", "_to_copy", "copy", "fill", "zero", "masked_fill", "where"),
    *("cat", "stack", "flip", "roll", "repeat", "rot90"),
    *("constant_pad_nd", "reflection_pad2d", "replication_pad2d"),
}
_RESHAPES = {"unsqueeze_", "squeeze_", "t_", "transpose_", "detach_"}
_FLIPS = {2: Image.Transpose.FLIP_LEFT_RIGHT, 1: Image.Transpose.FLIP_TOP_BOTTOM}
_PLAIN_OPTIONS = (None, False, CPU, torch.strided)
_aten = torch.ops.aten


def dispatch(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given: list[Any] = []
    map_arguments(given.append, args, kwargs)
    tensors = [one for one in given if isinstance(one, torch.Tensor)]
    if func.namespace == "aten" and any(map(recorded_value, tensors)):
        result = NotImplemented
        if torch.is_inference_mode_enabled():  # Otherwise autograd has decomposed it already.
            result = func.decompose(*args, **kwargs)
        if result is NotImplemented and all(map(_is_ordinary, tensors)):
            result = _record(func, args, kwargs, tensors)
        if result is not NotImplemented:
            return result
    for tensor in tensors:
        settle(tensor)
    with _DisableTorchDispatch():
        return func(*args, **kwargs)


def _is_ordinary(tensor: torch.Tensor) -> bool:
    usual = tensor.is_cpu and tensor.layout == torch.strided and not tensor.requires_grad
    return usual and not (tensor.is_complex() or tensor.is_quantized or tensor.is_nested)


def _record(func: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> Any:
    name, overload = func.overloadpacket.__name__, func._overloadname
    if name.startswith("new_") or name.endswith("_like"):  # Only the shape matters.
        return func(_blank(args[0], CPU), *args[1:], **kwargs)
    if name in _RESHAPES:
        with _DisableTorchDispatch():
            return func(*args, **kwargs)
    if func.is_view or name == "_unsafe_view":
        return _view(func, args, kwargs)
    writes = name.endswith("_")
    if "out" in kwargs or func._schema.is_mutable != writes:
        return NotImplemented
    if writes and not recorded_value(args[0]):
        return NotImplemented
    if any(kwargs.get(one) not in _PLAIN_OPTIONS for one in ("device", "layout", "pin_memory")):
        return NotImplemented
    kwargs = {key: one for key, one in kwargs.items() if key not in ("device", "pin_memory")}
    if name == "stack" and (args[1:] or [kwargs.get("dim", 0)])[0] == 0:
        return stack(args[0])
    result = _on_picture(func, args, kwargs, writes)
    if result is NotImplemented and name.rstrip("_") in _PORTABLE and "mode" not in overload:
        return _portable(func, args, kwargs, writes)
    return result


def _blank(tensor: torch.Tensor, device: Any) -> torch.Tensor:
    """It has the tensor's sizes, strides and offset."""
    shape, stride, offset = tensor.shape, tensor.stride(), int(tensor.storage_offset())
    span = (
        offset + 1 + sum(max(side - 1, 0) * step for side, step in zip(shape, stride, strict=True))
    )
    return torch.empty(span, dtype=tensor.dtype, device=device).as_strided(shape, stride, offset)


def _view(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    base = args[0]
    if not recorded_value(base) or func.overloadpacket.__name__ == "as_strided":
        return NotImplemented
    made = func(_blank(base, "meta"), *args[1:], **kwargs)
    each = made if isinstance(made, (list, tuple)) else [made]
    # `torch.tensor` reads the numbers in a list straight from their memory.
    if any(one.dtype != base.dtype or one.is_neg() or one.numel() == 1 for one in each):
        return NotImplemented
    with torch.inference_mode(base.is_inference()):
        views = [
            tensor_in(base._cell, one.shape, one.stride(), one.storage_offset()) for one in each
        ]
    return views if each is made else views[0]


def _on_picture(func: Any, args: Any, kwargs: dict[str, Any], writes: bool) -> Any:
    """What only changes an image's table, or flips it."""
    image = args[0]
    picture = picture_in(image)
    if picture is None:
        return NotImplemented
    if func is _aten.flip.default:
        axes = [axis % 3 for axis in args[1]]
        if 0 in axes or len(set(axes)) < len(axes) or any(not -3 <= axis < 3 for axis in args[1]):
            return NotImplemented
        for axis in axes:
            picture = picture._replace(pixels=turned(picture.pixels, picture.mode, _FLIPS[axis]))
        return tensor_of(picture)
    options = dict(kwargs)
    order = options.pop("memory_format", None)
    key = _key([*args[1:], *options, *options.values()], picture.table.channels)
    if key is None or not _is_pointwise(func) or order == torch.channels_last:
        return NotImplemented
    try:
        table = picture.table.then((func, key), lambda values: func(values, *args[1:], **options))
    except (RuntimeError, TypeError):  # It may concern a level that the image lacks.
        return NotImplemented
    if table.dtype.is_complex:
        return NotImplemented
    planar = picture.planar or order == torch.contiguous_format
    return replaced(image, Picture(picture.pixels, table, planar), writes)


def replaced(image: Any, picture: Picture, in_place: bool) -> Any:
    """A new tensor with this picture, or else the image itself."""
    if not in_place:
        return tensor_of(picture)
    if image.numel() != image._cell.value.numel:
        return NotImplemented
    image._cell.value = rendered(picture)
    return image


@functools.cache
def _is_pointwise(func: Any) -> bool:
    if func is _aten._to_copy.default or func is _aten.clone.default:
        return True
    tags, results = func.tags, func._schema.returns
    sure = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
    return sure and [str(one.type) for one in results] == ["Tensor"]


def _key(others: Sequence[Any], channels: int) -> Hashable | None:
    """None unless each argument is the same for all of a channel's pixels."""
    key: list[Hashable] = []
    for one in others:
        if not isinstance(one, torch.Tensor):
            key.append(repr(one))
        elif isinstance(one, DeferredTensor):
            return None
        elif one.shape == (channels, 1, 1) or (one.numel() == 1 and one.ndim <= 3):
            key.append((one.dtype, one.shape, bytes_of(one)))
        else:
            return None
    return tuple(key)


def _described(args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any], list[Value]]:
    """With a `View` for each tensor, and the values that those refer to."""
    inputs: list[Value] = []

    def describe(one: Any) -> Any:
        if not isinstance(one, torch.Tensor):
            return one
        value = recorded_value(one)
        if value is None:  # A copy, because the user's code may change it afterwards.
            with _DisableTorchDispatch():
                one = settle(one).clone(memory_format=torch.contiguous_format)
            value = Value(Constant(one.view(-1)), one.dtype, one.numel())
        inputs.append(value)
        return View(len(inputs) - 1, tuple(one.shape), one.stride(), one.storage_offset())

    return *map_arguments(describe, args, kwargs), inputs


def _one_like(one: Any) -> Any:
    if not isinstance(one, torch.Tensor):
        return one
    return torch.ones((1,) * min(one.ndim, 1), dtype=one.dtype, device=CPU)


def _portable(func: Any, args: Any, kwargs: dict[str, Any], writes: bool) -> Any:
    blanks = map_arguments(
        lambda one: _blank(one, "meta") if isinstance(one, torch.Tensor) else one, args, kwargs
    )
    try:
        made = func(*blanks[0], **blanks[1])
        # Only real memory has all the rules for types.
        if func.overloadpacket.__name__.rstrip("_") in _ARITHMETIC:
            ones = map_arguments(_one_like, args, kwargs)
            func(*ones[0], **ones[1])
    except Exception:  # Real memory gives PyTorch's own message.
        return NotImplemented
    given, named, inputs = _described(args, kwargs)
    # Devices round a float to an integer differently where it is out of range.
    to_integer = not made.is_floating_point() and any(one.dtype.is_floating_point for one in inputs)
    if to_integer or made.is_complex() or not (writes or made.numel()):
        return NotImplemented
    result = None if writes else View(0, tuple(made.shape), made.stride(), 0)
    action = Operation(func.overloadpacket.__name__, func._overloadname, given, named, result)
    if writes:
        if 0 in made.stride():  # PyTorch refuses to write to an expanded tensor.
            return NotImplemented
        args[0]._cell.value = Value(action, made.dtype, inputs[0].numel, inputs)
        return args[0]
    value = Value(action, made.dtype, made.numel(), inputs)
    return tensor_in(Cell(value), made.shape, made.stride())


def filled(shape: Sequence[int], value: Any, dtype: torch.dtype) -> Any:
    one = torch.full((1,) * len(shape), value, dtype=dtype, device=CPU)
    return _portable(_aten.repeat.default, [one, list(shape)], {}, False)


def stack(tensors: Sequence[Any]) -> Any:
    """Pictures are rendered straight into their places, and what was erased is written there."""
    first, shape = tensors[0], tensors[0].shape
    if any((one.shape, one.dtype) != (shape, first.dtype) for one in tensors):
        return NotImplemented
    found = [_picture_and_writes(one) for one in tensors]
    if not any(found):
        return _portable(_aten.stack.default, [list(tensors)], {}, False)
    count, dense = first.numel(), (shape[1] * shape[2], shape[2], 1)
    pictures = [(i * count, one[0]._replace(planar=True)) for i, one in enumerate(found) if one]
    value = Value(Render(pictures), first.dtype, len(tensors) * count)
    for i, (tensor, one) in enumerate(zip(tensors, found, strict=True)):
        if one is None:
            (source,), _, inputs = _described([tensor], {})
            args = [View(0, tuple(shape), dense, 0), source._replace(input=1)]
            writes = [(Operation("copy_", "default", args, {}), inputs)]
        else:
            writes = one[1]
        for action, inputs in writes:
            target = action.args[0]._replace(offset=action.args[0].offset + i * count)
            moved = action._replace(args=[target, *action.args[1:]])
            value = Value(moved, value.dtype, value.numel, [value, *inputs])
    return tensor_in(Cell(value), (len(tensors), *shape), (count, *dense))


_Writes = list[tuple[Operation, list[Value]]]


def _picture_and_writes(tensor: Any) -> tuple[Picture, _Writes] | None:
    """The writes are for the picture in CHW order. Each has the inputs that follow its target."""
    value, edits = recorded_value(tensor), []
    while value and isinstance(value.action, Operation) and value.action.result is None:
        edits.append((value.action, list(value.inputs[1:])))
        value = value.inputs[0]
    picture = value and picture_in(tensor, value)
    if not (value and picture) or (edits and tensor.numel() != value.numel):
        return None
    if picture.planar:
        return picture, edits[::-1]
    writes, stride, dense = [], picture.stride, picture._replace(planar=True).stride
    for action, inputs in reversed(edits):
        target = action.args[0]
        row, rest = divmod(target.offset, stride[1])
        column, channel = divmod(rest, stride[2])
        corner = channel, row, column
        if target.stride != stride or any(
            at + side > most
            for at, side, most in zip(corner, target.size, picture.shape, strict=True)
        ):
            return None
        target = target._replace(stride=dense, offset=channel * dense[0] + row * dense[1] + column)
        writes.append((action._replace(args=[target, *action.args[1:]]), inputs))
    return picture, writes
