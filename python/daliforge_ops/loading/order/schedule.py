"""Where a DataLoader is in its epochs, and the order of each loop over it.

An order is PyTorch's own, draw for draw, until the schedule has seeds. From then on it follows
from those and the epoch. It gets them from `seed`, from a state, or when the ranks or the
translated mode need them.
"""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler

from ..._runtime.kit.arguments import as_int
from .generators import Draws, states_from
from .own_sampler import OwnSampler
from .ranks import from_all_ranks, job_ranks
from .sample_order import Position
from .sampling import Sampling, Slotted

_END: Any = object()
_PLAIN_SAMPLERS = (SequentialSampler, RandomSampler, DistributedSampler)


class Seeds(NamedTuple):
    shuffle: int
    draw: int
    shared: bool = True  # Whether all ranks have this seed for the draws.
    given: bool = False  # Only then does it fix what the user's own code draws.


class Step(NamedTuple):
    indices: Any
    slot: int
    seed: tuple[int, ...] | None
    following: Sequence[int] = ()  # The first indices of the same worker's next steps, if known.


@dataclass(frozen=True)
class Progress:
    """What it takes to go on in the middle of an epoch."""

    generators: Mapping[str, str] = field(default_factory=dict)
    checksum: int | None = None  # Of the indices so far.
    sampler_epoch: int | None = None


class Schedule:
    def __init__(self, seed: int | None) -> None:
        self.seeds = None if seed is None else Seeds(seed, seed, given=True)
        self.position = Position(0, 0)  # Of the next batch.
        self.progress = Progress()
        self.resuming = False
        self.current: Loop | None = None  # The loop that moves the position.
        self.passes = 0  # That others have made over the loader's own sampler, in this epoch.
        self.restarted_at = 0  # The epoch at which a framework began to count from 0 again.
        self.told: int | None = None  # The last epoch by Accelerate's count.
        self.adapter: Callable[[], Any] | None = None  # Accelerate's, if it runs the current loop.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "current": None, "adapter": None}

    def draw_seeds(self, generator: torch.Generator | None) -> None:
        if self.seeds is None and not (self.resuming and self.position.step):
            seed = draw_seed(generator)
            self.seeds = Seeds(seed, seed, shared=job_ranks()[1] == 1)

    def set_epoch(self, epoch: int) -> None:
        epoch = as_int("epoch", epoch)
        if epoch < 0:
            raise ValueError(f"epoch must be 0 or more, not {epoch}.")
        self.passes = 0
        if self.current and self.current.is_fresh and self.seeds is None:
            self.current.epoch = epoch  # Lightning starts its first loop before it says so.
            self.position = self.position._replace(epoch=epoch)
        elif not (self.resuming and epoch == self.position.epoch):
            self.position, self.progress, self.current = Position(epoch, 0), Progress(), None

    def begin(self, sampling: Sampling, steps: int | None, agrees: bool) -> Loop:
        """With `agrees`, all ranks take rank 0's order."""
        sampler_epoch = getattr(sampling.with_epoch, "epoch", None)
        saved = self.progress.sampler_epoch if self.resuming else None
        if saved is not None and sampler_epoch is not None and sampler_epoch < saved:
            sampling.with_epoch.set_epoch(sampler_epoch := saved)  # A framework has restarted.
        moved_on = saved not in (None, sampler_epoch)
        if self.position.step and (moved_on or not self.resuming):  # A loop was left early.
            self.position, self.progress = Position(self.position.epoch + 1, 0), Progress()
        if agrees:
            self._agree(sampling)
        self.resuming, self.passes = False, 0
        self.current = Loop(self, sampling, steps)
        return self.current

    def _agree(self, sampling: Sampling) -> None:
        self.draw_seeds(sampling.generator)
        own = sampling.generators()
        texts = {name: one.text() for name, one in own.items()}
        every = from_all_ranks((self.seeds, self.position, texts))
        seeds, self.position, texts = every[0]
        if seeds and self.seeds:
            shared = all(one and one.draw == seeds.draw for one, _, _ in every)
            mine = self.seeds._replace(shuffle=seeds.shuffle, shared=shared)
            self.seeds = mine if self.seeds.given or self.resuming else seeds._replace(shared=True)
        for name in own.keys() & texts.keys():
            own[name].set(own[name].parsed(texts[name]))


def draw_seed(generator: torch.Generator | None) -> int:
    device = generator.device if generator else "cpu"
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


