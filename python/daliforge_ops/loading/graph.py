"""The loaders' DALI pipeline: read, decode, crop, augment, mix, normalise and erase."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import nvidia.dali as dali
import torch

from .. import _decoding, _options, fn
from .._operators import fn as operators
from .._runtime import load
from .recipe import Placement, Recipe
from .tuning import OURS, Tuning

# Gives a batch's paths, byte ranges, keys and labels.
Feed = Callable[[], tuple[Any, ...]]

_CROP_SEED = 1
_DRAWN_FROM = ("scale", "ratio", "interpolation")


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
    """Its outputs are the reader's flags, the images, the targets, and our decoder's flags."""
    pipeline = new_pipeline(batch_size, placement, tuning)
    with pipeline:
        encoded, doubtful, keys, labels = read(feed)
        # The crop can be drawn first only if nothing comes before it.
        crops_first = recipe.random_crop and not recipe.stages and recipe.channels == 3
        cropped = tuning.decoder == OURS and crops_first
        if cropped:
            images, *flags = _decode_crops(encoded, keys, recipe, placement)
        else:
            images, *flags = decode(encoded, placement, tuning, like_pillow=not recipe.random_crop)
        batch = transform(images, labels, keys, recipe, placement, cropped=cropped)
        pipeline.set_outputs(doubtful, *batch, *flags)
    pipeline.build()
    return pipeline


def read(feed: Feed) -> tuple[Any, Any, Any, Any]:
    load()
    paths, ranges, keys, labels = dali.fn.external_source(feed, num_outputs=4)
    encoded, doubtful = dali.fn.daliforge_ops.read_images(paths, ranges)
    return encoded, doubtful, keys, labels


def decode(
    encoded: Any, placement: Placement, tuning: Tuning, like_pillow: bool = False
) -> list[Any]:
    """Whole images and, from our decoder, the flags of damaged files."""
    device = "mixed" if placement.gpu_decoding else "cpu"
    if tuning.decoder == OURS:
        return list(fn.decode(encoded, device=device, flag_damaged=True))
    options: dict[str, Any] = {}
    if placement.gpu_decoding:
        options["hw_decoder_load"] = tuning.hw_decoder_load
        options["jpeg_fancy_upsampling"] = like_pillow
        options["affine"] = False  # Or every rank pins its threads to the same cores.
    return [_decoding.with_dali(encoded, device, **options)]


def _decode_crops(encoded: Any, keys: Any, recipe: Recipe, placement: Placement) -> list[Any]:
    """Only the parts that `fn.resized_crop` would take, and the flags of damaged files.

    A file for DALI's decoder comes resized already, so that resizing it again changes nothing.
    """
    drawn = {name: recipe.crop.get(name, _options.RESIZE[name]) for name in _DRAWN_FROM}
    prepared = _decoding.prepare(encoded)
    crops = operators.draw_crop(prepared.sizes, **drawn, key=keys, seed=_CROP_SEED)
    images, damaged = prepared.decode("mixed" if placement.gpu_decoding else "cpu", crop=crops)

    def decode_others(files: Any, their_keys: Any) -> Any:
        whole = _decoding.with_dali(files)
        others = fn.resized_crop(whole, **recipe.crop, key=their_keys, seed=_CROP_SEED)
        return others.gpu() if placement.gpu_decoding else others

    return [prepared.fill_in(images, decode_others, keys), damaged]


def transform(
    images: Any, labels: Any, keys: Any, recipe: Recipe, placement: Placement, cropped: bool = False
) -> list[Any]:
    # The keys carry all the randomness; the seeds only keep the operators' draws apart.
    if recipe.stages:
        return [_run_stages(images, keys, recipe, placement), labels]
    if recipe.channels == 1:
        images = fn.augment(images, grayscale_prob=1, dtype="uint8", layout="HWC", seed=0)
    if cropped:
        rest = {name: one for name, one in recipe.crop.items() if name not in ("scale", "ratio")}
        images = fn.resize(images, **rest, key=keys, seed=_CROP_SEED)
    elif recipe.random_crop:
        images = fn.resized_crop(images, **recipe.crop, key=keys, seed=_CROP_SEED)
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
