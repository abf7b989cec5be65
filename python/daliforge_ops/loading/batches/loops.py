"""Starts a DataLoader's loops, each in the mode that its data set and transform then allow."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from ..datasets.objects import members_of, source_of
from ..datasets.samples import Source
from ..errors import UnsupportedError
from ..order.sampling import Sampling
from ..order.schedule import Loop, Schedule, Step, draw_seed
from ..pipeline.placement import Placement, place
from ..pipeline.tuning import OURS
from ..recipe.stages import Recipe
from ..recipe.torchvision import is_random
from .deferred import DeferredBatches, Workers, has_own_collation
from .delivery import Delivery
from .items import ItemReader
from .options import DEFERRED, NO_DALI, PYTORCH, TRANSLATED, Options, has_dali
from .tally import Tally
from .translated import Pipelines, TranslatedBatches, Window
from .translation import gives_files, recipe_for, transforms_of

_AUGMENTS = re.compile("Rand|Jitter|Augment")

_log = logging.getLogger("daliforge_ops")


class _Batches(Protocol):
    def __next__(self) -> Any: ...


class Batches:
    """An iterator over a loader. It starts at its first batch, unless it is told to sooner."""

    def __init__(self, begin: Callable[[], _Batches], length: Callable[[], int]) -> None:
        self._begin: Callable[[], _Batches] | None = begin
        self._length = length

    def started(self) -> _Batches:
        if self._begin:  # It refers to the loader, which may keep this iterator.
            self._batches, self._begin = self._begin(), None
        return self._batches

    def __iter__(self) -> Batches:
        return self

    def __next__(self) -> Any:
        return next(self.started())

    def __len__(self) -> int:
        return self._length()


class _Undecided:
    """Deferred batches, unless the first shows that the items hold files."""

    def __init__(self, deferred: DeferredBatches, translate: Callable[[], _Batches | None]) -> None:
        self._batches: Any = deferred
        self._translate: Callable[[], _Batches | None] | None = translate

    def __next__(self) -> Any:
        translate, self._translate = self._translate, None
        if translate and self._batches.starts_with_files():
            self._batches = translate() or self._batches
        return next(self._batches)


@dataclass
class Loops:
    """It keeps what is costly to make. A copy of a loader makes its own."""

    schedule: Schedule
    tally: Tally
    shuffles: bool
    holds_files: bool | None = None  # As a fetch has shown.
    pipelines: Pipelines | None = field(default=None, repr=False)
    _delivery: Delivery | None = field(default=None, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Loops, (self.schedule, self.tally, self.shuffles, self.holds_files)

    def translation(
        self, ours: Any, options: Options, sampling: Sampling
    ) -> tuple[Recipe | None, Source | None]:
        """Neither, if the loop is not translated. No source, if only a fetch would tell."""
        if options.mode not in (None, TRANSLATED):
            return None, None
        forced = options.mode == TRANSLATED
        try:
            _require_plain(ours, options, sampling)
            files = gives_files(ours.dataset)
            if files is None:
                files = options.transform is not None or self.holds_files
            if files is False and not forced and options.transform is None:
                return None, None
            recipe = recipe_for(ours.dataset, options.transform)
            # A translation has Pillow's rounding, which differs from torchvision's on a tensor.
            if recipe.on_tensors and not forced:
                return None, None
            known = forced or files is not None
            return recipe, source_of(ours.dataset, "", whole=True) if known else None
        except Exception as error:  # The other modes meet a data set's fault where PyTorch would.
            if forced:
                raise
            if self.tally.is_news("not translated"):
                _log.info("The DataLoader does not take the translated mode. %s", error)
            return None, None

    def iterate(
        self, ours: Any, options: Options, sampling: Sampling, begin: Callable[[], Loop]
    ) -> Batches:
        placement = place(options.device or "cpu", options.backend)
        recipe, source = self.translation(ours, options, sampling)
        if options.transform is not None and self.tally.is_news("replaced"):
            _warn_of_own_transforms(ours.dataset, options.transform)
        if source is not None:
            self.schedule.draw_seeds(ours.generator)

        def start() -> _Batches:
            loop = begin()
            if recipe and source is not None:
                return self._translated(ours, options, placement, recipe, source, loop, iter(loop))
            deferred = self._deferred(ours, options, placement.device, loop)
            if recipe is None:
                return deferred
            return _Undecided(deferred, lambda: self._switch(ours, options, placement, loop))

        batches = Batches(start, sampling.steps)
        is_pytorchs = self.schedule.seeds is None and not (options.shard or self.schedule.resuming)
        if is_pytorchs:  # That draws its seeds and starts its workers now.
            batches.started()
        return batches

    def _switch(
        self, ours: Any, options: Options, placement: Placement, loop: Loop
    ) -> _Batches | None:
        self.holds_files = True
        recipe, source = self.translation(ours, options, loop.sampling)
        if recipe is None or source is None:
            return None
        ours._iterator = None
        return self._translated(ours, options, placement, recipe, source, loop, loop.again())

    def _translated(
        self,
        ours: Any,
        options: Options,
        placement: Placement,
        recipe: Recipe,
        source: Source,
        loop: Loop,
        steps: Iterator[Step],
    ) -> _Batches:
        tuning = options.tuning(placement.gpu_decoding, ours.num_workers)
        training, skips = self.shuffles or is_random(recipe), options.skip_corrupt
        if not self.pipelines or self.pipelines.key != (placement, tuning, training, skips):
            self.pipelines = Pipelines(placement, tuning, training, skips)
            if _log.isEnabledFor(logging.INFO):
                classes = source.count_classes()
                samples = f"{len(source)} samples" + (f" of {classes} classes" if classes else "")
                _log.info(
                    "The DataLoader runs in the translated mode: %s, %s, %s",
                    samples,
                    recipe,
                    tuning,
                )
        seed = loop.seeds.draw if loop.seeds else draw_seed(ours.generator)
        window = Window(loop, steps, len(source), seed, training, skips)
        self.tally.start_loop(TRANSLATED, ours.num_workers, skips, placement.on_gpu)
        return TranslatedBatches(self.pipelines, source, recipe, loop, window, self.tally)

    def _deferred(
        self, ours: Any, options: Options, device: torch.device, loop: Loop
    ) -> DeferredBatches:
        on_gpu = device.type == "cuda"
        mode = options.mode or (DEFERRED if on_gpu else PYTORCH)
        if not self._delivery or self._delivery.device != device:
            self._delivery = Delivery(device)
        key = self._delivery, mode == DEFERRED, loop.seed_at(0) is not None
        workers = ours._iterator  # As in PyTorch, a script clears that to start its workers anew.
        if not workers or workers.key != key:
            augments = _AUGMENTS.search(repr(transforms_of(ours.dataset, options.transform)))
            reader = ItemReader(
                ours.dataset,
                options.transform,
                collates=has_own_collation(ours) or ours.batch_sampler is None,
                replaces=self.shuffles or bool(augments),
                skips=options.skip_corrupt,
            )
            workers = Workers(ours, reader, *key)
        ours._iterator = workers if ours.persistent_workers else None
        self.tally.start_loop(mode, ours.num_workers, options.skip_corrupt, on_gpu)
        return DeferredBatches(workers, loop, self.tally)


def _require_plain(ours: Any, options: Options, sampling: Sampling) -> None:
    fix = "Leave `mode` out, and the loader runs it as PyTorch does."
    on_gpu = place(options.device or "cpu", options.backend).gpu_decoding
    asked_for_ours = options.mode == TRANSLATED and options.tuning(on_gpu, 0).decoder == OURS
    if not (asked_for_ours or has_dali()):
        raise UnsupportedError("mode", TRANSLATED, f"{NO_DALI} Our decoder needs neither. {fix}")
    if has_own_collation(ours):
        raise UnsupportedError("collate_fn", ours.collate_fn, fix)
    if ours.worker_init_fn is not None:
        raise UnsupportedError("worker_init_fn", ours.worker_init_fn, fix)
    if sampling.batches is None:
        raise UnsupportedError("dataset", type(ours.dataset).__name__, fix)
    if not sampling.is_plain:
        raise UnsupportedError("batch_sampler", ours.batch_sampler, fix)


def _warn_of_own_transforms(dataset: Any, transform: Any) -> None:
    for member in members_of(dataset):
        own = getattr(member, "transform", None)
        if own is not None and transform not in (own, getattr(own, "transforms", None)):
            text = " ".join(repr(own).split())
            _log.warning("The loader's transform takes the place of the data set's own, %s.", text)
