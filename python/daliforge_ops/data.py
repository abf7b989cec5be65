"""PyTorch's `DataLoader`, with the pixels computed on the GPU."""

from __future__ import annotations

import functools
import inspect
import logging
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.utils import data

from .loading.batches.accelerate import Timeout, arguments_of, follow_epoch
from .loading.batches.loops import Batches, Loops
from .loading.batches.options import DEFERRED, PYTORCH, TRANSLATED, Options
from .loading.batches.tally import Tally
from .loading.datasets.classes import ClassMap
from .loading.datasets.objects import ImageDataset, is_path, source_of
from .loading.errors import CorruptImageError, DatasetError, UnsupportedError
from .loading.order.own_sampler import InOrder, OwnSampler, Shuffled
from .loading.order.ranks import job_ranks, seed_or_pytorchs
from .loading.order.sampling import Sampling, has_rank
from .loading.order.schedule import Loop, Schedule
from .loading.order.state import load_state, state_of

__all__ = ["CorruptImageError", "DataLoader", "DatasetError", "UnsupportedError"]

_PYTORCHS = [*inspect.signature(data.DataLoader.__init__).parameters][1:]

_log = logging.getLogger("daliforge_ops")


class DataLoader(data.DataLoader[Any]):
    """Gives the batches that PyTorch's loader gives, with their tensors on `device`.

    It takes PyTorch's arguments, which mean what they mean there. `dataset` may also be the path
    of a folder, a tar file or TFRecord files, and its items may hold files.

    Beyond PyTorch's arguments:
        transform: Takes the place of the data set's own, or is applied to items that hold files.
        device: By default the GPU that is current when a loop starts, or else the CPU.
        seed: With the epoch, it fixes every batch, whatever `num_workers` is.
        shard: With several ranks, True gives each its part of an epoch, and False all that its
            sampler gives. It is not needed for an iterable data set or a sampler that has a rank.
        skip_corrupt: Leave corrupt files out of their batches, and count them.
        class_map: For a path or shards, the number of each class: a dictionary, or a text file with
            one class on each line. By default the training split numbers them.
        mode: "translated", "deferred" or "pytorch". By default, the first that fits each loop.
        backend, num_threads, prefetch_depth, hw_decoder_load, pipelines, decoder: For the
            translated mode, as for timm's loader.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        transform: Any = None,
        device: torch.device | str | None = None,
        seed: int | None = None,
        shard: bool | None = None,
        skip_corrupt: bool = False,
        class_map: ClassMap | None = None,
        mode: str | None = None,
        backend: str | None = None,
        num_threads: int | None = None,
        prefetch_depth: int | None = None,
        hw_decoder_load: float | None = None,
        pipelines: int | None = None,
        decoder: str | None = None,
    ) -> None:
        arguments = locals()
        given = {name: arguments[name] for name in _PYTORCHS if name in arguments}
        options = Options(*(arguments[name] for name in Options._fields))
        options.check()
        if is_path(dataset) or class_map:
            given["dataset"] = dataset = ImageDataset(**vars(source_of(dataset, "", class_map)))
        if isinstance(dataset, Mapping) and type(dataset).__name__.endswith("DatasetDict"):
            fix = f"Choose one of its splits: {', '.join(map(repr, dataset))}."
            raise UnsupportedError("dataset", type(dataset).__name__, fix)
        is_stream = isinstance(dataset, data.IterableDataset)
        if is_stream and shard:
            fix = "An iterable data set chooses its own part. Leave `shard` out."
            raise UnsupportedError("shard", shard, fix)
        schedule = Schedule(None if seed is None else seed_or_pytorchs(seed))
        if sampler is None and batch_sampler is None and not is_stream:
            own = Shuffled(dataset, generator=generator) if shuffle else InOrder(dataset)
            own.schedule, own.divided = schedule, bool(shard)
            given |= {"sampler": own, "shuffle": None}
        super().__init__(**given)
        self._given_options = options
        self._adapter: Callable[[], Any] = _no_adapter  # Gives Accelerate's, if that holds this.
        for name, value in options._asdict().items():  # Lightning makes a loader again from these.
            self.__dict__.setdefault(name, value)
        if isinstance(sampler, OwnSampler):  # Lightning has passed on another loader's.
            schedule, shuffle = sampler.schedule, sampler.shuffles
        self._loops = Loops(schedule, Tally(), bool(shuffle))
        self._prepare_for_accelerate()

    def __iter__(self) -> Batches:
        self._check_ranks()
        self._prepare_for_accelerate()
        options, sampling = self._options(), self._sampling()
        if options.device is None:  # Lightning chooses a rank's GPU after the loaders are made.
            theirs = getattr(self._adapter(), "__dict__", {}).get("device")
            options = options._replace(
                device=theirs or ("cuda" if torch.cuda.is_available() else "cpu")
            )
        return self._loops.iterate(
            self, options, sampling, functools.partial(self._begin, sampling)
        )

    def _get_iterator(self) -> Batches:
        return DataLoader.__iter__(self)

    def __len__(self) -> int:
        sampling = self._sampling()
        return sampling.steps() if sampling.divides else super().__len__()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_adapter": _no_adapter, "_iterator": None}

    def report(self) -> dict[str, Any]:
        """The last loop's `mode`, the `images` that were opened so far, how many of them were
        `deferred` to our operators, and a count for each of the `reasons` why Pillow was needed."""
        return self._loops.tally.report()

    @property
    def corrupt_files(self) -> list[str]:
        """The names of the samples that this rank now replaces or leaves out."""
        pipelines = self._loops.pipelines
        if self._loops.tally.mode == TRANSLATED and pipelines and pipelines.engine:
            return pipelines.engine.repairs.corrupt_names()
        return list(self._loops.tally.corrupt)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. One that is being resumed still goes on where it was."""
        self._loops.schedule.restarted_at = 0
        self._loops.schedule.set_epoch(epoch)
        if (sampler := self._sampling().with_epoch) is not None:
            sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch yielded."""
        sampling, loops = self._sampling(), self._loops
        adapter = loops.schedule.adapter and loops.schedule.adapter()
        if adapter is not None and self._adapter() is None:  # It fetches one batch ahead.
            return {name: one for name, one in adapter.state_dict().items() if name[0] != "_"}
        if loops.tally.mode is None and loops.translation(self, self._options(), sampling)[1]:
            loops.schedule.draw_seeds(self.generator)
        return state_of(loops.schedule, sampling)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next loop yields the batches that would have followed the saved state."""
        load_state(state, self._loops.schedule, self._sampling(), self._steps())

    def _options(self) -> Options:
        """A subclass may mean something else by an attribute such as `mode`."""
        if type(self) is not DataLoader:
            return self._given_options
        return Options(*(getattr(self, name) for name in Options._fields))

    def _sampling(self) -> Sampling:
        """The job may start after the loader is made, so its ranks are looked up at each use."""
        shard = self._options().shard
        rank, ranks = (0, 1) if shard is False else job_ranks()
        if isinstance(self.dataset, data.IterableDataset):
            return Sampling(None, self.generator, rank, ranks)
        batches = self.sampler if self.batch_sampler is None else self.batch_sampler
        divides = bool(shard) and ranks > 1 and not has_rank(batches)
        sampling = Sampling(batches, self.generator, rank, ranks, divides)
        own = sampling.samplers[-1]
        if sampling.is_plain or not (isinstance(own, OwnSampler) and own.divided):
            return sampling
        own.pads = True  # Whatever wraps it must get equally many indices on all ranks.
        return Sampling(batches, self.generator, rank, ranks)

    def _check_ranks(self) -> None:
        sampling, ranks, shard = self._sampling(), job_ranks()[1], self._options().shard
        if shard is False or self._adapter() is not None or sampling.batches is None:
            return
        launched = int(os.environ.get("WORLD_SIZE") or 1)
        if has_rank(sampling.batches):
            return
        if shard is None and ranks > 1:
            raise ValueError(
                f"This job has {ranks} ranks, and the loader's sampler has no `rank`. Pass "
                "shard=True to give each rank its part of an epoch, or shard=False if each is to "
                "get all that its data set and sampler give."
            )
        if shard and launched > ranks and self._loops.tally.is_news("no group"):
            _log.warning(
                "WORLD_SIZE is %d, but there is no process group yet, so this rank gets the whole "
                "data set. Call torch.distributed.init_process_group first, or pass shard=False.",
                launched,
            )

    def _begin(self, sampling: Sampling) -> Loop:
        schedule, own = self._loops.schedule, sampling.samplers[-1]
        agrees = sampling.divides or (
            isinstance(own, OwnSampler) and own.divided and sampling.ranks > 1
        )
        schedule.adapter = None
        if (adapter := self._adapter()) is not None:  # It divides our sampler's order.
            follow_epoch(adapter, schedule, sampling)
            agrees = (
                bool(schedule.seeds) and isinstance(own, Shuffled) and has_rank(sampling.batches)
            )
        return schedule.begin(sampling, self._steps(), agrees)

    def _steps(self) -> int | None:
        """A subclass's own length may be that of a part of an endless loop."""
        try:
            return DataLoader.__len__(self)
        except (TypeError, NotImplementedError):
            return None

    def _prepare_for_accelerate(self) -> None:
        timeout, loops = Timeout(self.timeout), self._loops
        timeout.adopt = functools.partial(
            _adopt, self._options(), loops.schedule, loops.tally, loops.shuffles
        )
        object.__setattr__(self, "timeout", timeout)  # Lightning repeats assignments on its copy.


def _no_adapter() -> None:
    return None


def _adopt(
    options: Options, schedule: Schedule, tally: Tally, shuffles: bool, theirs: Any, adapter: Any
) -> DataLoader:
    """Our loader, with the arguments of the one that Accelerate has made."""
    options = options._replace(mode=PYTORCH if options.mode == PYTORCH else DEFERRED)
    if adapter is not None or isinstance(theirs.dataset, data.IterableDataset):
        options = options._replace(shard=None)
    ours = DataLoader(**arguments_of(theirs, _PYTORCHS), **options._asdict())
    ours._loops = Loops(schedule, tally, shuffles)
    ours._prepare_for_accelerate()
    if adapter is not None:
        ours._adapter = weakref.ref(adapter)
        if isinstance(own := ours._sampling().samplers[-1], OwnSampler):
            own.divided, own.prepared = False, True
    return ours
