"""The samplers of a DataLoader that was given none. Frameworks read and wrap them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch.utils.data import RandomSampler, SequentialSampler

from .ranks import job_ranks
from .sample_order import Position, SampleOrder

if TYPE_CHECKING:
    from .schedule import Schedule


class OwnSampler:
    """It is PyTorch's sampler, until the loader has seeds."""

    data_source: Any
    schedule: Schedule
    shuffles = False
    divided = False  # Whether it gives only this rank's part.
    pads = False  # Whether the first indices fill up a shorter part.
    prepared = False  # Accelerate's count of epochs is followed elsewhere.

    @property
    def count(self) -> int:
        return len(self.data_source)

    def set_epoch(self, epoch: int) -> None:
        schedule = self.schedule
        repeated = schedule.passes and schedule.current and schedule.current.is_endless
        if self.prepared or repeated:  # A sampler that repeats this one has read ahead.
            return
        if schedule.resuming and 0 <= epoch < schedule.position.epoch:  # As Fabric's count does.
            schedule.restarted_at = schedule.position.epoch - epoch
        schedule.set_epoch(epoch + schedule.restarted_at)

    def _places(self) -> range:
        rank, ranks = job_ranks() if self.divided else (0, 1)
        return range(rank, self.count + (-self.count % ranks if self.pads else 0), ranks)

    def __len__(self) -> int:
        return len(self._places())

    def __iter__(self) -> Iterator[int]:
        schedule, places = self.schedule, self._places()
        if schedule.seeds is None or not self.count:
            drawn = super().__iter__()  # type: ignore[misc]
            yield from itertools.islice(drawn, places.start, None, places.step)
            return
        epoch, schedule.passes = schedule.position.epoch + schedule.passes, schedule.passes + 1
        order = SampleOrder(self.count, self.count, False, shuffle=self.shuffles)
        whole = replace(order, shuffle_seed=schedule.seeds.shuffle).indices(Position(epoch, 0))
        yield from whole[np.arange(places.start, places.stop, places.step) % self.count].tolist()


class InOrder(OwnSampler, SequentialSampler):
    pass


class Shuffled(OwnSampler, RandomSampler):
    shuffles = True
