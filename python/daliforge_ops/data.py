"""A `DataLoader` for PyTorch's data sets and torchvision's transforms, on DALI."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from ._runtime.kit.arguments import as_int
from .loading.batches.loader import Loader
from .loading.datasets.classes import ClassMap
from .loading.datasets.objects import checked_indices, members_of, modes_of, source_of
from .loading.errors import CorruptImageError, DatasetError, UnsupportedError
from .loading.order.ranks import job_ranks, seed_or_pytorchs
from .loading.order.sample_order import Position, SampleOrder
from .loading.pipeline.lane import Batch
from .loading.pipeline.placement import place
from .loading.pipeline.tuning import choose_tuning
from .loading.recipe.stages import Recipe
from .loading.recipe.torchvision import is_random, recipe_of

__all__ = ["CorruptImageError", "DataLoader", "DatasetError", "UnsupportedError"]

# PyTorch's arguments for its worker processes, of which there are none.
_OF_NO_CONSEQUENCE = {"pin_memory", "pin_memory_device", "persistent_workers", "prefetch_factor"}
_OF_NO_CONSEQUENCE |= {"worker_init_fn", "multiprocessing_context", "timeout", "in_order"}

_log = logging.getLogger("daliforge_ops")


class DataLoader(Loader):
    """Yields `(images, labels)` on `device`, as PyTorch's DataLoader would with this transform.

    What cannot be done exactly as PyTorch and torchvision do it raises `UnsupportedError` here.

    Args:
        dataset: An `ImageFolder`; a list or any map-style data set of (path or encoded bytes,
            label); a `Subset` or `ConcatDataset`; a Hugging Face data set; or the path of a folder,
            a tar file or TFRecord files.
        batch_size: On each rank.
        transform: A torchvision `Compose`, v1 or v2. By default, the data set's own.
        shuffle, sampler, drop_last: As in PyTorch.
        device: By default the GPU that is current when the first loop starts, or else the CPU.
        seed: Fixes the order and the augmentation; the same on every rank. By default, PyTorch's.
        shard: In a distributed job, each rank gets its own part, unless the sampler has a `rank`
            and so has chosen one already. False gives every rank all that its sampler gives.
        skip_corrupt: Leave corrupt files out of their batches, and count them.
        class_map: For a path or shards, the number of each class: a dictionary, or a text file with
            one class on each line. By default the training split numbers them.
        backend, num_threads, prefetch_depth, hw_decoder_load, pipelines, decoder: As for timm's
            loader.
        num_workers: A lower limit on the threads. PyTorch's other arguments for its workers, such
            as `pin_memory`, are taken and have no effect.
    """

    batch_sampler = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        *,
        transform: Any = None,
        shuffle: bool | None = False,
        sampler: Iterable[int] | None = None,
        drop_last: bool = False,
        device: torch.device | str | None = None,
        seed: int | None = None,
        shard: bool = True,
        skip_corrupt: bool = False,
        class_map: ClassMap | None = None,
        backend: str | None = None,
        num_workers: int = 0,
        generator: torch.Generator | None = None,
        num_threads: int | None = None,
        prefetch_depth: int | None = None,
        hw_decoder_load: float | None = None,
        pipelines: int | None = None,
        decoder: str | None = None,
        **others: Any,
    ) -> None:
        _check_others(others)
        if shuffle and sampler is not None:
            raise ValueError("shuffle=True and a sampler both choose the order. Give one of them.")
        self.dataset, self.drop_last, self.num_workers = dataset, drop_last, num_workers
        self._sampler, self._shard = sampler, shard
        self._source = source_of(dataset, "", class_map)
        self._recipe = _recipe_for(dataset, transform)
        self._device, self._backend, self._started = device, backend, False
        self._settings: dict[str, Any] = {
            "workers": num_workers,
            "num_threads": num_threads,
            "prefetch_depth": prefetch_depth,
            "hw_decoder_load": hw_decoder_load,
            "pipelines": pipelines,
            "decoder": decoder,
        }
        choose_tuning(gpu_decoding=False, **self._settings)  # A wrong one is refused now.
        if seed is None and generator is not None:
            seed = generator.initial_seed()
        self._seed_given = seed is not None
        seed = seed_or_pytorchs(seed)
        self._order = SampleOrder(
            len(self._source),
            as_int("batch_size", batch_size),
            training=bool(shuffle) or is_random(self._recipe),
            shuffle_seed=seed,
            draw_seed=seed,
            shuffle=bool(shuffle),
            drop_last=drop_last and sampler is None,  # A sampler may be longer than its data set.
            skip_corrupt=skip_corrupt,
        )

    @property
    def sampler(self) -> Any:
        """The sampler that was given, or this rank's part of the loader's own order."""
        return _OwnOrder(self) if self._sampler is None else self._sampler

    def __len__(self) -> int:
        return self._follow_job().steps

    def __iter__(self) -> Iterator[Batch]:
        self._choose_epoch()
        self._follow_job(self._draw_order())
        if not self._started:
            self._start()
        yield from self._batches()

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        if set_epoch := getattr(self._sampler, "set_epoch", None):
            set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        self._follow_job()
        epoch = getattr(self._sampler, "epoch", None)
        return super().state_dict() | ({"sampler_epoch": epoch} if isinstance(epoch, int) else {})

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        super().load_state_dict(state)
        self._seed_given = self._order.shared_draw_seed
        if "sampler_epoch" in state and (set_epoch := getattr(self._sampler, "set_epoch", None)):
            set_epoch(state["sampler_epoch"])

    @property
    def corrupt_files(self) -> list[str]:
        return super().corrupt_files if self._started else []

    def _start(self) -> None:
        """Late, because Lightning chooses a rank's GPU after the script has made its loaders."""
        device = self._device
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        placement = place(device, self._backend)
        tuning = choose_tuning(gpu_decoding=placement.gpu_decoding, **self._settings)
        self._start_engine(self._source, placement, tuning)
        self._started = True
        launched = int(os.environ.get("WORLD_SIZE") or 1)
        if self._shard and launched > job_ranks()[1] and not self._sampler_shards():
            _log.warning(
                "WORLD_SIZE is %d, but there is no process group yet, so this rank gets the whole "
                "data set. Call torch.distributed.init_process_group first, or pass shard=False.",
                launched,
            )

    def _sampler_shards(self) -> bool:
        return hasattr(self._sampler, "rank") or hasattr(self._sampler, "num_replicas")

    def _draw_order(self) -> Any:
        """Samplers draw from PyTorch's generator. It is seeded so that all ranks draw the same
        order, of which each takes its part, and so that a resumed epoch draws it again."""
        if self._sampler is None:
            return None
        order = self._follow_job() if hasattr(self._sampler, "__len__") else self._with_ranks()
        seed = order.shuffle_seed if self._shard else order.draw_seed
        mixed = np.random.default_rng([seed, self._position.epoch]).integers(1 << 63)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(mixed))
            return checked_indices(self._sampler, len(self._source), "The sampler")

    def _with_ranks(self) -> SampleOrder:
        """The job may start after the loader is made, so its ranks are looked up at each use."""
        rank, ranks = job_ranks() if self._shard else (0, 1)
        order = self._order
        if (rank, ranks) == (order.rank, order.ranks):
            return order
        order = dataclasses.replace(order, rank=rank, ranks=ranks)
        if self._seed_given:
            return order
        return dataclasses.replace(order, shuffle_seed=0, shared_draw_seed=False)

    def _follow_job(self, sampled: Any = None) -> SampleOrder:
        order = self._with_ranks()
        if self._sampler is not None and (sampled is not None or order.sampled is None):
            # A sampler that has chosen this rank's part fills all ranks' places with it.
            copies = order.ranks if self._sampler_shards() else 1
            count = len(self.sampler if sampled is None else sampled) * copies
            indices = None if sampled is None else np.repeat(sampled, copies).tobytes()
            order = dataclasses.replace(
                order, samples=count, sampled=indices, drop_last=self.drop_last
            )
        self._order = order
        return order


