"""Makes batches with our decoder and the operators' array functions, without a DALI pipeline.

Asked for any position of the order, it gives that batch. While it waits for the GPU, the batches
that follow are queued there too, each on a stream of its own.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._native_extras import Reader, extras
from ..._runtime import kit
from ..._runtime.kit.places import HOST, Made, Place, TorchPlace
from ..datasets.samples import Integers
from ..errors import DatasetError
from ..order.sample_order import Order, Position
from ..recipe.stages import Recipe, Stage, through_last_resize
from .feeder import Feeder, Job, Purpose
from .outputs import Batch, finish, require_one_size
from .placement import Placement, on_stream
from .repairs import Repairs
from .tuning import Tuning


class _Queued(NamedTuple):
    job: Job
    batch: Batch
    flags: torch.Tensor  # Of the files in which the GPU finds damage.
    stream: Any
    in_use: list[object]


class ArrayLane:
    def __init__(
        self,
        reader: Reader,
        repairs: Repairs,
        order: Order,
        recipe: Recipe,
        placement: Placement,
        tuning: Tuning,
    ) -> None:
        self._repairs, self._placement = repairs, placement
        self.feeder = Feeder(reader, repairs, order, tuning.prefetch_depth + tuning.pipelines)
        self._use(recipe)
        count = tuning.pipelines if placement.on_gpu else 0
        self._streams = [torch.cuda.Stream(placement.device, priority=-1) for _ in range(count)]
        self._turns = itertools.cycle(self._streams or [None])
        self._queued: deque[_Queued] = deque()
        weakref.finalize(self, _settle, self._streams, self._queued, os.getpid())

    def fetch(self, position: Position, order: Order, recipe: Recipe) -> Batch:
        feeder = self.feeder
        upcoming = self._queued[0].job.position if self._queued else feeder.next_position
        if (position, order, recipe) != (upcoming, feeder.order, self._recipe):
            self.discard()
            self._use(recipe)
            feeder.order = order
            feeder.restart(position)
        if not self._queued:
            self._queued.append(self._queue(feeder.take()))
        self._queue_ahead()
        while (damaged := self._await(self._queued[0])).any():
            self._queued[0] = self._queue(self._repaired(self._queued[0].job, damaged))
        return self._queued.popleft().batch

    def discard(self) -> None:
        """The batches that are under way will be made again."""
        _settle(self._streams, self._queued, os.getpid())
        self.feeder.restart(Position(0, 0))

    def _use(self, recipe: Recipe) -> None:
        """The reader draws a leading resize itself, so that only what that reads is decoded."""
        self._recipe, stages, purpose = recipe, recipe.stages, Purpose(decodes=True)
        if stages[0].operator == "resize":
            (_, arguments, seed), *_ = stages
            stages, purpose = stages[1:], Purpose(True, kit.constants("Resize", arguments), seed)
        self.feeder.purpose, cut = purpose, through_last_resize(stages)
        self._shrinking, self._finishing = stages[:cut], stages[cut:]

    def _queue_ahead(self) -> None:
        ahead = self.feeder.ahead
        with contextlib.suppress(DatasetError, ValueError):  # It comes again when it is due.
            while len(self._queued) < len(self._streams) and ahead and ahead[0].reading.is_ready():
                if not ahead[0].is_sound:  # A file is judged only when its batch is due.
                    return
                self._queued.append(self._queue(ahead[0]))
                self.feeder.take()

    def _repaired(self, job: Job, damaged: Any) -> Job:
        """The batch again, once Pillow has judged its files. An earlier batch may have had some."""
        indices = job.indices[job.doubtful | damaged]
        done = self._repairs.rewritten_among(indices) - job.rewritten
        self._repairs.rewrite(one for one in dict.fromkeys(indices.tolist()) if one not in done)
        self._repairs.report_damage(job.indices, damaged)
        return self.feeder.start(job.position)

    def _queue(self, job: Job) -> _Queued:
        while not job.is_sound:
            job = self._repaired(job, job.damaged)
        stream, in_use = next(self._turns), list[object]()
        where = self._placement.device if self._placement.gpu_decoding else torch.device("cpu")
        try:
            with on_stream(stream):
                flags = torch.zeros(len(job.indices), dtype=torch.uint8, device=where)
                images = self._stacked(job, flags, in_use).to(self._placement.device)
                images, soft_labels = run_stages(self._finishing, images, job.keys, job.classes)
                batch = finish(job, self._recipe, images, soft_labels)
        except BaseException:
            if stream:  # The uploads must end before the job's memory is used again.
                stream.synchronize()
            raise
        return _Queued(job, batch, flags, stream, in_use)

    def _stacked(self, job: Job, flags: torch.Tensor, in_use: list[object]) -> torch.Tensor:
        """The images after their last resize. Before it, they exist for one part at a time."""
        if not self._shrinking:
            if (job.sizes != job.sizes[0]).any():
                require_one_size(map(tuple, job.sizes.tolist()))
            return _decoded(job, slice(0, len(flags)), flags, in_use)
        images: list[torch.Tensor] = []
        for part in _parts(job):
            whole = _decoded(job, part, flags, in_use)
            images += run_stages(self._shrinking, whole, job.keys[part])[0]
            del whole  # The next part takes its memory.
        require_one_size(image.shape[:2] for image in images)
        return torch.stack(images)

    @staticmethod
    def _await(queued: _Queued) -> Any:
        with on_stream(queued.stream):
            damaged = queued.flags.cpu().numpy() > 0
        if queued.stream and not queued.flags.is_cuda:
            queued.stream.synchronize()
        return damaged


def _settle(streams: list[Any], queued: deque[_Queued], owner: int) -> None:
    if os.getpid() == owner:  # A forked child cannot use its parent's GPU.
        for stream in streams:
            stream.synchronize()
        queued.clear()


def _parts(job: Job) -> Iterator[slice]:
    """An operator's input, its output and its working memory together come to about one part."""
    numbers = np.cumsum(job.sizes.prod(axis=1) * 3) // (extras().PART_BYTES // 3)
    bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
    return itertools.starmap(slice, itertools.pairwise(bounds))


