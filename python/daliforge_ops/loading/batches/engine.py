"""Asked for any position of the order, gives that batch from one of the loader's pipelines."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any, NamedTuple

import torch

from ... import _work_queues
from .. import QUEUES_CAME_LATE
from ..datasets.samples import Source
from ..order.sample_order import Order, Position
from ..pipeline.lane import Batch, Lane
from ..pipeline.placement import Placement, prepare_thread
from ..pipeline.repairs import Repairs
from ..pipeline.tuning import DALIS, OURS, Tuning
from ..recipe.stages import Recipe
from .lookahead import Lookahead

_log = logging.getLogger("daliforge_ops")


class Request(NamedTuple):
    position: Position
    order: Order
    recipe: Recipe


class Engine:
    """Pipelines take the batches in turns: one prepares its files while another's are decoded."""

    def __init__(
        self,
        samples: Source,
        order: Order,
        recipe: Recipe,
        placement: Placement,
        tuning: Tuning,
    ) -> None:
        self._arguments = samples, order, recipe, placement, tuning
        repairs = self.repairs = Repairs(
            samples, skip_corrupt=order.training or order.skip_corrupt, leave_out=order.skip_corrupt
        )
        lanes = [Lane(repairs, order, recipe, placement, tuning) for _ in range(tuning.pipelines)]
        self._lanes, self._placement = lanes, placement
        prepare = partial(prepare_thread, placement.device) if placement.on_gpu else None
        # When DALI decodes, its threads would ruin a CUDA graph that the step captures.
        harmless = not placement.on_gpu or (tuning.decoder == OURS and placement.gpu_decoding)
        self._lookahead = Lookahead(partial(_fetch_in_turn, lanes), prepare, harmless)
        if placement.gpu_decoding and tuning.decoder == DALIS and QUEUES_CAME_LATE:
            _log.warning(
                "CUDA started before the loaders were imported, so decoding will wait for the "
                "model's kernels. Import them first, or export %s=%s.",
                *(_work_queues.VARIABLE, _work_queues.MOST),
            )

    def fetch(self, position: Position, order: Order, recipe: Recipe) -> Batch:
        request = Request(position, order, recipe)
        following = request._replace(position=order.after(position))
        batch = self._lookahead.take(request, following)
        if self._placement.on_gpu:  # The tensors were allocated on a lane's stream.
            for tensor in batch:
                tensor.record_stream(torch.cuda.current_stream(self._placement.device))
        return batch

    def retry_corrupt_files(self, samples: Source | None = None) -> None:
        """If any has changed or come back, the batches that were made without it are given up."""
        with self._lookahead.paused() as discard_ready:
            if self.repairs.forget_changed(samples):
                discard_ready()
                for lane in self._lanes:
                    lane.discard()

    def rest(self) -> None:
        """Between loops a script may move its files, which must not be judged missing then."""
        self._lookahead.rest()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets pipelines of its own. The position is the loader's, so none is lost."""
        return Engine, self._arguments


def _fetch_in_turn(lanes: list[Lane], request: Request) -> Batch:
    turn = request.position.epoch * request.order.steps + request.position.step
    with torch.inference_mode(False):  # That is a thread's own, and would differ among batches.
        return lanes[turn % len(lanes)].fetch(*request)
