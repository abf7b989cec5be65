"""Registers each operator as `torch.ops.<package>.<name>`, from its declaration alone.

That one takes and gives tensors, and `<name>__list` a list of tensors for each, which is empty for
an input that is left out. The binary is loaded only when one of them is called or traced.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch

from . import arrays
from .arguments import given_seed
from .declared import PACKAGE, Field, Operator, module, operators
from .device_array import TYPES
from .places import HOST, Made, Place, gpu_named
from .views import View

LISTS = "__list"
EACH = "__each"  # A tensor with an argument's value for each sample.

_SCALARS = {"str": "str", "dtype": "ScalarType", "bool": "bool", "float32": "float"}
_SCALARS |= {"float64": "float", "int32": "int", "int64": "int"}

REGISTERED: dict[str, Any] = {}


def register_all() -> None:
    tagged = "tags" in inspect.signature(torch.library.custom_op).parameters
    for declared in operators().values():
        # The work is planned on the host for each call, so Inductor must not replay it by itself.
        unsafe = [getattr(torch.Tag, "cudagraph_unsafe", None)] * _reads_on_host(declared)
        tags = [*filter(None, unsafe), *[torch.Tag.nondeterministic_seeded] * declared.random]
        for suffix in ("", LISTS):
            parameters = _parameters(declared, bool(suffix))
            results = [_tensor(bool(suffix) and not one.stacked) for one in declared.outputs]
            schema = f"({', '.join(parameters.values())}) -> ({', '.join(results)})"
            operator = REGISTERED[declared.name + suffix] = torch.library.custom_op(
                f"{PACKAGE}::{declared.function}{suffix}",
                functools.partial(_run, declared, list(parameters), False),
                mutates_args=(),
                schema=schema,
                **({"tags": tags} if tagged else {}),
            )
            operator.register_fake(functools.partial(_run, declared, list(parameters), True))


def _reads_on_host(declared: Operator) -> bool:
    return declared.random or any(one.on_host for one in declared.inputs)


def _tensor(several: bool) -> str:
    return "Tensor[]" if several else "Tensor"


def _parameters(declared: Operator, lists: bool) -> dict[str, str]:
    """The inputs and the required arguments come first, as in the plain function."""
    optional = {
        one.name: _spelt(one) for one in sorted(declared.arguments, key=lambda f: not f.required)
    }
    optional |= {one.name + EACH: "Tensor" for one in declared.arguments if one.per_sample}
    if declared.random:
        optional |= {"seed": "int", "key": "Tensor", "drawn__seed": "Tensor"}
    optional["device"] = "Device"
    inputs = {
        one.name: f"{_tensor(lists)} {one.name}"
        if one.required or lists
        else f"Tensor? {one.name}=None"
        for one in declared.inputs
    }
    others = {name: f"{kind}? {name}=None" for name, kind in optional.items()}
    return {**inputs, **others, "stacked": "bool stacked=False"}


def _spelt(field: Field) -> str:
    """A list with a length also takes one number."""
    scalar = _SCALARS[field.type]
    if field.is_list or field.extent > 1 or field.per_sample:
        return f"{scalar}[{1 if field.is_list else field.extent}]"
    return scalar


def _run(declared: Operator, names: list[str], fake: bool, *given: Any, **keywords: Any) -> Any:
    values = dict(zip(names, given, strict=False)) | keywords
    stacked, device = values.pop("stacked", False), values.pop("device", None)
    seed = key = None
    if declared.random:
        seed, key, drawn = (values.pop(name, None) for name in ("seed", "key", "drawn__seed"))
        seed = seed if drawn is None or fake else int(drawn)
    for field in declared.inputs:
        if not field.required and isinstance(values.get(field.name), list):
            values[field.name] = values[field.name] or None
    for field in (one for one in declared.arguments if one.per_sample):
        numbers = values.get(field.name)
        if (each := values.pop(field.name + EACH, None)) is not None:
            values[field.name] = ... if fake else each
        elif numbers and len(numbers) > field.extent > 1:
            starts = range(0, len(numbers), field.extent)
            values[field.name] = [numbers[at : at + field.extent] for at in starts]
        elif numbers and len(numbers) == 1:
            values[field.name] = numbers[0]
    field, lead = declared.lead(values)
    if fake:
        gpu = HOST if device is None else gpu_named(device, 0)
        where = lead.device if device is None or not field.on_host else torch.device(device)
        place = _Shapes(where if gpu == HOST or not field.on_host else torch.device("cuda", gpu))
        result = module().run(declared.name, values, place, given_seed(seed), key, stacked)
    else:
        if device is not None and not field.on_host:
            raise ValueError(f"{declared.function} runs where {field.name} is, so give no device.")
        result = arrays.call(declared.name, values, seed, key, stacked, device, None)
    outputs = result if isinstance(result, tuple) else (result,)
    lists = isinstance(values[declared.inputs[0].name], list)
    for output, one in zip(declared.outputs, outputs, strict=True):
        if isinstance(one, list) != (lists and not output.stacked):
            raise ValueError(
                f"The samples of {output.name} may differ in shape, and the form of an operator's "
                f"result is fixed in PyTorch. Give {declared.function} a list of samples."
            )
    return result


class _Shapes(Place):
    """Runs only Setup, on fake tensors. Reading their sizes specialises on them."""

    shapes_only = True

    def __init__(self, where: Any) -> None:
        super().__init__((where.index or 0) if where.type == "cuda" else HOST)
        self._where = where

    def empty(self, shape: Sequence[int | None], dtype: str) -> Made:
        sides = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in shape]
        return torch.empty(sides, dtype=getattr(torch, dtype), device=self._where), 0

    def view_of(self, name: str, array: Any) -> View:
        dtype = str(array.dtype).removeprefix("torch.")
        shape = tuple(map(int, array.shape))
        size = TYPES.get(dtype, (0, 8))[1] // 8
        strides = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return View(0, shape, strides, dtype, array.device.index if array.is_cuda else None, None)