def _decoded(job: Job, part: slice, flags: torch.Tensor, in_use: list[object]) -> Any:
    """One tensor if the images have one size, and otherwise a list."""
    sizes, device = job.sizes[part], flags.get_device()
    counts = sizes.prod(axis=1) * 3
    pixels = torch.empty(int(counts.sum()), dtype=torch.uint8, device=flags.device)
    stream = 0 if device == HOST else torch.cuda.current_stream(device).cuda_stream
    # PyTorch would keep the memory of a huge image, which the runtime gives back at once.
    huge = job.working_bytes[part].max() > extras().PART_BYTES
    place = Place(device, stream) if huge else _Place(device, stream, True, False)
    addresses = pixels.data_ptr(), flags.data_ptr() + part.start
    in_use.append(job.reading.decode(place, part.start, part.stop, *addresses))
    if (sizes == sizes[0]).all():
        return pixels.view(len(sizes), *sizes[0].tolist(), 3)
    pieces = zip(pixels.split(counts.tolist()), sizes.tolist(), strict=True)
    return [piece.view(height, width, 3) for piece, (height, width) in pieces]


class _Place(TorchPlace):
    """Each batch needs another amount of memory. With few sizes, PyTorch's blocks fit again."""

    def empty(self, shape: Sequence[int], dtype: str) -> Made:
        step = 1 << max(shape[0].bit_length() - 2, 0)
        return super().empty((-(-shape[0] // step) * step,), dtype)


def run_stages(
    stages: Sequence[Stage], images: Any, keys: Integers, classes: Integers | None = None
) -> tuple[Any, torch.Tensor | None]:
    """The images, and their soft labels if they are mixed."""
    soft_labels = None
    for operator, arguments, seed in stages:
        labels = {"labels": classes} if operator == "mix" else {}
        values = {"images": images, **arguments, **labels}
        images = kit.on_arrays(operator.capitalize(), values, seed, keys.tolist())
        if labels:
            images, soft_labels = images
    return images, soft_labels
