"""Where there is no DALI, gives a `Loader` its batches from the DataLoader's workers.

They run the script's own transforms. The recipe's last stages then mix, normalise and erase the
whole batch on its device, with the draws that a pipeline would make.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ..datasets.samples import Source
from ..order.sample_order import Position, SampleOrder
from ..order.schedule import Step
from ..pipeline.array_lane import run_stages
from ..pipeline.outputs import Batch
from ..pipeline.placement import Placement
from ..recipe.stages import Recipe
from ..recipe.timm import after_transforms
from .deferred import Workers
from .delivery import Delivery
from .fetching import Fetched
from .items import ItemReader
from .options import DEFERRED
from .source_items import SourceItems
from .tally import Tally
from .work import Work


@dataclass(frozen=True)
class _Epoch:
    """From `start` on."""

    order: SampleOrder
    start: Position
    is_foreseeable = True

    def seed_at(self, step: int) -> tuple[int, ...]:
        return self.order.draw_seed, self.start.epoch, 2, int(self.order.slots(step)[0])

    def __iter__(self) -> Iterator[Step]:
        for step in range(self.start.step, self.order.steps):
            indices = self.order.indices(Position(self.start.epoch, step))
            yield Step(indices.tolist(), 0, self.seed_at(step))


class WorkerEngine:
    def __init__(
        self, samples: Source, order: SampleOrder, recipe: Recipe, placement: Placement, work: Work
    ) -> None:
        self._arguments = samples, order, recipe, placement, work
        self._process, self._lock = os.getpid(), threading.Lock()
        self._placement, self._work, self._skips = placement, work, order.skip_corrupt
        items: Any = SourceItems(samples)
        settings = data.DataLoader(
            items,
            num_workers=work.num_workers,
            collate_fn=_collate,
            persistent_workers=work.persistent and work.num_workers > 0,
        )
        reader = ItemReader(
            items, work.transform, collates=True, replaces=order.training, skips=self._skips
        )
        defers, self._delivery = work.mode == DEFERRED, Delivery(placement.device)
        self._workers = Workers(settings, reader, self._delivery, defers, True, keeps_empty=True)
        self._fetched: Iterator[Fetched] = iter(())
        self._next: tuple[Position, SampleOrder] | None = None
        self.repairs = self.tally = Tally()  # A `Loader` asks `repairs` for the corrupt files.
        blank = torch.zeros(2, recipe.channels, 8, 8, dtype=torch.uint8, device="cpu")
        labels = np.zeros(2, np.int64)
        _finished(recipe, blank, labels, labels)  # Wrong arguments are refused now.

    def fetch(self, position: Position, order: SampleOrder, recipe: Recipe) -> Batch:
        with self._own_lock():
            expected, self._next = self._next, None
            if expected != (position, order):
                self._fetched = self._workers.start(_Epoch(order, position))
            (images, targets, labels), _ = self._workers.deliver(next(self._fetched), self.tally)
            self._next = Position(position.epoch, position.step + 1), order
        keys = order.keys(position)[: len(labels)]  # Only evaluation leaves samples out.
        images, mixed = _finished(recipe, images, labels, keys)
        return images, targets if mixed is None else mixed

    def retry_corrupt_files(self) -> None:
        """Each loop reads its files anew."""
        with self._own_lock():
            self._next, work = None, self._work
            self.tally.start_loop(work.mode, work.num_workers, False, self._placement.on_gpu)

    def rest(self) -> None:
        with self._own_lock():
            self._next, self._fetched = None, iter(())

    def _own_lock(self) -> threading.Lock:
        if self._process != os.getpid():  # The workers are the parent's.
            WorkerEngine.__init__(self, *self._arguments)
        return self._lock

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerEngine, self._arguments


def _collate(items: list[Any]) -> tuple[torch.Tensor, torch.Tensor, Any]:
    """The labels come twice, because mixing checks them on the host."""
    labels = np.stack([label for _, label in items])
    return (
        data.default_collate([image for image, _ in items]),
        torch.from_numpy(labels.copy()),
        labels,
    )


def _finished(recipe: Recipe, images: Any, labels: Any, keys: Any) -> tuple[torch.Tensor, Any]:
    """The images, and the soft labels if they were mixed."""
    images = images.expand(-1, 3, -1, -1).permute(0, 2, 3, 1)
    images, targets = run_stages(after_transforms(recipe), images, keys, labels)
    images = images.permute(0, 3, 1, 2) if recipe.channels_last else images
    return (images[:, :1].contiguous() if recipe.channels == 1 else images).to(
        recipe.dtype
    ), targets
