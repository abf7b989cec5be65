"""Asked for any position of the order, gives that batch from one of the loader's lanes."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ... import _work_queues
from ..._native_extras import Reader, extras
from .. import QUEUES_CAME_LATE
from ..datasets.samples import Samples, Source
from ..order.sample_order import Order, Position
from ..pipeline.array_lane import ArrayLane
from ..pipeline.feeder import batches_to_cover
from ..pipeline.outputs import Batch
from ..pipeline.placement import Placement, prepare_thread
from ..pipeline.repairs import Repairs
from ..pipeline.tuning import DALIS, OURS, Tuning
from ..recipe.stages import Recipe
from .lookahead import Lookahead

if TYPE_CHECKING:
    from ..pipeline.dali_lane import DaliLane

_log = logging.getLogger("daliforge_ops")


class Request(NamedTuple):
    position: Position
    order: Order
    recipe: Recipe


class _Lanes:
    """One reader, and what makes batches of its files. DALI's pipelines take them in turns."""

    def __init__(
        self, repairs: Repairs, order: Order, recipe: Recipe, placement: Placement, tuning: Tuning
    ) -> None:
        self._arguments = repairs, order, recipe, placement, tuning
        self._started: tuple[Reader, Sequence[ArrayLane | DaliLane]] | None = self._start()
        _ALL.add(self)

    def _start(self) -> tuple[Reader, Sequence[ArrayLane | DaliLane]]:
        *_, placement, tuning = self._arguments
        pins = tuning.decoder == OURS and placement.gpu_decoding
        reader = extras().Reader(tuning.num_threads, placement.device.index if pins else -1)
        if tuning.decoder == OURS:
            return reader, [ArrayLane(reader, *self._arguments)]
        from ..pipeline.dali_lane import DaliLane

        return reader, [DaliLane(reader, *self._arguments) for _ in range(tuning.pipelines)]

    def running(self) -> tuple[Reader, Sequence[ArrayLane | DaliLane]]:
        self._started = self._started or self._start()
        return self._started

    def fetch(self, request: Request) -> Batch:
        turn = request.position.epoch * request.order.steps + request.position.step
        _, lanes = self.running()
        with torch.inference_mode(False):  # That is a thread's own, and would differ among batches.
            return lanes[turn % len(lanes)].fetch(*request)

    def disown(self) -> object:
        """Gives up what belongs to the parent process: its threads and its rewritten files."""
        parents, self._started = self._started, None
        return parents, self._arguments


# A forked child, such as a DataLoader's worker, has the parent's lanes but not their threads.
# Running one or freeing one would wait for those for ever, so the child keeps them, unused.
_ALL: weakref.WeakSet[_Lanes] = weakref.WeakSet()
_INHERITED: list[object] = []
os.register_at_fork(after_in_child=lambda: _INHERITED.extend(one.disown() for one in _ALL))


class Engine:
    def __init__(
        self,
        samples: Source,
        order: Order,
        recipe: Recipe,
        placement: Placement,
        tuning: Tuning,
    ) -> None:
        self._arguments = samples, order, recipe, placement, tuning
        self.repairs = Repairs(
            samples, skip_corrupt=order.training or order.skip_corrupt, leave_out=order.skip_corrupt
        )
        self._lanes = _Lanes(self.repairs, order, recipe, placement, tuning)
        self._placement = placement
        prepare = partial(prepare_thread, placement.device) if placement.on_gpu else None
        # When DALI decodes, its threads would ruin a CUDA graph that the step captures.
        harmless = not placement.on_gpu or tuning.decoder == OURS
        self._lookahead = Lookahead(self._lanes.fetch, prepare, harmless)
        if placement.gpu_decoding and tuning.decoder == DALIS and QUEUES_CAME_LATE:
            _log.warning(
                "CUDA started before the loaders were imported, so decoding will wait for the "
                "model's kernels. Import them first, or export %s=%s.",
                *(_work_queues.VARIABLE, _work_queues.MOST),
            )

    def fetch(self, position: Position, order: Order, recipe: Recipe) -> Batch:
        request = Request(position, order, recipe)
        following = request._replace(position=order.after(position))
        for lane in self._lanes.running()[1]:
            lane.feeder.epoch_of_loop = position.epoch
        batch = self._lookahead.take(request, following)
        if self._placement.on_gpu:  # The tensors were allocated on a lane's stream.
            for tensor in batch:
                tensor.record_stream(torch.cuda.current_stream(self._placement.device))
        return batch

    def batches_for_storage(self, batch_size: int) -> int:
        """How much further ahead the order must be known, to cover the storage's latency."""
        return batches_to_cover(self._lanes.running()[0], batch_size)

    def retry_corrupt_files(self, samples: Source | None = None) -> None:
        """If any has changed or come back, the batches that were made without it are given up. So
        are those made ahead from a script's own data set, which it may have changed since."""
        with self._lookahead.paused() as discard_ready:
            if self.repairs.forget_changed(samples) or not isinstance(self._arguments[0], Samples):
                discard_ready()
                for lane in self._lanes.running()[1]:
                    lane.discard()

    def rest(self) -> None:
        """Between loops a script may move its files, which must not be judged missing then."""
        self._lookahead.rest()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets lanes of its own. The position is the loader's, so none is lost."""
        return Engine, self._arguments
