"""Our loader, whole and stage by stage."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .._native_extras import extras
from ..loading.batches.loader import Loader
from ..loading.datasets.items import Items
from ..loading.order.sample_order import SampleOrder
from ..loading.pipeline import array_lane
from ..loading.pipeline.feeder import Feeder
from ..loading.pipeline.outputs import Batch
from ..loading.pipeline.repairs import Repairs
from ..loading.pipeline.tuning import OURS, Tuning
from ..loading.recipe.stages import Recipe
from ..timm import TimmLoader, create_loader
from .workload import Workload, epochs_of, runs_of


def _fresh_seed() -> int:
    """Each timing takes other files, so that a large data set is not timed from the page cache."""
    return random.SystemRandom().getrandbits(32)


def _loader(work: Workload, tuning: Tuning) -> TimmLoader:
    backend = "dali-gpu" if work.placement.gpu_decoding else "dali-cpu"
    arguments = {**work.timm_arguments(), **vars(tuning)}
    return create_loader(work.samples, **arguments, backend=backend, seed=_fresh_seed())


def batches(work: Workload, tuning: Tuning) -> Iterator[Batch]:
    return epochs_of(_loader(work, tuning))


def _order(work: Workload, samples: int) -> SampleOrder:
    return SampleOrder(samples, work.batch_size, True, shuffle_seed=_fresh_seed())


def reading(work: Workload, tuning: Tuning) -> dict[str, float]:
    """Also the seconds that a file waits for the storage, and how many reads that keeps going."""
    reader = extras().Reader(tuning.num_threads, -1)
    repairs, order = Repairs(work.samples, skip_corrupt=True), _order(work, len(work.samples))
    feeder = Feeder(reader, repairs, order, tuning.prefetch_depth)
    rate = work.rate(feeder.take().doubtful for _ in itertools.count())
    return {"rate": rate, "latency": reader.latency(), "in_flight": reader.concurrency()}


def _cropped(work: Workload, tuning: Tuning) -> Iterator[Batch]:
    """Decodes and crops one batch's files, which are in memory, again and again."""
    files = []
    for index in random.sample(range(len(work.samples)), work.batch_size):
        with contextlib.suppress(OSError):
            files.append(work.samples.read(index))
    samples = Items(list(itertools.islice(itertools.cycle(files), 64 * work.batch_size)))
    crop = Recipe(_loader(work, tuning)._recipe.stages[:1], "crop", torch.uint8)
    return epochs_of(Loader(samples, _order(work, len(samples)), crop, work.placement, tuning))


def decoding(work: Workload, tuning: Tuning) -> dict[str, float]:
    return {"rate": work.rate(_cropped(work, tuning))}


def augmenting(work: Workload, tuning: Tuning) -> dict[str, float]:
    """Of one batch that is already cropped."""
    stages, (images, _) = _loader(work, tuning)._recipe.stages[1:], next(_cropped(work, tuning))

    def keys() -> Any:
        return np.random.default_rng().integers(1 << 62, size=work.batch_size)

    if tuning.decoder == OURS:
        runs = (array_lane.run_stages(stages, images, keys()) for _ in itertools.count())
        return {"rate": work.rate(runs)}
    from nvidia.dali import fn

    from ..loading.pipeline import graph

    device, images = ("gpu", images) if work.placement.on_gpu else ("cpu", images.numpy())
    with graph.new_pipeline(work.batch_size, work.placement, tuning) as pipeline:
        source = fn.external_source(lambda: images, device=device, no_copy=True, layout="HWC")
        pipeline.set_outputs(graph.run_stages(stages, source, fn.external_source(keys))[0])
    return {"rate": work.rate(runs_of(pipeline))}
