"""The translated mode: our operators do all the work, with no Python for a sample."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..datasets.objects import checked_indices
from ..datasets.samples import Integers, Source
from ..order.ranks import job_ranks
from ..order.sample_order import Position, first_key
from ..order.schedule import Loop, Step
from ..pipeline.placement import Placement
from ..pipeline.tuning import Tuning
from ..recipe.stages import Recipe
from ..record.recorder import Counts
from .engine import Engine
from .tally import Tally

_log = logging.getLogger("daliforge_ops")


class Window:
    """The next few steps of a loop. Only the loop's thread reads the sampler.

    A pipeline cannot be told that an epoch ends, so past the end it gets batches of one sample.
    """

    steps = 1 << 40

    def __init__(
        self,
        loop: Loop,
        steps: Iterator[Step],
        samples: int,
        seed: int,
        training: bool,
        skips: bool,
    ) -> None:
        self.batch_size: int = loop.sampling.batches.batch_size
        self.training, self.skip_corrupt = training, skips
        self._source, self._samples, self._ranks = steps, samples, loop.sampling.ranks
        self._first_key = first_key(seed, loop.epoch)
        self._held: dict[int, tuple[Integers, int]] = {}
        self._filler, self._read = (np.zeros(1, np.int64), 0), loop.first
        self.end: int | None = None

    def move_to(self, number: int, ahead: int) -> None:
        self._held.pop(number - 1, None)
        wanted = 0 if self.end is not None else max(number + ahead - self._read, 0)
        for step in itertools.islice(self._source, wanted):
            indices = checked_indices(step.indices, self._samples, "The sampler")
            self._held[self._read], self._filler = (indices, step.slot), (indices[:1], 0)
            self._read, wanted = self._read + 1, wanted - 1
        if wanted:
            self.end = self._read

    def after(self, position: Position, steps: int = 1) -> Position:
        return Position(position.epoch, position.step + steps)

    def knows(self, position: Position) -> bool:
        return position.step in self._held

    def indices(self, position: Position) -> Integers:
        return self._at(position.step)[0]

    def keys(self, position: Position) -> Integers:
        indices, slot = self._at(position.step)
        return self._first_key + slot + self._ranks * np.arange(len(indices))

    def _at(self, step: int) -> tuple[Integers, int]:
        return self._filler if self.end is not None and step >= self.end else self._held[step]


class Pipelines:
    """An engine, kept from loop to loop for as long as its settings stay the same."""

    def __init__(self, placement: Placement, tuning: Tuning, training: bool, skips: bool) -> None:
        self.key = placement, tuning, training, skips
        self._ahead = tuning.pipelines * (2 * tuning.prefetch_depth + 2) + 2
        self.engine: Engine | None = None
        self._source: Source | None = None

    def ahead(self, batch_size: int) -> int:
        return self._ahead + (self.engine.batches_for_storage(batch_size) if self.engine else 0)

    def for_loop(self, source: Source, window: Window, recipe: Recipe) -> Engine:
        if self.engine is None:
            self.engine = Engine(source, window, recipe, *self.key[:2])
        elif source is not self._source:
            self.engine.retry_corrupt_files(source)
        self._source = source
        return self.engine

    def end_loop(self) -> None:
        self._source = None
        if self.engine:
            self.engine.rest()


class TranslatedBatches:
    def __init__(
        self,
        pipelines: Pipelines,
        source: Source,
        recipe: Recipe,
        loop: Loop,
        window: Window,
        tally: Tally,
    ) -> None:
        self._pipelines, self._source, self._recipe = pipelines, source, recipe
        self._loop, self._window, self._tally = loop, window, tally
        self._number = loop.first
        pipelines.end_loop()
        if recipe.on_tensors and tally.is_news("on tensors"):
            _log.warning(
                "The transform has %s after the conversion to a tensor. The loader gives the "
                "pixels that torchvision gives for a Pillow image, which differ slightly. "
                "Convert to a tensor later to make the two equal.",
                recipe.on_tensors,
            )

    def __next__(self) -> list[Any]:
        window = self._window
        while True:
            window.move_to(self._number, self._pipelines.ahead(window.batch_size))
            if self._number == window.end:
                self._loop.finish()
                self._pipelines.end_loop()
                raise StopIteration
            engine = self._pipelines.for_loop(self._source, window, self._recipe)
            position, self._number = Position(self._loop.epoch, self._number), self._number + 1
            try:
                images, labels = engine.fetch(position, window, self._recipe)
            except Exception:
                self._loop.advance()
                raise
            self._loop.advance()
            self._tally.add(Counts(len(images), len(images)), {})
            if self._number == window.end:  # Not every caller comes back.
                self._tally.corrupt = engine.repairs.corrupt_names()
                self._tally.end_loop()
            if len(images) or job_ranks()[1] > 1:  # Ranks must take equally many steps.
                return [images, labels]
