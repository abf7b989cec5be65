"""Our loader, whole and stage by stage."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import nvidia.dali as dali

from ..loading.order.sample_order import SampleOrder
from ..loading.pipeline import graph
from ..loading.pipeline.feeder import Feeder
from ..loading.pipeline.lane import Batch
from ..loading.pipeline.repairs import Repairs
from ..loading.pipeline.tuning import Tuning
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


def _feeder(work: Workload) -> Feeder:
    order = SampleOrder(len(work.samples), work.batch_size, True, shuffle_seed=_fresh_seed())
    return Feeder(order, Repairs(work.samples, skip_corrupt=True))


def reading(work: Workload, tuning: Tuning) -> Iterator[object]:
    pipeline = graph.new_pipeline(work.batch_size, work.placement, tuning)
    with pipeline:
        pipeline.set_outputs(*graph.read(_feeder(work).feed))
    return runs_of(pipeline)


def _held_in_memory(work: Workload, tuning: Tuning, *, decoded: bool) -> tuple[Any, Any]:
    """One batch, and the pipeline that owns its memory."""
    pipeline = graph.new_pipeline(work.batch_size, work.placement, tuning)
    with pipeline:
        encoded, *others = graph.read(_feeder(work).feed)
        images = graph.decode(encoded, work.placement, tuning)[0] if decoded else encoded
        pipeline.set_outputs(images, *others)
    return next(runs_of(pipeline))[0], pipeline


def decoding(work: Workload, tuning: Tuning) -> Iterator[object]:
    """Of one batch of files that are already in memory."""
    encoded, _owner = _held_in_memory(work, tuning, decoded=False)
    pipeline = graph.new_pipeline(work.batch_size, work.placement, tuning)
    with pipeline:
        source = dali.fn.external_source(lambda: encoded, no_copy=True)
        pipeline.set_outputs(*graph.decode(source, work.placement, tuning))
    yield from runs_of(pipeline)


def augmenting(work: Workload, tuning: Tuning) -> Iterator[object]:
    """Of one batch that is already decoded: from the crop to the normalised tensor."""
    recipe = _loader(work, tuning)._recipe
    decoded, _owner = _held_in_memory(work, tuning, decoded=True)
    device = "gpu" if work.placement.gpu_decoding else "cpu"
    random_keys = np.random.default_rng().integers
    pipeline = graph.new_pipeline(work.batch_size, work.placement, tuning)
    with pipeline:
        source = dali.fn.external_source(lambda: decoded, device=device, no_copy=True, layout="HWC")
        keys = dali.fn.external_source(lambda: random_keys(1 << 62, size=work.batch_size))
        images, _ = graph.run_stages(recipe.stages, source, keys, upload=work.placement.uploads)
        pipeline.set_outputs(images)
    yield from runs_of(pipeline)