class _OwnOrder:
    """What scripts and Lightning ask of `loader.sampler`."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader, self.set_epoch = loader, loader.set_epoch

    def __len__(self) -> int:
        order = self._loader._follow_job()
        return len(range(order.rank, order.samples, order.ranks))

    def __iter__(self) -> Iterator[int]:
        order = dataclasses.replace(self._loader._follow_job(), drop_last=False)
        for step in range(order.steps):
            yield from order.indices(Position(self._loader._position.epoch, step)).tolist()


def _check_others(others: Mapping[str, Any]) -> None:
    for name, value in others.items():
        if name == "collate_fn" and value not in (None, default_collate):
            fix = "Apply mixup, or whatever else it does, to the batches that the loader yields."
            raise UnsupportedError(name, value, fix)
        if name == "batch_sampler" and value is not None:
            raise UnsupportedError(name, value, "Give sampler, batch_size and drop_last.")
        if name not in (*_OF_NO_CONSEQUENCE, "collate_fn", "batch_sampler"):
            raise TypeError(f"DataLoader got an unexpected keyword argument {name!r}.")


def _recipe_for(dataset: Any, transform: Any) -> Recipe:
    first = []
    if "L" in modes_of(dataset):
        from torchvision.transforms import Grayscale

        first = [Grayscale()]
    own = [getattr(member, "transform", None) for member in members_of(dataset)]
    if transform is None:
        recipes = [recipe_of([*first, one]) for one in own]
        if any(recipe != recipes[0] for recipe in recipes):
            fix = "Its data sets have different transforms. Give the loader one for all of them."
            raise UnsupportedError("dataset", type(dataset).__name__, fix)
        return recipes[0]
    for one in own:
        if one is not None and transform not in (one, getattr(one, "transforms", None)):
            text = " ".join(repr(one).split())
            _log.warning("The loader's transform takes the place of the data set's own, %s.", text)
    return recipe_of([*first, transform])
