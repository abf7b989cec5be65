"""The one form of a recipe. timm's options and torchvision's transforms are translated into it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
TO_GRAY = "all 1 Grayscale"  # A program for `augment`.

Arguments = Mapping[str, Any]


class Stage(NamedTuple):
    """One of the plugin's operators, with the arguments that it declares in C++.

    The samples' keys carry all the randomness, and the seed only keeps the stages' draws apart.
    A stored loader state gives the same pixels only as long as each stage keeps its seed.
    """

    operator: str
    arguments: Arguments
    seed: int


def through_last_resize(stages: Sequence[Stage]) -> int:
    """How many stages it takes until the images have their final size."""
    return max((n for n, one in enumerate(stages, 1) if one.operator == "resize"), default=0)


@dataclass(frozen=True)
class Recipe:
    """With one channel, the stages work on three equal ones, of which the batch keeps the first."""

    stages: tuple[Stage, ...]
    summary: str
    dtype: torch.dtype = torch.float32
    channels: int = 3
    smooth_chroma: bool = True  # Whether nvJPEG is to upsample as Pillow does, which is slower.
    on_tensors: str = ""  # The transforms that torchvision would round differently.

    def __str__(self) -> str:
        return self.summary

    @property
    def channels_last(self) -> bool:
        return self.stages[-1].arguments.get("layout") == "HWC"

    @property
    def mix(self) -> Arguments | None:
        return next((one.arguments for one in self.stages if one.operator == "mix"), None)

    def with_stage(self, operator: str, arguments: Arguments) -> Recipe:
        """The same recipe, with other arguments for that operator."""
        stages = (
            s._replace(arguments=arguments) if s.operator == operator else s for s in self.stages
        )
        return replace(self, stages=tuple(stages))
