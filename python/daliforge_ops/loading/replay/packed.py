"""A batch on its way from the fetch to the training loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._C import DisableTorchFunctionSubclass
from torch.utils.data import get_worker_info

from ..record.images import settled
from ..record.recorder import Counts
from ..record.tensors import attributes_of, plain, recorded_value
from ..record.values import View
from .plan import Replay, plan
from .run import run
from .structure import is_movable, put_together, take_apart

Unpacked = tuple[Any, list[torch.Tensor]]  # A batch, and its tensors.


class _Recorded(NamedTuple):
    """The view's input is a value's serial."""

    view: View
    kind: Any
    attributes: dict[str, Any]


@dataclass
class Packed:
    structure: bytes
    parts: list[Any]
    replay: Replay | None
    unpacked: Unpacked | None = None
    damaged: list[str] = field(default_factory=list)  # The files that Pillow has decoded again.

    def pin(self) -> None:
        self.parts = [one.pin_memory() if _is_on_host(one) else one for one in self.parts]
        if self.replay:
            self.replay.shipment.pin()

    def unpack(self, device: torch.device) -> Unpacked:
        memory: dict[int, torch.Tensor] = {}
        if self.replay:
            memory, self.damaged = run(self.replay, device)
            self.replay.shipment.release()
        parts = [_finished(one, memory, device) for one in self.parts]
        tensors = [one for one in parts if isinstance(one, torch.Tensor)]
        self.unpacked = put_together(self.structure, parts), tensors
        self.parts, self.replay = [], None
        return self.unpacked


def pack(batch: Any, counts: Counts) -> Packed:
    structure, parts = take_apart(batch, in_worker=get_worker_info() is not None)
    wanted = []
    for number, part in enumerate(parts):
        if (value := recorded_value(part)) and not part.requires_grad:
            with DisableTorchFunctionSubclass():
                view = View(value.serial, tuple(part.shape), part.stride(), part.storage_offset())
            parts[number] = _Recorded(view, part.plain, attributes_of(part))
            wanted.append(value)
        else:
            parts[number] = plain(settled(part))
    return Packed(structure, parts, plan(wanted, counts) if wanted else None)


def _is_on_host(part: Any) -> bool:
    return isinstance(part, torch.Tensor) and part.is_cpu and part.layout == torch.strided


def _finished(part: Any, memory: dict[int, torch.Tensor], device: torch.device) -> Any:
    if isinstance(part, _Recorded):
        tensor = part.view.of(memory[part.view.input])
        tensor = tensor if part.kind is torch.Tensor else tensor.as_subclass(part.kind)
        vars(tensor).update(part.attributes)
        return tensor
    return part.to(device, non_blocking=device.type == "cuda") if is_movable(part) else part
