"""Drives one DALI pipeline: asked for any position of the order, it gives that batch.

When that is not the next one, what is under way is thrown away and feeding goes on from there.
"""

from __future__ import annotations

import gc
import itertools
from collections import deque
from functools import partial
from typing import Any

import torch
from nvidia.dali.plugin.pytorch import feed_ndarray, to_torch_type
from nvidia.dali.tensors import TensorGPU

from ..._native_extras import Reader
from ..order.sample_order import Order, Position
from ..recipe.stages import Recipe
from .feeder import Feeder, Job, Purpose
from .graph import build_pipeline, feed
from .outputs import Batch, finish, require_one_size
from .placement import Placement, on_stream
from .repairs import Repairs
from .tuning import Tuning


class DaliLane:
    _pipeline: Any

    def __init__(
        self,
        reader: Reader,
        repairs: Repairs,
        order: Order,
        recipe: Recipe,
        placement: Placement,
        tuning: Tuning,
    ) -> None:
        self._repairs, self._recipe = repairs, recipe
        self._placement, self._tuning = placement, tuning
        self.feeder = Feeder(reader, repairs, order, stride=tuning.pipelines)
        # DALI's CPU decoder warns of damaged files without their names, so the reader finds them.
        self.feeder.purpose = Purpose(inspects=not placement.gpu_decoding)
        self._stream = None
        if placement.on_gpu:  # Copying out must not wait for the model's queued kernels.
            self._stream = torch.cuda.Stream(placement.device, priority=-1)
        self._build()

    def fetch(self, position: Position, order: Order, recipe: Recipe) -> Batch:
        if (order.batch_size, recipe) != (self.feeder.order.batch_size, self._recipe):
            self._recipe, self._pipeline = recipe, None
        is_next = self._fed and self._fed[0].wanted and self._fed[0].position == position
        if order != self.feeder.order or not is_next:  # A sampler brings an order for each epoch.
            self.feeder.order = order
            self._restart(position)
        try:
            return self._fetch(position)
        except BaseException:
            self._pipeline = None  # It may have stopped anywhere.
            raise

    def discard(self) -> None:
        """The batches that are under way will be made again."""
        for job in self._fed:
            job.wanted = False

    def _restart(self, position: Position) -> None:
        self.discard()
        self.feeder.restart(position)

    def _build(self) -> None:
        self._fed: deque[Job] = deque()  # Until they come out again.
        source, size = partial(feed, self.feeder, self._fed), self.feeder.order.batch_size
        self._pipeline = build_pipeline(source, size, self._recipe, self._placement, self._tuning)

    def _fetch(self, position: Position) -> Batch:
        rewritten = False
        while True:
            if self._pipeline is None:
                gc.collect()  # A dropped pipeline refers to itself, and holds threads and memory.
                self._build()
                self._restart(position)
            if not self._fed:
                self._pipeline.schedule_run()
            job = self._fed.popleft()
            try:
                outputs = self._pipeline.share_outputs()
            except (RuntimeError, ValueError):
                # DALI does not say which file it failed on, nor promise to work afterwards.
                self._pipeline = None
                # DALI 1 may even report the failure of a later batch.
                suspects = [each.indices.tolist() for each in (job, *self._fed)]
                if job.wanted and not any(map(self._repairs.find_corrupt, suspects)):
                    if rewritten:
                        raise  # The files are not the cause.
                    self._repairs.rewrite(itertools.chain(*suspects))
                    rewritten = True
                continue
            batch = self._accept(job, *outputs)
            self._pipeline.release_outputs()
            self._pipeline.schedule_run()
            if batch is not None:
                return batch

    def _accept(self, job: Job, images: Any, soft_labels: Any) -> Batch | None:
        """The batch, unless it is unwanted or has to be made again."""
        order, doubtful = self.feeder.order, job.indices[job.doubtful].tolist()
        # The data set may have changed since an earlier loop.
        if job.wanted or (order.training and job.order == order):
            self._repairs.rewrite(doubtful)
            self._repairs.report_damage(job.indices, job.damaged)
        if not job.wanted:
            return None
        if doubtful:
            self._restart(job.position)
            return None
        if not images.is_dense_tensor():
            require_one_size(shape[1:] for shape in images.shape())
        with on_stream(self._stream):
            mixed = None if self._recipe.mix is None else self._copy(soft_labels)
            batch = finish(job, self._recipe, self._copy(images), mixed)
        if self._stream:
            self._stream.synchronize()
        return batch

    def _copy(self, batch: Any) -> torch.Tensor:
        """Into a new tensor, because DALI uses its buffers again and the caller may keep it."""
        source = batch.as_tensor()
        on_gpu = isinstance(source, TensorGPU)
        device = self._placement.device if on_gpu else "cpu"
        target = torch.empty(source.shape(), dtype=to_torch_type[source.dtype], device=device)
        feed_ndarray(source, target, cuda_stream=self._stream if on_gpu else None)
        return target
