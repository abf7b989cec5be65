"""Which samples a rank gets at each step. A pure function of seeds, epoch and step."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from ..datasets.samples import Integers
from ..errors import DatasetError


class Position(NamedTuple):
    epoch: int
    step: int


class Order(Protocol):
    """What a pipeline asks of an order. It runs a few steps ahead of the loop."""

    @property
    def batch_size(self) -> int: ...
    @property
    def steps(self) -> int: ...
    @property
    def training(self) -> bool: ...
    @property
    def skip_corrupt(self) -> bool: ...
    def after(self, position: Position, steps: int = 1) -> Position: ...
    def knows(self, position: Position) -> bool: ...
    def indices(self, position: Position) -> Integers: ...
    def keys(self, position: Position) -> Integers: ...


@dataclass(frozen=True)
class SampleOrder:
    """Training shuffles the whole data set and drops the last, partial batch. Evaluation takes
    every sample once, in order. All ranks take the same number of steps.

    `shuffle` and `drop_last` override those two rules. Training replaces a corrupt sample and
    evaluation raises at one, unless `skip_corrupt` has it left out.
    """

    samples: int
    batch_size: int
    training: bool
    rank: int = 0
    ranks: int = 1
    shuffle_seed: int = 0
    draw_seed: int = 0
    repeats: float = 1
    shared_draw_seed: bool = True
    shuffle: bool | None = None
    drop_last: bool | None = None
    skip_corrupt: bool = False

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, not {self.batch_size}.")
        if self.samples == 0:
            raise DatasetError("The data set has no samples.")
        if self.steps == 0:
            raise DatasetError(
                f"{self.samples} samples do not fill one batch of {self.batch_size} on each of "
                f"{self.ranks} rank(s). Lower the batch size."
            )

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.ranks

    @property
    def _drops_last(self) -> bool:
        return self.training if self.drop_last is None else self.drop_last

    @property
    def steps(self) -> int:
        if not self._drops_last:
            return -(-self.samples // self.global_batch)
        if self.repeats > 1 and self.samples >= 256:  # timm's RepeatAugSampler rounds so.
            return self.samples // 256 * 256 // self.global_batch
        return self.samples // self.global_batch

    def after(self, position: Position, steps: int = 1) -> Position:
        epochs, step = divmod(position.step + steps, self.steps)
        return Position(position.epoch + epochs, step)

    def knows(self, position: Position) -> bool:
        return True

    def slots(self, step: int) -> Integers:
        """This rank's places in the epoch's order, which all ranks share."""
        if self._drops_last:
            start = step * self.global_batch
            return np.arange(start + self.rank, start + self.global_batch, self.ranks)
        share = range(self.rank, self.samples, self.ranks)
        if len(share) < self.steps:  # Too few to give each step a sample: one is seen twice.
            return np.array([(self.rank + step * self.ranks) % self.samples], np.int64)

        def start_of(step: int) -> int:  # Leaves a sample for every later step.
            return min(step * self.batch_size, len(share) - (self.steps - step))

        return np.array(share[start_of(step) : start_of(step + 1)], np.int64)

    def indices(self, position: Position) -> Integers:
        slots = self.slots(position.step)
        if not (self.training if self.shuffle is None else self.shuffle):
            return slots
        order = _shuffled(self.samples, self.shuffle_seed, position.epoch)
        return order[(slots // self.repeats).astype(np.int64)]

    def keys(self, position: Position) -> Integers:
        """A number for each sample, which fixes all that the operators draw for it."""
        return self.slots(position.step) + first_key(self.draw_seed, position.epoch)


@lru_cache(maxsize=4)
def first_key(draw_seed: int, epoch: int) -> int:
    return int(np.random.default_rng([draw_seed, epoch, 1]).integers(1 << 62))


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> Integers:
    return np.random.default_rng([seed, epoch]).permutation(count)
