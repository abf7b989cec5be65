"""Turns the recorded tensors of a batch into a plan, which has few objects and so pickles fast."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ..record.operators import Given, OperatorCall
from ..record.pixels import root_of
from ..record.recorder import Counts
from ..record.values import Constant, Output, Render, Step, Value, needed_for, steps_for
from .program import Program, Writer
from .shipment import Shipment


class Memory(NamedTuple):
    dtype: torch.dtype
    numel: int
    offset: int = 0  # Of a constant, among the tables.


class PlannedCall(NamedTuple):
    """Its inputs are serials and shapes, and its outputs are serials by their numbers."""

    stage: int
    request: Any
    inputs: dict[str, tuple[int, tuple[int, ...]]]
    outputs: dict[int, int]


@dataclass
class Replay:
    """Values go by their serials. The shipment holds the files, and from `tables_at` the tables."""

    shipment: Shipment
    tables_at: int
    targets: dict[int, Memory]
    constants: dict[int, Memory]
    programs: list[Program]
    calls: list[PlannedCall]
    steps: list[Step]
    wanted: list[int]


def plan(wanted: list[Value], counts: Counts) -> Replay:
    needed, calls = _with_operators(wanted)
    writer, targets, constants = Writer(), {}, {}
    pictures = []
    for value in needed:
        value.replayed = True
        if isinstance(value.action, Render):
            targets[value.serial] = Memory(value.dtype, value.numel)
            pictures += [(value.serial, *one) for one in value.action.pictures]
        elif isinstance(value.action, Constant):
            offset = writer.tables.add(value.action.flat.view(torch.uint8).numpy().data)
            constants[value.serial] = Memory(value.dtype, value.numel, offset)
    writer.write(pictures)
    for file in writer.decoded:  # A data set may keep an image for later batches.
        counts.deferred += not file.counted
        file.counted = file.used = True
    start = writer.files.size
    pieces = [*writer.files.pieces, *((start + at, one) for at, one in writer.tables.pieces)]
    shipment = Shipment.of(start + writer.tables.size, pieces)
    serials = [value.serial for value in wanted]
    steps = steps_for(needed)
    return Replay(shipment, start, targets, constants, writer.programs, calls, steps, serials)


def _with_operators(wanted: Iterable[Value]) -> tuple[list[Value], list[PlannedCall]]:
    needed = dict.fromkeys(needed_for(wanted))
    calls: dict[OperatorCall, PlannedCall] = {}
    waiting = list(needed)
    for value in waiting:
        further: list[Value] = []
        if isinstance(value.action, Render):
            roots = (root_of(picture.pixels) for _, picture in value.action.pictures)
            further = [root.value for root in roots if isinstance(root, Given)]
        elif isinstance(value.action, Output):
            call = value.action.call
            inputs = {name: (one.serial, call.shapes[name]) for name, one in call.inputs.items()}
            planned = calls.setdefault(call, PlannedCall(call.stage, call.request, inputs, {}))
            planned.outputs[value.action.number] = value.serial
            further = list(call.inputs.values())
        for one in further:
            if one not in needed:
                needed[one] = None
                waiting.append(one)
    return list(needed), list(calls.values())
