"""Drives one pipeline: asked for any position of the order, it gives that batch.

When that is not the next one, what is under way is thrown away and feeding goes on from there.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import weakref
from typing import Any

import numpy as np
import torch
from nvidia.dali.plugin.pytorch import feed_ndarray, to_torch_type
from nvidia.dali.tensors import TensorGPU, TensorListGPU

from ..errors import DatasetError
from ..order.sample_order import Order, Position
from ..recipe.stages import Recipe
from .feeder import Feeder, Job
from .graph import build_pipeline, inspects_scans
from .placement import Placement
from .repairs import Repairs
from .tuning import Tuning

Batch = tuple[torch.Tensor, torch.Tensor]

_DOUBTFUL, _DAMAGED = 1, 2  # The reader's verdicts on a file.


class Lane:
    def __init__(
        self,
        repairs: Repairs,
        order: Order,
        recipe: Recipe,
        placement: Placement,
        tuning: Tuning,
    ) -> None:
        self._order, self._recipe = order, recipe
        self._placement, self._tuning = placement, tuning
        self._repairs = repairs
        self._stream = None
        if placement.on_gpu:  # Copying out must not wait for the model's queued kernels.
            self._stream = torch.cuda.Stream(placement.device, priority=-1)
        self._pipeline: Any = None
        self._build()
        _LANES.add(self)

    def fetch(self, position: Position, order: Order, recipe: Recipe) -> Batch:
        if (order.batch_size, recipe) != (self._order.batch_size, self._recipe):
            self._recipe, self._pipeline = recipe, None
        if order != self._order:  # A sampler brings a new one for every epoch.
            self._order = order
            self._feeder.restart(position, order)
        try:
            return self._fetch(position)
        except BaseException:
            self._pipeline = None  # It may have stopped anywhere.
            raise

    def discard(self) -> None:
        """The batches that are under way will be made again."""
        self._feeder.discard()

    def disown(self) -> object:
        """Gives up what belongs to the parent process: the pipeline and the rewritten files."""
        parents = self._pipeline, self._repairs
        self._pipeline = None
        return parents

    def _build(self) -> None:
        inspect = inspects_scans(self._placement, self._tuning)
        self._feeder = Feeder(self._order, self._repairs, self._tuning.pipelines, inspect=inspect)
        self._pipeline = build_pipeline(
            self._feeder.feed, self._order.batch_size, self._recipe, self._placement, self._tuning
        )

    def _fetch(self, position: Position) -> Batch:
        rewritten = False
        if self._pipeline is not None and not self._feeder.is_next(position):
            self._feeder.restart(position)
        while True:
            if self._pipeline is None:
                gc.collect()  # A dropped pipeline refers to itself, and holds threads and memory.
                self._build()
                self._feeder.restart(position)
            if not self._feeder.jobs:
                self._pipeline.schedule_run()
            job = self._feeder.jobs.popleft()
            try:
                outputs = self._pipeline.share_outputs()
            except (RuntimeError, ValueError):
                # DALI does not say which file it failed on, nor promise to work afterwards.
                self._pipeline = None
                # DALI 1 may even report the failure of a later batch.
                suspects = [each.indices.tolist() for each in (job, *self._feeder.jobs)]
                if job.wanted and not any(map(self._repairs.find_corrupt, suspects)):
                    if rewritten:
                        raise  # The files are not the cause.
                    self._repairs.rewrite(itertools.chain(*suspects))
                    rewritten = True
                continue
            batch = self._accept(job, outputs)
            self._pipeline.release_outputs()
            self._pipeline.schedule_run()
            if batch is not None:
                return batch

    def _accept(self, job: Job, outputs: list[Any]) -> Batch | None:
        """The batch, unless it is unwanted or has to be made again."""
        verdicts = self._flags(outputs[0])
        undecoded = sum(map(self._flags, outputs[3:]), np.zeros_like(verdicts)) > 0
        doubtful = job.indices[(verdicts == _DOUBTFUL) | undecoded].tolist()
        # The data set may have changed since an earlier loop.
        if job.wanted or (self._order.training and job.order == self._order):
            self._repairs.rewrite(doubtful)
            self._repairs.report_damage(job.indices, (verdicts == _DAMAGED) | undecoded)
        if not job.wanted:
            return None
        if doubtful:
            self._feeder.restart(job.position)
            return None
        if not outputs[1].is_dense_tensor() and len(sizes := set(outputs[1].shape())) > 1:
            shown = " and ".join(f"{height}x{width}" for _, height, width in sorted(sizes)[:2])
            raise DatasetError(
                f"The images of a batch differ in size, such as {shown}. "
                "End the transform with a crop, or with a Resize to (height, width)."
            )
        return self._copy_out(job, *outputs[1:3])

    def _copy_out(self, job: Job, images: Any, soft_labels: Any) -> Batch:
        """Into new tensors, because DALI uses its buffers again and the caller may keep a batch."""
        with torch.cuda.stream(self._stream) if self._stream else contextlib.nullcontext():
            inputs = self._copy(images).to(self._recipe.dtype)
            if self._recipe.channels == 1:
                inputs = inputs.narrow(3 if self._recipe.channels_last else 1, 0, 1).contiguous()
            mixed = self._recipe.mix is not None
            targets = self._copy(soft_labels) if mixed else torch.tensor(job.labels)
            targets = targets.to(self._placement.device)
            if self._order.skip_corrupt and job.substituted.any():
                kept = torch.tensor(~job.substituted, device=self._placement.device)
                inputs, targets = inputs[kept], targets[kept]
        if self._stream:
            self._stream.synchronize()
        return inputs.permute(0, 3, 1, 2) if self._recipe.channels_last else inputs, targets

    def _flags(self, batch: Any) -> Any:
        """On the lane's stream, where reading them does not wait for the model."""
        if not isinstance(batch, TensorListGPU):
            return batch.as_array().ravel()
        with torch.cuda.stream(self._stream):
            return self._copy(batch).cpu().numpy()

    def _copy(self, batch: Any) -> torch.Tensor:
        source = batch.as_tensor()
        on_gpu = isinstance(source, TensorGPU)
        device = self._placement.device if on_gpu else "cpu"
        target = torch.empty(source.shape(), dtype=to_torch_type[source.dtype], device=device)
        feed_ndarray(source, target, cuda_stream=self._stream if on_gpu else None)
        return target


# A forked child, such as a DataLoader's worker, has the parent's pipelines but not their threads.
# Running one or freeing one would wait for those for ever, so the child keeps them, unused.
_LANES: weakref.WeakSet[Lane] = weakref.WeakSet()
_INHERITED: list[object] = []
os.register_at_fork(after_in_child=lambda: _INHERITED.extend(lane.disown() for lane in _LANES))
