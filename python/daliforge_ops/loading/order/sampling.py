"""A DataLoader's samplers, and this rank's share of what they give."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import BatchSampler

from .generators import Generator, of_pytorch
from .sample_order import SampleOrder

_RANK_NAMES = ("rank", "_rank", "num_replicas", "process_index")
_WRAPPED_NAMES = ("batch_sampler", "sampler", "_sampler")
_DEEPEST = 8

Slotted = tuple[Any, int]  # A batch's indices, and its first place in the order of all ranks.


def samplers_in(batches: Any) -> list[Any]:
    """It, and each that it wraps. Lightning's wrapper keeps one in its `dataset`."""
    found = [batches]
    while len(found) < _DEEPEST:
        holders = found[-1], getattr(found[-1], "dataset", None)
        inner = (
            getattr(one, "__dict__", {}).get(name) for one in holders for name in _WRAPPED_NAMES
        )
        if (sampler := next((one for one in inner if one is not None), None)) is None:
            break
        found.append(sampler)
    return found


def has_rank(batches: Any) -> bool:
    return any(hasattr(one, name) for one in samplers_in(batches) for name in _RANK_NAMES)


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


@dataclass(frozen=True)
class Sampling:
    batches: Any  # Gives each batch's indices. It is None for an iterable data set.
    generator: torch.Generator | None
    rank: int = 0
    ranks: int = 1
    divides: bool = False

    @cached_property
    def samplers(self) -> list[Any]:
        return samplers_in(self.batches)

    @property
    def is_plain(self) -> bool:
        """Whether the batches are only a sampler's indices, cut to one size."""
        return type(self.batches) is BatchSampler

    @property
    def with_epoch(self) -> Any:
        return next((one for one in self.samplers if hasattr(one, "set_epoch")), None)

    @cached_property
    def skipped(self) -> int:
        """The steps that a sampler of Accelerate's leaves out."""
        return sum(getattr(one, "skip_batches", 0) for one in self.samplers)

    def generators(self) -> dict[str, Generator]:
        """Those of the loader and its samplers."""
        every = [self.generator, *(getattr(one, "generator", None) for one in self.samplers)]
        distinct = {id(one): one for one in every if isinstance(one, torch.Generator)}
        return {f"own{n}": of_pytorch(one) for n, one in enumerate(distinct.values())}

    @property
    def _whole(self) -> Any:
        """It has the length of all ranks' parts, even if the loader's own sampler gives one."""
        sampler = self.batches.sampler
        return sampler.data_source if getattr(sampler, "divided", False) else sampler

    def size(self) -> tuple[int, int]:
        """The samples and the batch size of all ranks together, as far as they are known."""
        if not self.is_plain:
            return -1 if (count := length_of(self.batches)) is None else count, 0
        count, copies = length_of(self._whole), 1 if self.divides else self.ranks
        return -1 if count is None else count * copies, self.batches.batch_size * self.ranks

    def steps(self) -> int:
        if not self.divides:
            return len(self.batches)
        if self.is_plain:
            return self.order(len(self._whole)).steps
        return -(-len(self.batches) // self.ranks)

    def order(self, count: int, **more: Any) -> SampleOrder:
        rank, ranks = (self.rank, self.ranks) if self.divides else (0, 1)
        size, drops = self.batches.batch_size, self.batches.drop_last
        return SampleOrder(count, size, False, rank, ranks, drop_last=drops, **more)

    def start(self) -> Iterator[Any]:
        source: Iterable[Any] = (
            self.batches.sampler if self.divides and self.is_plain else self.batches
        )
        return iter(source)

    def shares(self, started: Iterator[Any]) -> Iterator[Slotted]:
        if self.divides:
            return self._divided(started) if self.is_plain else self._dealt(started)
        return ((indices, self.slot_of(step)) for step, indices in enumerate(started))

    def slot_of(self, step: int) -> int:
        return step * (self.batches.batch_size if self.is_plain else 1) * self.ranks + self.rank

    def _divided(self, indices: Iterator[Any]) -> Iterator[Slotted]:
        """The last two steps depend on where the sampler ends, so it is read that far ahead."""
        width = self.batches.batch_size * self.ranks
        ahead = list(itertools.islice(indices, 2 * width))
        head = ahead[: self.ranks]  # A rank that would have an empty step repeats one of these.
        for step in itertools.count():
            start = step * width
            if len(ahead) < 2 * width:
                order = self.order(start + len(ahead))
                for last in range(step, order.steps):
                    slots = order.slots(last).tolist()
                    yield [ahead[i - start] if i >= start else head[i] for i in slots], slots[0]
                return
            yield ahead[self.rank : width : self.ranks], start + self.rank
            ahead = [*ahead[width:], *itertools.islice(indices, width)]

    def _dealt(self, batches: Iterator[Any]) -> Iterator[Slotted]:
        """The epoch's first batches fill up the last round."""
        head = dealt = list(itertools.islice(batches, self.ranks))
        for step in itertools.count():
            if not dealt:
                return
            yield [*dealt, *head * self.ranks][self.rank], self.slot_of(step)
            dealt = list(itertools.islice(batches, self.ranks))
