"""The DataLoader's arguments beyond PyTorch's."""

from __future__ import annotations

import functools
import importlib.util
from typing import Any, NamedTuple

import torch

from ..._runtime.loader import in_use
from ..pipeline.tuning import VARIABLES, Tuning, choose_tuning

MODES = TRANSLATED, DEFERRED, PYTORCH = "translated", "deferred", "pytorch"
NO_DALI = "It needs DALI and a variant of daliforge-ops with a DALI plugin, and one is absent here."


def has_dali() -> bool:
    """An uninstalled DALI may leave a folder behind, and a ROCm variant has no plugin for any."""
    found = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")
    return bool(found and found.origin) and _has_plugin()


@functools.cache
def _has_plugin() -> bool:
    return bool(in_use().plugin)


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
