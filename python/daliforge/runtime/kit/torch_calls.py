"""Sends a call on tensors through `torch.ops` where PyTorch has to see it.

That is while it compiles or traces, and for tensors that need a gradient or are of a subclass.
Other calls go straight to the operator. torch.compile traces this module.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._C import _get_tracing_state, _len_torch_dispatch_stack
from torch.compiler import is_dynamo_compiling

from . import arrays
from .arguments import as_type_name, given_seed
from .declared import PACKAGE, Field, Operator, module, operator, operators
from .places import draw_seed_tensor
from .torch_ops import EACH, LISTS

_OPERATORS = operators()
_NAMESPACE = getattr(torch.ops, PACKAGE)


def call(
    name: str,
    values: dict[str, Any],
    seed: int | None,
    key: Any,
    stacked: bool,
    device: object,
    stream: object,
) -> Any:
    given = name, values, seed, key, stacked, device, stream
    compiling = is_dynamo_compiling()
    traced = compiling or _get_tracing_state() or _len_torch_dispatch_stack()
    if not traced and (result := arrays.call(*given, True)) is not None:
        return result
    declared = _OPERATORS[name] if name in _OPERATORS else operator(name)
    field, lead = declared.lead(values)
    if not isinstance(lead, torch.Tensor):
        return (torch.compiler.disable(arrays.call) if compiling else arrays.call)(*given)
    if stream is not None:
        raise ValueError(
            "PyTorch chooses the stream of a call that it traces. Leave stream out, and use "
            "torch.cuda.stream() around the call."
        )
    keywords = {"stacked": bool(stacked)}
    if device is not None and field.on_host:
        keywords["device"] = torch.device(str(device).replace("gpu", "cuda"))
    return _dispatch(declared, values, seed, key, keywords)


def _dispatch(
    declared: Operator, values: dict[str, Any], seed: int | None, key: Any, keywords: dict[str, Any]
) -> Any:
    arguments: dict[str, Any] = {}
    for field in declared.arguments:
        if (value := values.get(field.name)) is not None:
            arguments.update(_argument(field, value))
    if declared.random:
        keywords["seed"] = given_seed(seed)
        keywords["key"] = None if key is None else _as_tensor(key, torch.int64)
        # A draw in the graph keeps a compiler from merging two calls into one.
        fixed = {name: one for name, one in arguments.items() if not name.endswith(EACH)}
        if keywords["seed"] is None and _draws(declared.name, fixed):
            keywords["drawn__seed"] = draw_seed_tensor(torch)
    first = values[declared.inputs[0].name]
    lists = isinstance(first, (list, tuple))
    for field in declared.inputs:
        if (value := values.get(field.name)) is not None:
            arguments[field.name] = _input(value, lists)
        elif lists:
            arguments[field.name] = []
    stack = lists and keywords["stacked"]
    keywords["stacked"] = keywords["stacked"] and not lists
    result = getattr(_NAMESPACE, declared.function + (LISTS if lists else ""))(
        **arguments, **keywords
    )
    if not stack:
        return result
    stacks = [
        torch.stack(one) if isinstance(one, list) else one
        for one in (result if len(declared.outputs) > 1 else [result])
    ]
    return tuple(stacks) if len(stacks) > 1 else stacks[0]


def _input(value: Any, lists: bool) -> Any:
    """One array beside a list is a batch, and so is a list beside one array."""
    if not isinstance(value, (list, tuple)):
        return list(_as_tensor(value).unbind()) if lists else _as_tensor(value)
    tensors = [_as_tensor(one) for one in value]
    return tensors if lists else torch.stack(tensors)


def _as_tensor(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, (bytes, bytearray)):
        return torch.tensor(list(value), dtype=torch.uint8, device="cpu")
    if isinstance(value, torch.Tensor):
        return value
    return torch.as_tensor(
        value if hasattr(value, "ndim") else list(value), dtype=dtype, device="cpu"
    )


def _argument(field: Field, value: Any) -> dict[str, Any]:
    if field.type == "dtype":
        is_theirs = isinstance(value, torch.dtype)
        return {field.name: value if is_theirs else getattr(torch, as_type_name(field.name, value))}
    if field.per_sample and isinstance(value, torch.Tensor):
        return {field.name + EACH: value}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if field.type == "str" or not (field.is_list or field.per_sample or field.extent > 1):
        return {field.name: value}
    rows = value if isinstance(value, (list, tuple, range)) else [value]
    return {
        field.name: [n for row in rows for n in (row if isinstance(row, (list, tuple)) else [row])]
    }


def _draws(name: str, arguments: dict[str, Any]) -> bool:
    from . import constants

    shared = {one.name for one in operator(name).arguments if not one.per_sample}
    given = {key: value for key, value in arguments.items() if key in shared}
    required = {one.name: 0 for one in operator(name).arguments if one.per_sample and one.required}
    return module().check(name, constants(name, given | required))


# What torch.compiler.assume_constant_result does, without the second that importing Dynamo takes.
_draws._dynamo_marked_constant = True  # type: ignore[attr-defined]
