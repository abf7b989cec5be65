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

from .loading.batches.accelerate import Timeout
from .loading.batches.loops import DEFERRED, MODES, PYTORCH, TRANSLATED, Batches, Loops
from .loading.batches.tally import Tally
from .loading.datasets.classes import ClassMap
from .loading.datasets.objects import ImageDataset, is_path, source_of
from .loading.errors import CorruptImageError, DatasetError, UnsupportedError
from .loading.order.ranks import job_ranks, seed_or_pytorchs
from .loading.order.sampling import Sampling, has_rank, length_of
from .loading.order.schedule import InOrder, Loop, OwnSampler, Schedule, Shuffled
from .loading.order.state import load_state, state_of
from .loading.pipeline.tuning import VARIABLES, choose_tuning

__all__ = ["CorruptImageError", "DataLoader", "DatasetError", "UnsupportedError"]

_PYTORCHS = inspect.signature(data.DataLoader.__init__).parameters.keys()
_OWN = ("transform", "device", "skip_corrupt", "backend")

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
        mode: "translated", "deferred" or "pytorch". By default, each loop takes the fastest it can.
        backend, num_threads, prefetch_depth, hw_decoder_load, pipelines, decoder: For the
            translated mode, as for timm's loader.
    """

    _adapter: Callable[[], Any] | None = None  # Accelerate's, if this is what that holds.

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
        given = {name: value for name, value in locals().items() if name in _PYTORCHS - {"self"}}
        if mode not in (None, *MODES):
            raise ValueError(f"mode must be {', '.join(map(repr, MODES))} or None, not {mode!r}.")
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
        # Lightning makes a loader again from the attributes that have its arguments' names.
        self.transform, self.device, self.seed, self.shard = transform, device, seed, shard
        self.skip_corrupt, self.mode, self.backend = skip_corrupt, mode, backend
        self.num_threads, self.prefetch_depth, self.pipelines = (
            num_threads,
            prefetch_depth,
            pipelines,
        )
        self.hw_decoder_load, self.decoder = hw_decoder_load, decoder
        choose_tuning(gpu_decoding=False, **self._speed_settings())  # A wrong one is refused now.
        if isinstance(sampler, OwnSampler):  # Lightning has passed on another loader's.
            schedule, shuffle = sampler.schedule, sampler.shuffles
        self._loops = Loops(schedule, Tally(), bool(shuffle))
        self._prepare_for_accelerate()

    def __iter__(self) -> Batches:
        self._check_ranks()
        self._prepare_for_accelerate()
        sampling = self._sampling()
        return self._loops.iterate(self, sampling, functools.partial(self._begin, sampling))

    def __len__(self) -> int:
        sampling = self._sampling()
        return sampling.steps() if sampling.divides else super().__len__()

    def __getstate__(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if name != "_adapter"}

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
        self._loops.schedule.set_epoch(epoch)
        if (sampler := self._sampling().with_epoch) is not None:
            sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch yielded."""
        sampling, loops = self._sampling(), self._loops
        if loops.tally.mode is None and loops.translation(self, sampling)[1] is not None:
            loops.schedule.draw_seeds(self.generator)
        return state_of(loops.schedule, sampling)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next loop yields the batches that would have followed the saved state."""
        load_state(state, self._loops.schedule, self._sampling(), length_of(self))

    def _sampling(self) -> Sampling:
        """The job may start after the loader is made, so its ranks are looked up at each use."""
        rank, ranks = (0, 1) if self.shard is False else job_ranks()
        if isinstance(self.dataset, data.IterableDataset):
            return Sampling(None, self.generator, rank, ranks)
        batches = self.sampler if self.batch_sampler is None else self.batch_sampler
        divides = bool(self.shard) and ranks > 1 and not has_rank(batches)
        sampling = Sampling(batches, self.generator, rank, ranks, divides)
        if not sampling.is_plain and isinstance(own := sampling.samplers[-1], OwnSampler):
            own.divided = False  # Its batches are dealt out instead.
        return sampling

    def _check_ranks(self) -> None:
        sampling, ranks = self._sampling(), job_ranks()[1]
        if self.shard is False or self._adapter or sampling.batches is None:
            return
        launched = int(os.environ.get("WORLD_SIZE") or 1)
        if has_rank(sampling.batches):
            return
        if self.shard is None and ranks > 1:
            raise ValueError(
                f"This job has {ranks} ranks, and the loader's sampler has no `rank`. Pass "
                "shard=True to give each rank its part of an epoch, or shard=False if each is to "
                "get all that its data set and sampler give."
            )
        if self.shard and launched > ranks and self._loops.tally.is_news("no group"):
            _log.warning(
                "WORLD_SIZE is %d, but there is no process group yet, so this rank gets the whole "
                "data set. Call torch.distributed.init_process_group first, or pass shard=False.",
                launched,
            )

    def _begin(self, sampling: Sampling) -> Loop:
        schedule, adapter = self._loops.schedule, self._adapter and self._adapter()
        agrees = sampling.divides
        if adapter is not None:  # It divides our sampler's order, and counts the epochs.
            if not schedule.resuming:
                schedule.set_epoch(adapter.iteration)
            seeded = schedule.seeds is not None and isinstance(sampling.samplers[-1], Shuffled)
            agrees = seeded and has_rank(sampling.batches)
        steps = length_of(self) if sampling.batches is not None else None
        loop = schedule.begin(sampling, steps, agrees)
        loop.skipped = sum(getattr(one, "skip_batches", 0) for one in sampling.samplers)
        return loop

    def _device_now(self) -> torch.device | str:
        """Late, because Lightning chooses a rank's GPU after the script has made its loaders."""
        theirs = self._adapter and vars(self._adapter() or self).get("device")
        chosen = self.device if self.device is not None else theirs
        return chosen or ("cuda" if torch.cuda.is_available() else "cpu")

    def _speed_settings(self) -> dict[str, Any]:
        return {"workers": self.num_workers, **{name: getattr(self, name) for name in VARIABLES}}

    def _prepare_for_accelerate(self) -> None:
        timeout = Timeout(self.timeout)
        options = {name: getattr(self, name) for name in _OWN}
        options["mode"] = PYTORCH if self.mode == PYTORCH else DEFERRED
        loops = self._loops
        timeout.adopt = functools.partial(
            _adopt, options, loops.schedule, loops.tally, loops.shuffles
        )
        object.__setattr__(self, "timeout", timeout)  # Lightning repeats assignments on its copy.


def _adopt(
    options: Mapping[str, Any], schedule: Schedule, tally: Tally, shuffles: bool, adapter: Any
) -> DataLoader:
    """Our loader, with the arguments of the one that Accelerate has made."""
    theirs = adapter.base_dataloader
    given = {name: getattr(theirs, name) for name in _PYTORCHS if hasattr(theirs, name)}
    if isinstance(theirs.dataset, data.IterableDataset):
        del given["sampler"], given["batch_sampler"]
    elif theirs.batch_size is None and theirs.batch_sampler is not None:
        del given["sampler"], given["batch_size"]
    else:
        del given["batch_sampler"]
    ours = DataLoader(**given, **options)
    ours._loops, ours._adapter = Loops(schedule, tally, shuffles), weakref.ref(adapter)
    ours._prepare_for_accelerate()
    if isinstance(own := ours._sampling().samplers[-1], OwnSampler):
        own.divided = False
    return ours
