"""The deferred mode and PyTorch's: loops in which PyTorch's own loader runs the user's code."""

from __future__ import annotations

import atexit
import os
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

import torch
from torch.utils import data

from ..errors import CorruptImageError
from ..order.generators import mixed
from ..order.ranks import job_ranks
from ..order.schedule import Loop, Step
from ..record.recorder import Counts
from ..replay.packed import Packed
from .delivery import Delivery
from .fetching import Fetched, Fetcher, Indexed, Streamed
from .items import ItemReader
from .tally import Tally
from .throttle import ThrottledLoader
from .upcoming import with_following

_PASSED_ON = ("num_workers", "timeout", "multiprocessing_context", "prefetch_factor", "in_order")

_RUNNING: weakref.WeakSet[Any] = weakref.WeakSet()
_INHERITED: list[Any] = []


def _disown_workers() -> None:
    """A forked child that freed its parent's iterators would stop their workers."""
    _INHERITED.extend(_RUNNING)
    _RUNNING.clear()


os.register_at_fork(after_in_child=_disown_workers)


def has_own_collation(loader: data.DataLoader[Any]) -> bool:
    return loader.collate_fn not in (data.default_collate, data.default_convert)


class _Loop(Protocol):
    @property
    def is_foreseeable(self) -> bool: ...
    def seed_at(self, step: int) -> tuple[int, ...] | None: ...
    def __iter__(self) -> Iterator[Step]: ...


class _Steps:
    """The sampler of PyTorch's loader, which outlasts a loop if its workers do."""

    loop: _Loop

    def __init__(self, workers: int, in_order: bool) -> None:
        self._workers, self._in_order = workers, in_order

    def __iter__(self) -> Iterator[Step]:
        steps, known = iter(self.loop), self._in_order and self.loop.is_foreseeable
        return with_following(steps, self._workers) if known else steps


def _unchanged(fetched: Fetched) -> Fetched:
    return fetched


class Workers:
    """PyTorch's loader, with the settings of ours."""

    def __init__(
        self,
        ours: Any,
        reader: ItemReader,
        delivery: Delivery,
        defers: bool,
        seeded: bool,
        *,
        keeps_empty: bool = False,
    ) -> None:
        """With `keeps_empty`, as with several ranks, an emptied batch is still given."""
        dataset, on_gpu = ours.dataset, delivery.device.type == "cuda"
        self.key, self._generator = (delivery, defers, seeded), ours.generator
        self._delivery, self._keeps_empty = delivery, keeps_empty or job_ranks()[1] > 1
        self._steps = _Steps(ours.num_workers, getattr(ours, "in_order", True))
        fetcher = self._fetcher = Fetcher(
            *(dataset, reader, ours.collate_fn, ours.worker_init_fn),
            batched=ours.batch_sampler is not None,
            defers=defers,
            packs=defers or on_gpu,
        )
        options = {name: getattr(ours, name) for name in _PASSED_ON if hasattr(ours, name)}
        options |= {"batch_size": None, "collate_fn": _unchanged}
        if isinstance(dataset, data.IterDataPipe):
            dataset = dataset._datapipe
            options |= {"batch_size": ours.batch_size, "drop_last": ours.drop_last}
            options["collate_fn"] = fetcher.collate
        elif isinstance(dataset, data.IterableDataset):
            dataset = Streamed(fetcher, ours.batch_size, ours.drop_last, seeded)
        else:
            dataset, options["sampler"] = Indexed(fetcher, self._keeps_empty), self._steps
        self._loader = ThrottledLoader(
            dataset,
            pin_memory=ours.num_workers > 0 if on_gpu else ours.pin_memory,
            persistent_workers=ours.persistent_workers,
            worker_init_fn=fetcher.start_worker,
            **options,
        )
        self._loader.budget = delivery.budget if defers else None

    def start(self, loop: _Loop) -> Iterator[Fetched]:
        self._steps.loop, self._loader.generator = loop, self._generator
        if seed := loop.seed_at(0):
            self._loader.generator = torch.Generator().manual_seed(mixed([*seed, 0]))
            if isinstance(self._loader.dataset, Streamed) and self._loader.dataset.seed is not None:
                self._loader.dataset.seed.copy_(torch.tensor(seed, device="cpu"))
        fetched: Iterator[Fetched] = iter(self._loader)
        if self._loader.num_workers:
            _RUNNING.add(fetched)
        return fetched

    def deliver(self, fetched: Fetched, tally: Tally) -> tuple[Any, bool]:
        """The batch on its device, and whether it has lost all its samples."""
        tally.add(fetched.counts, fetched.corrupt)
        try:
            batch = self._delivery(fetched, self._loader.num_workers)
        except CorruptImageError:  # Only the decoder has found out, so Pillow fetches it again.
            if fetched.step is None:
                raise
            fetched = Indexed(self._fetcher.with_pillow(), self._keeps_empty)[fetched.step]
            tally.add(Counts(), fetched.corrupt)
            batch = self._delivery(fetched, 0)
        if isinstance(fetched.batch, Packed):
            tally.add_damaged(fetched.batch.damaged)
        return batch, fetched.is_empty


@atexit.register
def _stop_workers() -> None:
    """Or they would be killed while PyTorch's thread receives from them, which prints its error."""
    for iterator in list(_RUNNING):
        iterator._shutdown_workers()


class DeferredBatches:
    def __init__(self, workers: Workers, loop: Loop, tally: Tally) -> None:
        self._loop, self._workers, self._tally = loop, workers, tally
        self._fetched = workers.start(loop)
        self._first: list[Fetched] = []
        # An iterable data set can be resumed only by reading it.
        self._unwanted = loop.first if loop.sampling.batches is None else 0

    def starts_with_files(self) -> bool:
        try:
            self._first.append(self._next_fetched())
        except StopIteration:
            return False
        return self._first[0].holds_files

    def __next__(self) -> Any:
        while self._unwanted:
            self._unwanted -= 1
            next(self._fetched, None)
        while True:
            fetched = self._first.pop() if self._first else self._next_fetched()
            self._loop.advance()
            batch, is_empty = self._workers.deliver(fetched, self._tally)
            if self._loop.is_at_end:
                self._tally.end_loop()
            if batch is not None or not is_empty:  # Ranks must take equally many steps.
                return batch

    def _next_fetched(self) -> Fetched:
        try:
            return next(self._fetched)
        except StopIteration:
            self._loop.finish()
            self._tally.end_loop()
            raise
        except Exception:  # As in PyTorch, the caller may go on with the next batch.
            self._loop.advance()
            raise
