"""What happens to each image, and where."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .errors import UnsupportedError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
BACKENDS = ("dali-gpu", "dali-cpu")

Arguments = Mapping[str, Any]


class Stage(NamedTuple):
    """One of the plugin's operators, with the arguments that it declares in C++."""

    operator: str
    arguments: Arguments


@dataclass(frozen=True)
class Recipe:
    """The operators' arguments, in the order of their use: crop, augment, mix, finish.

    A torchvision transform can have them in any order, so it gives `stages` instead of the four.
    With one channel, the operators work on three equal ones, of which the engine keeps the first.
    """

    random_crop: bool
    crop: Arguments
    augment: Arguments = field(default_factory=dict)
    mix: Arguments | None = None
    finish: Arguments = field(default_factory=dict)
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    channels: int = 3
    stages: tuple[Stage, ...] = ()
    summary: str = ""

    def __str__(self) -> str:
        """For the log. What is switched off is not mentioned."""
        if self.summary:
            return self.summary
        crop = "resized_crop" if self.random_crop else "center_crop"
        parts = {crop: self.crop, "augment": self.augment, "mix": self.mix, "finish": self.finish}
        return ", ".join(
            f"{name}({', '.join(f'{key}={value}' for key, value in given.items() if value)})"
            for name, given in parts.items()
            if given
        )


@dataclass(frozen=True)
class Placement:
    """Batches are augmented and delivered on `device`; decoding and cropping may be on the CPU."""

    device: torch.device
    gpu_decoding: bool

    @property
    def on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")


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
