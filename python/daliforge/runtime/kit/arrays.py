"""An operator as a function on arrays.

An input is one sample, a list of samples of any sizes, or an array that has one more dimension
than a sample and so is a batch. Each result has the form of the first input, but a batch whose
results differ in shape gives a list.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from . import arguments
from .declared import ANY_RANK, Field, Operator, module, operator
from .device_array import DeviceArray
from .places import place_of
from .views import View, view_of


class Batch(NamedTuple):
    """One call's samples, as <daliforge/detail/array_call.h> reads them."""

    size: int
    stacked: bool
    types: list[str]
    blocks: list[list[tuple[int, ...]]]
    per_sample: dict[str, list[Any]]
    seed: int
    keys: Sequence[int]
    stack_outputs: list[bool]


def call(
    name: str,
    values: Mapping[str, Any],
    *,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    device: object = None,
    stream: object = None,
    stacked: bool = False,
    stack_outputs: Collection[str] = (),
) -> Any:
    """`stacked` says that an input of any rank is a batch. `stack_outputs` names the outputs that
    become one array even if the inputs are lists."""
    declared = operator(name)
    inputs = arguments.given_inputs(declared, values)
    samples = {field: list(one) if _is_list(one) else [one] for field, one in inputs}
    place, through_gpu = place_of(samples, device, stream)
    if place.device is not None and not declared.gpu_device:
        raise ValueError(f"{name} runs only on the CPU: declare it in a .cu file for the GPU")
    views = {}
    for field, arrays in samples.items():
        if through_gpu and not field.on_host:
            arrays = [DeviceArray.from_numpy(array, place.device or 0) for array in arrays]
        with place.made_current():
            views[field] = _views(field, arrays, None if field.on_host else place.stream)

    first, listed = inputs[0][0], _is_list(inputs[0][1])
    if listed or first.extent != ANY_RANK:
        stacked = not listed and len(views[first][0].shape) == first.extent + 1
    single = not (listed or stacked)
    blocks = [_blocks(field, views[field], single or _is_list(one)) for field, one in inputs]
    size, *others = (sum(block[1] for block in each) for each in blocks)
    for (field, _), other in zip(inputs[1:], others, strict=True):
        arguments.require_one_each(declared, field.name, other, size)

    constants, per_sample = {}, {}
    for field, value in arguments.given_arguments(declared, values):
        if arguments.varies(field, value):
            per_sample[field.name] = arguments.for_each_sample(declared, field, value, size)
        else:
            constants[field.name] = arguments.constant(field, value)
    types = [each[0].dtype if each else "" for each in views.values()]
    stack = [stacked or field.name in stack_outputs for field in declared.outputs]
    draws = (_seed(seed), _keys(declared, key, size)) if declared.random else (0, ())
    batch = Batch(size, stacked, types, blocks, per_sample, *draws, stack)

    results = module().run(name, constants, batch, place)
    if through_gpu:
        results = [_on_host(result) for result in results]
    if single:
        results = [result[0] for result in results]
    return results[0] if len(results) == 1 else tuple(results)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _views(field: Field, arrays: list[Any], stream: int | None) -> list[View]:
    views = [view_of(field.name, array, stream) for array in arrays]
    if other := [view.dtype for view in views if view.dtype != views[0].dtype]:
        raise TypeError(f"{field.name} must have one type, not {views[0].dtype} and {other[0]}")
    return views


def _blocks(field: Field, views: list[View], are_samples: bool) -> list[tuple[int, ...]]:
    """For each block of same-shaped samples: address, number, distance, shape and strides."""
    for view in views:
        rank = len(view.shape) - (not are_samples)
        if rank < 0 or field.extent not in (ANY_RANK, rank):
            wanted = "any number of" if field.extent == ANY_RANK else field.extent
            raise ValueError(
                f"{field.name} must have {wanted} dimensions for a sample, and one more for a "
                f"batch in one array, not shape {view.shape}"
            )
    if are_samples:
        return [(view.address, 1, 0, *view.shape, *view.strides) for view in views]
    (size, *shape), (distance, *strides) = views[0].shape, views[0].strides
    return [(views[0].address, size, distance, *shape, *strides)]


def _seed(seed: int | None) -> int:
    given = arguments.given_seed(seed)
    return int.from_bytes(os.urandom(7), "little") if given is None else given


def _keys(declared: Operator, key: Any, size: int) -> Sequence[int]:
    if key is None:
        return range(size)
    several = isinstance(key, Iterable) and not hasattr(key, "ndim")
    keys = [arguments.as_int("key", one, 64) for one in (key if several else arguments.flat(key))]
    arguments.require_one_each(declared, "key", len(keys), size)
    return keys


def _on_host(result: Any) -> Any:
    return [array.numpy() for array in result] if isinstance(result, list) else result.numpy()
