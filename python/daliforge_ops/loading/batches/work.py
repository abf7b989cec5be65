"""The settings of a `Loader` where there is no DALI."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import UnsupportedError
from ..pipeline.placement import Placement
from ..pipeline.tuning import DALIS, OURS, VARIABLES
from .options import DEFERRED, NO_DALI, PYTORCH


@dataclass(frozen=True)
class Work:
    """What takes the place of a pipeline's `Tuning`."""

    transform: Callable[[Any], Any]  # From a Pillow image to a uint8 tensor.
    num_workers: int
    persistent: bool
    mode: str

    def __str__(self) -> str:
        return f"mode={self.mode}, num_workers={self.num_workers}"


def mode_for(placement: Placement, decoder: str | None = None) -> str:
    """As in a pipeline, our decoder is the default only on a GPU."""
    decoder = decoder or os.environ.get(VARIABLES["decoder"], "").strip()
    if decoder == DALIS:
        raise UnsupportedError("decoder", decoder, f"{NO_DALI} Leave the decoder unset.")
    return DEFERRED if placement.gpu_decoding or decoder == OURS else PYTORCH
