"""The data sets that PyTorch's own loader runs for ours. Each of their items is a whole batch."""

from __future__ import annotations

import contextlib
import copy
import itertools
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info
from torch.utils.data._utils.pin_memory import pin_memory

from ..._runtime.kit.declared import module
from ..datasets.reading import ReadAhead
from ..order.generators import seeded
from ..order.schedule import Step
from ..record.buffers import DeferredBuffers
from ..record.hooks import recording
from ..record.recorder import Counts, Recorder
from ..replay.packed import Packed, pack
from .items import ItemReader, Read
from .upcoming import listed_extents

Ticket = tuple[str, int, int]  # A fetcher, one of its workers, and a count of that one's batches.

ARRIVED: weakref.WeakValueDictionary[Ticket, Fetched] = weakref.WeakValueDictionary()


@dataclass(eq=False)
class Fetched:
    batch: Any  # A `Packed`, unless it stays as it is.
    ticket: Ticket
    counts: Counts
    corrupt: dict[str, str]
    holds_files: bool
    is_empty: bool
    size: int  # Of the files that it brings, in bytes.
    step: Step | None = None  # If the loader is to deal with its corrupt files.

    def pin_memory(self) -> Fetched:
        """PyTorch calls this on a thread of its own, as soon as a worker has sent the batch."""
        if not isinstance(self.batch, Packed):
            self.batch = pin_memory(self.batch)
            return self
        if self.ticket[1] >= 0:
            module().ignore_others_captures()
        self.batch.pin()
        ARRIVED[self.ticket] = self
        return self


class Fetcher:
    def __init__(
        self,
        dataset: Any,
        reader: ItemReader,
        collate_fn: Callable[[Any], Any],
        worker_init_fn: Callable[[int], None] | None,
        *,
        batched: bool,
        defers: bool,
        packs: bool,
    ) -> None:
        self.dataset, self.reader, self.batched = dataset, reader, batched
        self._collate_fn, self._worker_init_fn = collate_fn, worker_init_fn
        self._defers, self._packs = defers, packs
        self._token, self._count = uuid.uuid4().hex, 0

    def with_pillow(self) -> Fetcher:
        other = copy.copy(self)
        other._defers = False
        return other

    def start_worker(self, number: int) -> None:
        # The user's code asks there for the worker's copy of its data set.
        if isinstance((info := get_worker_info()) and info.dataset, (Indexed, Streamed)):
            object.__setattr__(info, "dataset", self.dataset)
        if self._worker_init_fn is not None:
            self._worker_init_fn(number)

    @contextlib.contextmanager
    def fetching(self, seed: tuple[int, ...] | None) -> Iterator[Recorder]:
        with seeded(seed), self.reader.with_transform(), recording(self._defers) as recorder:
            yield recorder

    def finish(self, read: Read, recorder: Recorder, stand_in: Any = None) -> Fetched:
        batch, is_empty = None, bool(read.corrupt) and not read.items
        if stand_in is not None or not is_empty:
            items = [stand_in] if is_empty else read.items
            pads = self._defers and self.reader.collates and recorder.counts.images
            with DeferredBuffers() if pads else contextlib.nullcontext():
                batch = self._collate_fn(items if self.batched else items[0])
        if self._packs:
            batch = pack(batch, recorder.counts)
        size = batch.replay.shipment.size if isinstance(batch, Packed) and batch.replay else 0
        info, self._count = get_worker_info(), self._count + 1
        ticket = self._token, info.id if info else -1, self._count
        return Fetched(
            batch, ticket, recorder.counts, read.corrupt, read.holds_files, is_empty, size
        )

    def collate(self, items: Any) -> Fetched:
        """For a DataPipe, which PyTorch has to see as it is. Its pixels are not deferred."""
        with self.fetching(None) as recorder:
            return self.finish(self.reader.take(items if self.batched else [items]), recorder)


class Indexed(Dataset[Fetched]):
    def __init__(self, fetcher: Fetcher, keeps_empty: bool) -> None:
        self._fetcher, self._keeps_empty = fetcher, keeps_empty
        self._ahead = ReadAhead()
        self._expected: Sequence[int] = ()

    def __getitem__(self, step: Step) -> Fetched:
        fetcher, expected, self._expected = self._fetcher, self._expected, step.following
        continues = bool(expected) and expected[0] == step.indices[0]
        with self._ahead.batch(continues), fetcher.fetching(step.seed) as recorder:
            if fetcher.batched:
                self._ahead.expect(lambda: listed_extents(fetcher.dataset, step))
                read = fetcher.reader.read(step.indices)
            else:
                read = fetcher.reader.read_one(step.indices)
            stand_in = None
            if self._keeps_empty and read.corrupt and not read.items and fetcher.batched:
                stand_in = fetcher.reader.stand_in(step.indices[0])
            fetched = fetcher.finish(read, recorder, stand_in)
        fetched.step = step if read.holds_files or fetcher.reader.finds_corrupt else None
        return fetched


class Streamed(IterableDataset[Fetched]):
    def __init__(self, fetcher: Fetcher, size: int | None, drop_last: bool, seeded: bool) -> None:
        self.fetcher, self.size, self.drop_last = fetcher, size, drop_last
        # The loop's seed, where workers that outlast a loop can read it.
        self.seed = (
            torch.zeros(4, dtype=torch.int64, device="cpu").share_memory_() if seeded else None
        )

    def __iter__(self) -> Iterator[Fetched]:
        return _Stream(self)


class _Stream:
    """Not a generator, which an exception in the user's code would end."""

    def __init__(self, owner: Streamed) -> None:
        self._owner, self._ended, self._numbers = owner, False, itertools.count()
        info = get_worker_info()
        self._seed = None if owner.seed is None else (*owner.seed.tolist(), info.id if info else 0)
        with owner.fetcher.fetching(self._next_seed()):
            self._items = iter(owner.fetcher.dataset)

    def _next_seed(self) -> tuple[int, ...] | None:
        return self._seed and (*self._seed, next(self._numbers))

    def __iter__(self) -> _Stream:
        return self

    def __next__(self) -> Fetched:
        if self._ended:
            raise StopIteration
        owner, size = self._owner, self._owner.size or 1
        with owner.fetcher.fetching(self._next_seed()) as recorder:
            items = []
            with contextlib.suppress(StopIteration):
                for _ in range(size):
                    items.append(next(self._items))
            self._ended = len(items) < size
            if items and not (self._ended and owner.drop_last):
                return owner.fetcher.finish(owner.fetcher.reader.take(items), recorder)
        raise StopIteration
