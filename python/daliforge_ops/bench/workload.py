"""The work that every contender is given, and how it is timed."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..loading.datasets.samples import Samples
from ..loading.pipeline.placement import Placement

_T = TypeVar("_T")


@dataclass(frozen=True)
class Workload:
    samples: Samples
    placement: Placement
    batch_size: int
    size: int
    policy: str | None
    erase_prob: float
    seconds: float

    def timm_arguments(self) -> dict[str, Any]:
        """The training recipe, as both timm's `create_loader` and ours take it."""
        return {
            "input_size": (3, self.size, self.size),
            "batch_size": self.batch_size,
            "is_training": True,
            "auto_augment": self.policy,
            "color_jitter": None,
            "interpolation": "bilinear",  # DALI's own RandAugment has nothing costlier.
            "re_prob": self.erase_prob,
            "re_mode": "pixel",
            "img_dtype": torch.float16 if self.placement.on_gpu else torch.float32,
            "device": self.placement.device,
        }

    def rate(self, batches: Iterator[object], burst: int = 1) -> float:
        return self.rates(batches, 1, burst)[0]

    def rates(self, batches: Iterator[object], timings: int, burst: int = 1) -> list[float]:
        """Images a second in the steady state.

        Workers that start together deliver in bursts, so only whole bursts are timed. The warm-up
        empties any queue, so that no work done in advance is counted.
        """
        self._consume(batches, max(burst, 12), 0)
        gc.collect()  # Or an earlier contender's pipeline is torn down during this one's timing.
        self._consume(batches, burst, self.seconds / 3)
        timed = [self._consume(batches, burst, self.seconds) for _ in range(timings)]
        return [count * self.batch_size / seconds for count, seconds in timed]

    def _consume(self, batches: Iterator[object], burst: int, seconds: float) -> tuple[int, float]:
        count, start = 0, time.perf_counter()
        while not count or time.perf_counter() - start < seconds:
            for _ in range(burst):
                next(batches)
            count += burst
        if self.placement.on_gpu:
            torch.cuda.current_stream(self.placement.device).synchronize()
        return count, time.perf_counter() - start


def epochs_of(loader: Iterable[_T]) -> Iterator[_T]:
    while True:
        yield from loader


def runs_of(pipeline: Any) -> Iterator[Any]:
    pipeline.build()
    while True:
        yield pipeline.run()