class Loop:
    """One loop's steps. They are read ahead, and `advance` says that one has been handed over."""

    def __init__(self, schedule: Schedule, sampling: Sampling, steps: int | None) -> None:
        self._schedule, self.sampling, self._length = schedule, sampling, steps
        self.seeds, self._saved = schedule.seeds, schedule.progress
        self.epoch, self.first = schedule.position
        self._next, self._checksums = self.first, deque[int | None]()
        self._draws: Draws | None = None
        self._steps: Iterator[Step] = iter(())
        self._issued: list[Step] | None = []  # Until the first is handed over.

    @property
    def is_fresh(self) -> bool:
        return self._next == self.first

    @property
    def is_endless(self) -> bool:
        return self._length is None

    @property
    def is_at_end(self) -> bool:
        return self._next == self._length

    @property
    def is_foreseeable(self) -> bool:
        """Whether the sampler may be read sooner than PyTorch would, with nothing changed."""
        sampler = self.sampling.batches.sampler if self.sampling.is_plain else None
        if self.seeds and isinstance(sampler, OwnSampler):
            return True
        known = isinstance(sampler, OwnSampler) or type(sampler) in _PLAIN_SAMPLERS
        return known and not self.sampling.generators()

    def __iter__(self) -> Iterator[Step]:
        """PyTorch calls this twice if it has workers, and uses only the second."""
        sampler = self.sampling.batches.sampler if self.sampling.is_plain else None
        if self.seeds and isinstance(sampler, OwnSampler):
            self._steps = self._issue(self._own_order(sampler, self.seeds.shuffle))
            return self._steps
        fixed = states_from([self.seeds.shuffle, self.epoch]) if self.seeds else {}
        if self.seeds and not self.seeds.given:  # A script may seed the others for its sampler.
            fixed = {"torch": fixed["torch"]}
        draws = self._draws = Draws(self.sampling.generators(), self._saved.generators, fixed)
        self._steps = self._issue(self._sampled(draws, draws(self.sampling.start)))
        return self._steps

    def again(self) -> Iterator[Step]:
        """From the first step, for a reader that takes the place of one that has gone."""
        return itertools.chain(list(self._issued or ()), self._steps)

    def seed_at(self, step: int) -> tuple[int, ...] | None:
        """For what the user's code draws, if a seed was given."""
        if not (self.seeds and self.seeds.given):
            return None
        batch = (step + self.sampling.skipped) * self.sampling.ranks + self.sampling.rank
        # A stream may shuffle alike on all ranks, and then take its part.
        if self.sampling.batches is None:
            batch = 0
        return self.seeds.draw, self.epoch, 2, batch

    def advance(self) -> None:
        self._next, self._issued = self._next + 1, None
        checksum = self._checksums.popleft() if self._checksums else None
        if self.is_at_end:
            self.finish()
        elif self._schedule.current is self:
            epoch = getattr(self.sampling.with_epoch, "epoch", None)
            moved = self._draws.moved if self._draws else {}
            self._schedule.position = Position(self.epoch, self._next)
            self._schedule.progress = Progress(
                moved, checksum, epoch if type(epoch) is int else None
            )

    def finish(self) -> None:
        if self._schedule.current is self:
            self._schedule.position = Position(self.epoch + 1, 0)
            self._schedule.progress, self._schedule.passes = Progress(), 0

    def _issue(self, shares: Iterator[tuple[Slotted, int | None]]) -> Iterator[Step]:
        for number, ((indices, slot), checksum) in enumerate(shares, self.first):
            step = Step(indices, slot, self.seed_at(number))
            self._checksums.append(checksum)
            if self._issued is not None:
                self._issued.append(step)
            yield step

    def _own_order(self, sampler: OwnSampler, seed: int) -> Iterator[tuple[Slotted, None]]:
        if self._length:
            order = self.sampling.order(sampler.count, shuffle=sampler.shuffles, shuffle_seed=seed)
            for step in range(self.first, order.steps):
                indices = order.indices(Position(self.epoch, step)).tolist()
                yield (indices, int(order.slots(step)[0])), None

    def _sampled(self, draws: Draws, started: Iterator[Any]) -> Iterator[tuple[Slotted, int]]:
        if self.sampling.divides:
            started = _same_on_all_ranks(started)
        shares, checksum = self.sampling.shares(started), 0
        pulls = iter(lambda: draws(lambda: next(shares, _END)), _END)
        following: list[Any] = []
        for number in itertools.count():
            if (share := following.pop() if following else next(pulls, _END)) is _END:
                return
            checksum = _checksum(share[0], checksum)
            if number + 1 == self.first and self._saved.checksum not in (None, checksum):
                raise ValueError(
                    "The sampler does not give the order that the state was saved in, so resuming "
                    "would repeat some samples and lose others. Have the sampler draw from "
                    "PyTorch's generator, or start afresh with "
                    f"set_epoch({self.epoch + 1})."
                )
            if number + 1 == self._length and self.sampling.generators():
                following.append(next(pulls, _END))  # A sampler may draw once more as it ends.
            if number >= self.first:
                yield share, checksum


def _checksum(indices: Any, before: int = 0) -> int:
    """An index of another type than a number may have no lasting form, and is passed over."""
    flat = indices if isinstance(indices, (list, tuple)) else [indices]
    if not all(isinstance(one, (int, np.integer, torch.Tensor)) for one in flat[:1]):
        return before
    try:
        return zlib.crc32(np.asarray(flat, np.int64).tobytes(), before)
    except (TypeError, ValueError, OverflowError):
        return before


def _same_on_all_ranks(started: Iterator[Any], compared: int = 64) -> Iterator[Any]:
    head = list(itertools.islice(started, compared))
    if len(set(from_all_ranks(tuple(map(_checksum, head))))) > 1:
        raise ValueError(
            "The ranks' samplers give different orders, so shard=True would lose samples. Pass "
            "shard=False if each has chosen its rank's part, or else seed them alike."
        )
    yield from itertools.chain(head, started)
