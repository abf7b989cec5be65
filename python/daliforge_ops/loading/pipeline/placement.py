"""Where a loader decodes, and where it delivers."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from ..._runtime.kit.declared import module
from ..errors import UnsupportedError

BACKENDS = ("dali-gpu", "dali-cpu")


@dataclass(frozen=True)
class Placement:
    """Batches are augmented and delivered on `device`; decoding and cropping may be on the CPU."""

    device: torch.device
    gpu_decoding: bool

    @property
    def on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    @property
    def uploads(self) -> bool:
        return self.on_gpu and not self.gpu_decoding


def place(device: torch.device | str, backend: str | None) -> Placement:
    """With no backend named, decoding follows the device."""
    try:
        device = torch.device(device)
    except (RuntimeError, TypeError):
        raise UnsupportedError("device", device, "DALI runs on 'cuda' and 'cpu'.") from None
    if backend not in (None, *BACKENDS):
        raise UnsupportedError("backend", backend, f"Choose {' or '.join(BACKENDS)}.")
    if device.type == "cpu":
        if backend == "dali-gpu":
            raise UnsupportedError("device", "cpu", "dali-gpu needs a GPU; dali-cpu does not.")
        return Placement(device, gpu_decoding=False)
    if device.type != "cuda":
        raise UnsupportedError("device", str(device), "DALI runs on 'cuda' and 'cpu'.")
    if not torch.cuda.is_available():
        raise UnsupportedError("device", str(device), "PyTorch sees no GPU here: use 'cpu'.")
    index = torch.cuda.current_device() if device.index is None else device.index
    return Placement(torch.device("cuda", index), gpu_decoding=backend != "dali-cpu")


def on_stream(stream: Any) -> AbstractContextManager[object]:
    """A lane on the CPU has None."""
    return torch.cuda.stream(stream) if stream else nullcontext()


def prepare_thread(device: torch.device) -> None:
    torch.cuda.set_device(device)  # It starts on GPU 0, where every rank would open a context.
    module().ignore_others_captures()
