"""The DataLoader's arguments beyond PyTorch's."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from ..pipeline.tuning import VARIABLES, Tuning, choose_tuning

MODES = TRANSLATED, DEFERRED, PYTORCH = "translated", "deferred", "pytorch"


class Options(NamedTuple):
    transform: Any
    device: torch.device | str | None
    seed: int | None
    shard: bool | None
    skip_corrupt: bool
    mode: str | None
    backend: str | None
    num_threads: int | None
    prefetch_depth: int | None
    hw_decoder_load: float | None
    pipelines: int | None
    decoder: str | None

    def check(self) -> None:
        if self.mode not in (None, *MODES):
            choices = ", ".join(map(repr, MODES))
            raise ValueError(f"mode must be {choices} or None, not {self.mode!r}.")
        self.tuning(gpu_decoding=False, workers=0)

    def tuning(self, gpu_decoding: bool, workers: int) -> Tuning:
        given = {name: getattr(self, name) for name in VARIABLES}
        return choose_tuning(gpu_decoding=gpu_decoding, workers=workers, **given)
