"""The loaders' DALI pipeline: decode with DALI's decoder, and run a recipe's stages."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import nvidia.dali as dali

from ... import _decoding
from ..._runtime import kit, load
from ..recipe.stages import Recipe, Stage, through_last_resize
from .feeder import Feeder, Job
from .placement import Placement
from .tuning import Tuning


def feed(feeder: Feeder, fed: deque[Job]) -> tuple[Any, ...]:
    """The pipeline's inputs for the next batch. `fed` keeps its files until the caller is done."""
    fed.append(job := feeder.take())
    return np.full(len(job.keys), job.reading.ticket(), np.int64), job.keys, job.classes


def new_pipeline(batch_size: int, placement: Placement, tuning: Tuning) -> Any:
    return dali.Pipeline(
        batch_size=batch_size,
        num_threads=tuning.num_threads,
        device_id=placement.device.index if placement.on_gpu else None,
        prefetch_queue_depth=tuning.prefetch_depth,
    )


def build_pipeline(
    source: Callable[[], Any], batch_size: int, recipe: Recipe, placement: Placement, tuning: Tuning
) -> Any:
    """Its outputs are the images and the targets."""
    pipeline = new_pipeline(batch_size, placement, tuning)
    with pipeline:
        encoded, keys, labels = read(source)
        images = decode(encoded, placement, tuning, like_pillow=recipe.smooth_chroma)
        batch = run_stages(recipe.stages, images, keys, labels, upload=placement.uploads)
        pipeline.set_outputs(*batch)
    pipeline.build()
    return pipeline


def read(source: Callable[[], Any]) -> tuple[Any, Any, Any]:
    load()
    tickets, keys, labels = dali.fn.external_source(lambda: source(), num_outputs=3)
    return dali.fn.daliforge_ops.take_files(tickets), keys, labels


def decode(encoded: Any, placement: Placement, tuning: Tuning, like_pillow: bool = False) -> Any:
    if not placement.gpu_decoding:
        return _decoding.with_dali(encoded)
    options = {
        "hw_decoder_load": tuning.hw_decoder_load,
        "jpeg_fancy_upsampling": like_pillow,
        "affine": False,  # Or every rank pins its threads to the same cores.
    }
    return _decoding.with_dali(encoded, "mixed", **options)


def run_stages(
    stages: Sequence[Stage], images: Any, keys: Any, labels: Any = None, *, upload: bool = False
) -> tuple[Any, Any]:
    """The images and the targets. With `upload`, they go to the GPU after the last resize."""
    for number, (operator, arguments, seed) in enumerate(stages):
        if upload and number == through_last_resize(stages):
            images = images.gpu()
        values = {"images": images, **arguments} | ({"labels": labels} if operator == "mix" else {})
        result = kit.in_pipeline(operator.capitalize(), values, {"key": keys, "seed": seed})
        images, labels = result if operator == "mix" else (result, labels)
    return images, labels
