"""Drives the pipeline: asked for any position of the plan, it gives that batch.

The pipeline is fed the plan without end, so it works ahead across epochs too. When another
position is wanted, what is under way is thrown away and feeding goes on from there.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import weakref
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from nvidia.dali.plugin.pytorch import feed_ndarray, to_torch_type
from nvidia.dali.tensors import TensorGPU, TensorListGPU

from .errors import DatasetError
from .graph import build_pipeline, inspects_scans
from .lookahead import Lookahead
from .plan import Plan, Position
from .recipe import Placement, Recipe
from .repairs import Repairs
from .samples import Integers, Labels, Source, are_classes
from .tuning import Tuning

Batch = tuple[torch.Tensor, torch.Tensor]

_DOUBTFUL, _DAMAGED = 1, 2  # The reader's verdicts on a file.


class Request(NamedTuple):
    position: Position
    plan: Plan
    recipe: Recipe


@dataclass
class Job:
    position: Position
    indices: Integers
    labels: Labels
    substituted: NDArray[np.bool_]
    wanted: bool = True


class Feeder:
    """The pipeline's source. It remembers what it has fed until that comes out again."""

    def __init__(
        self, plan: Plan, repairs: Repairs, stride: int = 1, *, inspect: bool = False
    ) -> None:
        self._plan, self._repairs, self._stride, self._inspect = plan, repairs, stride, inspect
        self._position = Position(0, 0)
        self.jobs: deque[Job] = deque()

    def feed(self) -> tuple[Any, ...]:
        position, self._position = self._position, self._plan.after(self._position, self._stride)
        planned = self._plan.indices(position)
        indices = self._repairs.substitute(planned)
        paths, ranges, labels = self._repairs.locate(indices)
        self.jobs.append(Job(position, indices, labels, indices != planned))
        classes = labels if are_classes(labels) else np.zeros(len(labels))  # For mixing.
        inputs = paths, ranges, self._plan.keys(position), classes.astype(np.int64)
        return (*inputs, self._repairs.uninspected(indices)) if self._inspect else inputs

    def is_next(self, position: Position) -> bool:
        return any(job.wanted and job.position == position for job in list(self.jobs)[:1])

    def restart(self, position: Position, plan: Plan | None = None) -> None:
        self._position, self._plan = position, plan or self._plan
        for job in self.jobs:
            job.wanted = False


class Engine:
    """Pipelines take the batches in turns: one prepares its files while another's are decoded."""

    def __init__(
        self, samples: Source, plan: Plan, recipe: Recipe, placement: Placement, tuning: Tuning
    ) -> None:
        self._arguments = samples, plan, recipe, placement, tuning
        repairs = self.repairs = Repairs(
            samples, skip_corrupt=plan.training or plan.skip_corrupt, leave_out=plan.skip_corrupt
        )
        lanes = [_Lane(repairs, plan, recipe, placement, tuning) for _ in range(tuning.pipelines)]
        self._placement = placement
        # A new thread starts on GPU 0, where every rank would otherwise open a context.
        prepare = partial(torch.cuda.set_device, placement.device) if placement.on_gpu else None
        self._lookahead = Lookahead(partial(_fetch_in_turn, lanes), prepare)

    def fetch(self, position: Position, plan: Plan, recipe: Recipe) -> Batch:
        request = Request(position, plan, recipe)
        following = request._replace(position=plan.after(position))
        batch = self._lookahead.take(request, following)
        if self._placement.on_gpu:  # The tensors were allocated on a lane's stream.
            for tensor in batch:
                tensor.record_stream(torch.cuda.current_stream(self._placement.device))
        return batch

    def rest(self) -> None:
        """Between loops a script may move its files, which must not be judged missing then."""
        self._lookahead.rest()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets pipelines of its own. The position is the loader's, so none is lost."""
        return Engine, self._arguments


def _fetch_in_turn(lanes: list[_Lane], request: Request) -> Batch:
    turn = request.position.epoch * request.plan.steps + request.position.step
    with torch.inference_mode(False):  # That is a thread's own, and would differ among batches.
        return lanes[turn % len(lanes)].fetch(*request)


class _Lane:
    """One pipeline."""

    def __init__(
        self, repairs: Repairs, plan: Plan, recipe: Recipe, placement: Placement, tuning: Tuning
    ) -> None:
        self._plan, self._recipe = plan, recipe
        self._placement, self._tuning = placement, tuning
        self._repairs = repairs
        self._stream = None
        if placement.on_gpu:  # Copying out must not wait for the model's queued kernels.
            self._stream = torch.cuda.Stream(placement.device, priority=-1)
        self._pipeline: Any = None
        self._build()
        _LANES.add(self)

    def fetch(self, position: Position, plan: Plan, recipe: Recipe) -> Batch:
        if (plan.batch_size, recipe) != (self._plan.batch_size, self._recipe):
            self._recipe, self._pipeline = recipe, None
        if plan != self._plan:  # A sampler brings a new one for every epoch.
            self._plan = plan
            self._feeder.restart(position, plan)
        try:
            return self._fetch(position)
        except BaseException:
            self._pipeline = None  # It may have stopped anywhere.
            raise

    def disown(self) -> object:
        """Gives up what belongs to the parent process: the pipeline and the rewritten files."""
        parents = self._pipeline, self._repairs
        self._pipeline = None
        return parents

    def _build(self) -> None:
        inspect = inspects_scans(self._placement, self._tuning)
        self._feeder = Feeder(self._plan, self._repairs, self._tuning.pipelines, inspect=inspect)
        self._pipeline = build_pipeline(
            self._feeder.feed, self._plan.batch_size, self._recipe, self._placement, self._tuning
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
        if job.wanted or self._plan.training:
            self._repairs.rewrite(doubtful)
            self._repairs.report_damage(job.indices, (verdicts == _DAMAGED) | undecoded)
        if not job.wanted:
            return None
        if doubtful:
            self._feeder.restart(job.position)
            return None
        if self._recipe.stages and len(sizes := set(outputs[1].shape())) > 1:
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
            if self._plan.skip_corrupt and job.substituted.any():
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
_LANES: weakref.WeakSet[_Lane] = weakref.WeakSet()
_INHERITED: list[object] = []
os.register_at_fork(after_in_child=lambda: _INHERITED.extend(lane.disown() for lane in _LANES))
