"""The loaders' DALI pipeline: read, decode, crop, augment, mix, normalise and erase."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import nvidia.dali as dali
import torch

from .. import fn
from .._operators import fn as operators
from .._runtime import load
from .recipe import Placement, Recipe
from .tuning import Tuning

# Gives a batch's paths, byte ranges, keys and labels.
Feed = Callable[[], tuple[Any, ...]]


def new_pipeline(batch_size: int, placement: Placement, tuning: Tuning) -> Any:
    return dali.Pipeline(
        batch_size=batch_size,
        num_threads=tuning.num_threads,
        device_id=placement.device.index if placement.on_gpu else None,
        prefetch_queue_depth=tuning.prefetch_depth,
    )


def build_pipeline(
    feed: Feed, batch_size: int, recipe: Recipe, placement: Placement, tuning: Tuning
) -> Any:
    """Its outputs are the reader's flags, the images and the targets."""
    pipeline = new_pipeline(batch_size, placement, tuning)
    with pipeline:
        encoded, doubtful, keys, labels = read(feed)
        images = decode(encoded, placement, tuning, like_pillow=not recipe.random_crop)
        pipeline.set_outputs(doubtful, *transform(images, labels, keys, recipe, placement))
    pipeline.build()
    return pipeline


def read(feed: Feed) -> tuple[Any, Any, Any, Any]:
    load()
    paths, ranges, keys, labels = dali.fn.external_source(feed, num_outputs=4)
    encoded, doubtful = dali.fn.daliforge_ops.read_images(paths, ranges)
    return encoded, doubtful, keys, labels


def decode(encoded: Any, placement: Placement, tuning: Tuning, like_pillow: bool = False) -> Any:
    options: dict[str, Any] = {"adjust_orientation": False}  # timm ignores EXIF orientation.
    if placement.gpu_decoding:
        options["hw_decoder_load"] = tuning.hw_decoder_load
        options["jpeg_fancy_upsampling"] = like_pillow
        options["affine"] = False  # Or every rank pins its threads to the same cores.
    # DALI 1's decoder never turns an image, and has no option for it.
    known = dali.backend.GetSchema("decoders__Image").GetArgumentNames()
    options = {name: value for name, value in options.items() if name in known}
    device = "mixed" if placement.gpu_decoding else "cpu"
    return dali.fn.decoders.image(encoded, device=device, **options)


def transform(
    images: Any, labels: Any, keys: Any, recipe: Recipe, placement: Placement
) -> list[Any]:
    # The keys carry all the randomness; the seeds only keep the operators' draws apart.
    if recipe.stages:
        return [_run_stages(images, keys, recipe, placement), labels]
    if recipe.channels == 1:
        images = fn.augment(images, grayscale_prob=1, dtype="uint8", layout="HWC", seed=0)
    if recipe.random_crop:
        images = fn.resized_crop(images, **recipe.crop, key=keys, seed=1)
    else:
        images = fn.center_crop(images, **recipe.crop)
    if placement.on_gpu and not placement.gpu_decoding:
        images = images.gpu()
    finish = {
        **recipe.finish,
        "dtype": dali.types.FLOAT16 if recipe.dtype == torch.float16 else dali.types.FLOAT,
        "layout": "HWC" if recipe.channels_last else "CHW",
    }
    if recipe.mix is None:
        return [fn.augment(images, **recipe.augment, **finish, key=keys, seed=2), labels]
    images = fn.augment(
        images, **recipe.augment, dtype=dali.types.UINT8, layout="HWC", key=keys, seed=2
    )
    images, soft_labels = fn.mix(images, labels, **recipe.mix, key=keys, seed=3)
    return [fn.augment(images, **finish, key=keys, seed=4), soft_labels]


def _run_stages(images: Any, keys: Any, recipe: Recipe, placement: Placement) -> Any:
    last_resize = max((n for n, one in enumerate(recipe.stages) if one[0] == "resize"), default=-1)
    for number, (operator, arguments) in enumerate(recipe.stages):
        if number == last_resize + 1 and placement.on_gpu and not placement.gpu_decoding:
            images = images.gpu()
        images = getattr(operators, operator)(images, **arguments, key=keys, seed=number + 1)
    return images
