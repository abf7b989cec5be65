"""Carries out a plan on a device, on PyTorch's current stream."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from ..._native_extras import extras
from ..._runtime.kit.places import TorchPlace
from ..errors import CorruptImageError
from ..record.pixels import Kind, decode
from ..record.values import run_steps
from .plan import PlannedCall, Replay
from .program import NODE, Program

Memories = dict[int, torch.Tensor]


def run(replay: Replay, device: torch.device) -> tuple[Memories, list[str]]:
    """The flat memory of each wanted value, and the damaged files, for which it has to wait."""
    shipped = replay.shipment.mapped()
    tables = shipped[replay.tables_at :].to(device)
    memory, damaged = _pixels(replay, shipped, tables, {})
    if damaged:
        repaired: Memories = {}
        programs = [_with_pillows(one, damaged, shipped, repaired) for one in replay.programs]
        repaired = {serial: image.to(device) for serial, image in repaired.items()}
        memory, _ = _pixels(replace(replay, programs=programs), shipped, tables, repaired)
    for serial, (dtype, numel, offset) in replay.constants.items():
        memory[serial] = tables[offset : offset + numel * dtype.itemsize].view(dtype)
    run_steps(replay.steps, memory, replay.wanted)
    names = [one.files[flag].name for one in replay.programs for flag in damaged & {*one.files}]
    return {serial: memory[serial] for serial in replay.wanted}, names


def _pixels(
    replay: Replay, shipped: torch.Tensor, tables: torch.Tensor, repaired: Memories
) -> tuple[Memories, set[int]]:
    device = tables.device
    memory = repaired | {
        serial: torch.empty(numel, dtype=dtype, device=device)
        for serial, (dtype, numel, _) in replay.targets.items()
    }
    count = sum(len(program.files) for program in replay.programs)
    flags = torch.zeros(count, dtype=torch.uint8, device=device)
    stream = torch.cuda.current_stream(device).cuda_stream if flags.is_cuda else 0
    place = _Place(flags.get_device(), stream, True, False)
    staged = []
    stages = {one.stage for one in replay.programs} | {one.stage for one in replay.calls}
    for stage in sorted(stages):
        _call_operators((call for call in replay.calls if call.stage == stage), memory)
        for program in (one for one in replay.programs if one.stage == stage):
            addresses = [memory[serial].data_ptr() for serial in program.values]
            buffers = shipped.data_ptr(), tables.data_ptr(), flags.data_ptr()
            nodes = program.nodes, len(program.nodes) // NODE.size
            staged.append(extras().replay(place, *nodes, *buffers, addresses))
    return memory, set(np.flatnonzero(flags.cpu().numpy()).tolist())


class _Place(TorchPlace):
    """It always pins, because each batch is waited for."""

    def pinned(self, size: int) -> tuple[torch.Tensor, int]:
        tensor = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        return tensor, tensor.data_ptr()


def _call_operators(calls: Iterable[PlannedCall], memory: Memories) -> None:
    groups: dict[object, list[PlannedCall]] = {}
    for call in calls:
        groups.setdefault(call.request.group, []).append(call)
    for group in groups.values():
        requests = [call.request for call in group]
        inputs = [
            {name: memory[serial].view(shape) for name, (serial, shape) in call.inputs.items()}
            for call in group
        ]
        for call, outputs in zip(group, requests[0].run(requests, inputs), strict=True):
            for number, serial in call.outputs.items():
                memory[serial] = outputs[number].view(-1)


def _with_pillows(
    program: Program, damaged: set[int], shipped: torch.Tensor, repaired: Memories
) -> Program:
    """The program, with what Pillow makes of each damaged file in that file's place."""
    program = replace(program, nodes=program.nodes.copy(), values=program.values.copy())
    for flag in damaged & program.files.keys():
        name, offset, size, node = program.files[flag]
        try:
            image = decode(shipped[offset : offset + size].numpy().tobytes(), name).convert("RGB")
        except OSError as error:
            raise CorruptImageError(f"{error} Replace the file or remove it.") from error
        repaired[-1 - flag] = torch.from_numpy(np.array(image))
        whole = program.address(-1 - flag), 0, 3, 0, 0, 0
        NODE.pack_into(
            program.nodes, node * NODE.size, Kind.GIVEN, -1, *image.size, *whole, *[0] * 6
        )
    return program
