"""The memory of a tensor that is not computed yet, as an action on other such memory.

A value never changes: writing into a tensor gives it a new one. The same actions run in a worker,
when the user's code needs the numbers, and on the training process's device.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .pixels import Pixels
from .tables import Table

_SERIALS = itertools.count()


class View(NamedTuple):
    """A tensor in the memory of an action's input, which `input` counts."""

    input: int
    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int

    def of(self, memory: torch.Tensor) -> torch.Tensor:
        return memory.as_strided(self.size, self.stride, memory.storage_offset() + self.offset)


class Picture(NamedTuple):
    """An image through a table, in CHW order or else in HWC order."""

    pixels: Pixels
    table: Table
    planar: bool

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.table.channels, self.pixels.size[1], self.pixels.size[0]

    @property
    def stride(self) -> tuple[int, int, int]:
        channels, height, width = self.shape
        return (height * width, width, 1) if self.planar else (1, width * channels, channels)

    @property
    def mode(self) -> str:
        return "L" if self.table.channels == 1 else "RGB"

    def computed(self) -> torch.Tensor:
        image = torch.from_numpy(np.array(self.pixels.computed(self.mode)))
        levels = image.view(*self.shape[1:], -1).permute(2, 0, 1).flatten(1).int()
        rows = zip(self.table.values[..., 0], levels, strict=True)
        return torch.stack([row.index_select(0, one) for row, one in rows]).view(self.shape)


class Render(NamedTuple):
    """Pictures, each with its offset. Later actions fill any gaps."""

    pictures: Sequence[tuple[int, Picture]]


class Constant(NamedTuple):
    flat: torch.Tensor


class Output(NamedTuple):
    """One of the outputs of an `operators.OperatorCall`."""

    call: Any
    number: int


class Operation(NamedTuple):
    """One of PyTorch's. Without a `result`, it writes into its first argument, which is input 0."""

    name: str
    overload: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    result: View | None = None

    def run(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        function = getattr(getattr(torch.ops.aten, self.name), self.overload)
        args, kwargs = map_arguments(
            lambda one: one.of(inputs[one.input]) if isinstance(one, View) else one,
            self.args,
            self.kwargs,
        )
        made: torch.Tensor = function(*args, **kwargs)
        if self.result is None:
            return inputs[0]
        _, size, stride, _ = self.result
        if made.stride() != stride:  # Devices choose the order of some results differently.
            made = made.new_empty_strided(size, stride).copy_(made)
        return made.as_strided((made.numel(),), (1,))


class Value:
    __slots__ = ("action", "dtype", "inputs", "numel", "replayed", "serial")

    def __init__(
        self,
        action: Render | Constant | Output | Operation,
        dtype: torch.dtype,
        numel: int,
        inputs: Sequence[Value] = (),
    ) -> None:
        self.action, self.dtype, self.numel, self.inputs = action, dtype, numel, inputs
        self.serial, self.replayed = next(_SERIALS), False


def map_arguments(
    function: Callable[[Any], Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    def each(one: Any) -> Any:
        return [function(item) for item in one] if type(one) in (list, tuple) else function(one)

    return [each(one) for one in args], {name: each(one) for name, one in kwargs.items()}


def needed_for(values: Iterable[Value]) -> list[Value]:
    """In the order in which they were made, so each comes after its inputs."""
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += value.inputs
    return sorted(found, key=lambda value: value.serial)


Step = tuple[int, Operation, list[int]]  # The numbers of its result and of its inputs.


def steps_for(values: Iterable[Value]) -> list[Step]:
    return [
        (value.serial, value.action, [one.serial for one in value.inputs])
        for value in values
        if isinstance(value.action, Operation)
    ]


def run_steps(steps: Sequence[Step], memory: dict[int, torch.Tensor], kept: Iterable[int]) -> None:
    """Each input is freed after its last use, and is copied if it is written to before that."""
    uses = Counter(itertools.chain(kept, *(inputs for _, _, inputs in steps)))
    for number, operation, inputs in steps:
        given = [memory[one] for one in inputs]
        if operation.result is None and uses[inputs[0]] > 1:
            given[0] = given[0].clone()
        memory[number] = operation.run(given)
        for one in inputs:
            uses[one] -= 1
            if not uses[one]:
                del memory[one]


def compute(value: Value) -> torch.Tensor:
    """With Pillow and on the CPU. The result is the caller's own."""
    needed = needed_for([value])
    memory: dict[int, torch.Tensor] = {}
    for one in needed:
        if isinstance(one.action, Render):
            flat = memory[one.serial] = torch.empty(one.numel, dtype=one.dtype, device="cpu")
            for offset, picture in one.action.pictures:
                flat.as_strided(picture.shape, picture.stride, offset).copy_(picture.computed())
        elif isinstance(one.action, Constant):
            memory[one.serial] = one.action.flat
        elif isinstance(one.action, Output):
            memory[one.serial] = one.action.call.computed()[one.action.number].flatten().clone()
    run_steps(steps_for(needed), memory, [value.serial])
    return memory[value.serial]
