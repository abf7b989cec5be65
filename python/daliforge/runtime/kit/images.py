"""Calls an operator on Pillow's images, and gives one for each output that is a uint8 image.

daliforge-ops' DataLoader defers such a call. Its images have the method `_daliforge_record_call`,
which takes a `Call`. Every project has its own copy of this module, of any release, so that name
and the attributes of `Call` and `Request` must stay as they are.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from . import arrays, constants
from .arguments import constant, given_arguments, given_seed, keys_of, varies
from .declared import Field, module, operator
from .places import HOST, Made, Place, draw_seed_tensor

_MODES = {(): "L", (1,): "L", (3,): "RGB", (4,): "RGBA"}
Shape = tuple[int, ...]


class Request(NamedTuple):
    """A call on one sample, without its inputs."""

    name: str
    arguments: dict[str, Any]
    seed: int | None
    key: int

    @property
    def group(self) -> object:
        """Requests with the same one may run as a batch."""
        own = {one.name for one in operator(self.name).arguments if one.per_sample}
        shared = [name if name in own else (name, value) for name, value in self.arguments.items()]
        return __name__, self.name, self.seed, repr(shared)

    def outputs(self, shapes: Mapping[str, Shape]) -> list[tuple[Any, str, str | None]]:
        """The shape, type and Pillow mode of each. A side that depends on the data is None."""
        inputs = {name: np.empty(shape, np.uint8) for name, shape in shapes.items()}
        values = self.arguments | {name: [one] for name, one in self._as_declared(inputs).items()}
        found = module().run(self.name, values, _Shapes(HOST), self.seed, [self.key], False)
        each = [
            (one[0].shape, one[0].dtype) if isinstance(one, list) else (one.shape[1:], one.dtype)
            for one in _each(found)
        ]
        return [(shape, dtype, _mode_of(shape, dtype)) for shape, dtype in each]

    def run(self, requests: Sequence[Request], inputs: Sequence[Mapping[str, Any]]) -> list[Any]:
        """The outputs of each request of this one's group, for its HWC tensors."""
        if len(requests) > 1 and not module().samples_are_independent(self.name):
            pairs = zip(requests, inputs, strict=True)
            return [self.run([request], [one])[0] for request, one in pairs]
        declared, values = operator(self.name), dict(self.arguments)
        for field in declared.arguments:
            if field.per_sample and field.name in values:
                values[field.name] = [request.arguments[field.name] for request in requests]
        samples = [self._as_declared(one) for one in inputs]
        values |= {name: [one[name] for one in samples] for name in samples[0]}
        keys = [request.key for request in requests]
        results = arrays.call(self.name, values, self.seed, keys, False, None, None)
        return list(zip(*_each(results), strict=True))

    def _as_declared(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return {
            one.name: _in_rank(inputs[one.name], one.extent)
            for one in operator(self.name).inputs
            if one.name in inputs
        }


class Call(NamedTuple):
    request: Request
    images: dict[str, Image.Image]


class _Shapes(Place):
    shapes_only = True

    def empty(self, shape: Sequence[int], dtype: str) -> Made:
        return _Described(tuple(shape), dtype), 0


@dataclass
class _Described:
    shape: Shape
    dtype: str


def call(name: str, values: dict[str, Any], seed: Any, key: Any, stacked: bool, *where: Any) -> Any:
    declared, torch = operator(name), sys.modules.get("torch")
    given = {one.name: values.get(one.name) for one in declared.inputs}
    given = {field: one for field, one in given.items() if one is not None}
    single = not isinstance(values.get(declared.inputs[0].name), (list, tuple))
    seed = given_seed(seed)
    if single and declared.random and seed is None and torch and _draws(name, values):
        seed, key = 0, [int(draw_seed_tensor(torch))]  # One seed lets a batch's calls be one.
    may_defer = single and not stacked and where == (None, None)
    if may_defer and (recorded := _record(name, values, given, seed, key)):
        return recorded[0] if len(recorded) == 1 else tuple(recorded)
    ranks = {one.name: one.extent for one in declared.inputs}
    inputs = {field: _as_arrays(field, one, ranks[field]) for field, one in given.items()}
    if single:  # In a list, an image is one sample even where one array would be a batch.
        inputs = {field: [one] for field, one in inputs.items()}
    results = arrays.call(name, values | inputs, seed, key, stacked and not single, *where)
    finished = [
        _finished(one[0], torch)
        if single
        else [_finished(each, torch) for each in one]
        if isinstance(one, list)
        else one
        for one in _each(results)
    ]
    return finished[0] if len(finished) == 1 else tuple(finished)


def _draws(name: str, values: Mapping[str, Any]) -> bool:
    fields = operator(name).arguments
    shared = {one.name: values.get(one.name) for one in fields if not one.per_sample}
    required = {one.name: 0 for one in fields if one.per_sample and one.required}
    return module().check(name, constants(name, shared | required))


def _record(
    name: str, values: dict[str, Any], images: dict[str, Any], seed: int | None, key: Any
) -> Any:
    declared = operator(name)
    hooks = [getattr(one, "_daliforge_record_call", None) for one in images.values()]
    on_host = any(one.on_host and one.name in images for one in declared.inputs)
    if on_host or not all(hooks) or not module().runs_on_gpu(name):
        return None
    inputs, keys = {one.name for one in declared.inputs}, [0] if key is None else keys_of(key)
    others = {field: one for field, one in values.items() if field not in inputs}
    arguments = list(given_arguments(declared, others))
    if len(keys) != 1 or any(varies(field, value) for field, value in arguments):
        return None
    plain = {field.name: _plain(field, value) for field, value in arguments}
    request = Request(name, plain, seed or 0, int(keys[0]))
    return next(iter(images.values()))._daliforge_record_call(Call(request, images))


def _plain(field: Field, value: Any) -> Any:
    """In Python's own types, which can be compared and pickled."""
    numbers = constant(field, value)
    if isinstance(numbers, str) or field.is_list:
        return numbers
    return (
        numbers[0]
        if field.extent == 1
        else numbers * field.extent
        if len(numbers) == 1
        else numbers
    )


def _as_arrays(name: str, value: Any, rank: int) -> Any:
    if isinstance(value, (list, tuple)):
        return [_as_arrays(name, one, rank) for one in value]
    if not isinstance(value, Image.Image):
        return value
    if value.mode in ("1", "P", "PA"):
        raise ValueError(f"{name} has the mode {value.mode}, which holds no levels: convert it")
    return _in_rank(np.atleast_3d(np.asarray(value)), rank)


def _in_rank(image: Any, rank: int) -> Any:
    return image[..., 0] if rank == 2 and image.shape[2] == 1 else image


def _each(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _mode_of(shape: Shape, dtype: str) -> str | None:
    return _MODES.get(shape[2:]) if dtype == "uint8" and len(shape) > 1 and all(shape) else None


def _finished(array: Any, torch: Any) -> Any:
    if not isinstance(array, (np.ndarray, np.generic)):
        return array
    if mode := _mode_of(array.shape, array.dtype.name):
        return Image.frombytes(mode, np.shape(array)[1::-1], array.tobytes())  # type: ignore[arg-type]
    return torch.from_numpy(np.asarray(array)) if torch else array
