"""The loaders' DALI pipeline: read, decode, crop, augment, mix, normalise and erase."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import nvidia.dali as dali
import torch

from .. import _decoding, _options, fn
from .._operators import fn as operators
from .._runtime import load
from .recipe import Arguments, Placement, Recipe, Stage
from .tuning import OURS, Tuning

# Gives a batch's paths, byte ranges, keys and labels, and where scans are inspected, which ones.
Feed = Callable[[], tuple[Any, ...]]

_CROP_SEED = 1
_DRAWN_FROM = ("scale", "ratio", "interpolation")
_TO_GRAY = "all 1 Grayscale"


def new_pipeline(batch_size: int, placement: Placement, tuning: Tuning) -> Any:
    return dali.Pipeline(
        batch_size=batch_size,
        num_threads=tuning.num_threads,
        device_id=placement.device.index if placement.on_gpu else None,
        prefetch_queue_depth=tuning.prefetch_depth,
    )


def inspects_scans(placement: Placement, tuning: Tuning) -> bool:
    """DALI's CPU decoder warns of damaged files without their names, so the reader finds them."""
    return tuning.decoder != OURS and not placement.gpu_decoding


def build_pipeline(
    feed: Feed, batch_size: int, recipe: Recipe, placement: Placement, tuning: Tuning
) -> Any:
    """Its outputs are the reader's flags, the images, the targets, and our decoder's flags."""
    pipeline = new_pipeline(batch_size, placement, tuning)
    with pipeline:
        cropped = tuning.decoder == OURS and _first_crop(recipe) is not None
        if tuning.decoder == OURS:
            prepared, verdicts, keys, labels = _read_scans(feed)
            images, *flags = _decode_scans(prepared, keys, recipe, placement)
        else:
            encoded, verdicts, keys, labels = read(feed, inspects_scans(placement, tuning))
            images, *flags = decode(encoded, placement, tuning, like_pillow=not recipe.random_crop)
        batch = transform(images, labels, keys, recipe, placement, cropped=cropped)
        pipeline.set_outputs(verdicts, *batch, *flags)
    pipeline.build()
    return pipeline


def read(feed: Feed, inspect: bool = False) -> tuple[Any, Any, Any, Any]:
    load()
    paths, ranges, keys, labels, *new = dali.fn.external_source(feed, num_outputs=4 + inspect)
    encoded, verdicts = dali.fn.daliforge_ops.read_images(paths, ranges, *new)
    return encoded, verdicts, keys, labels


def _read_scans(feed: Feed) -> tuple[_decoding.Prepared, Any, Any, Any]:
    load()
    _decoding.require_branching()
    paths, ranges, keys, labels = dali.fn.external_source(feed, num_outputs=4)
    others, verdicts, *parts = dali.fn.daliforge_ops.read_scans(paths, ranges)
    return _decoding.Prepared(others, *parts), verdicts, keys, labels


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


def _first_crop(recipe: Recipe) -> tuple[int, Arguments] | None:
    """The seed and the arguments of a random crop that can be drawn before decoding.

    Only a conversion to gray may come before it, because that treats each pixel by itself.
    """
    if not recipe.stages:
        return (_CROP_SEED, recipe.crop) if recipe.random_crop else None
    for seed, (_, arguments) in enumerate(recipe.stages, 1):
        if arguments.get("crop") == "random":
            return seed, arguments
        if arguments.get("program") != _TO_GRAY:
            break
    return None


def _decode_scans(
    prepared: _decoding.Prepared, keys: Any, recipe: Recipe, placement: Placement
) -> list[Any]:
    """The images, or only the parts that their random crop takes, and the flags of damaged files.

    A file for DALI's decoder then comes resized already, so that resizing it again changes nothing.
    """
    first, options = _first_crop(recipe), {}
    if first:
        seed, arguments = first
        drawn = {name: arguments.get(name, _options.RESIZE[name]) for name in _DRAWN_FROM}
        options["crop"] = operators.draw_crop(prepared.sizes, **drawn, key=keys, seed=seed)
    images, damaged = prepared.decode("mixed" if placement.gpu_decoding else "cpu", **options)

    def decode_others(files: Any, their_keys: Any = None) -> Any:
        others = _decoding.with_dali(files)
        if first and recipe.stages:
            others = _run_stages(others, their_keys, recipe.stages[:seed])
        elif first:
            others = _crop(others, their_keys, recipe)
        return others.gpu() if placement.gpu_decoding else others

    return [prepared.fill_in(images, decode_others, *([keys] if first else [])), damaged]


def _crop(images: Any, keys: Any, recipe: Recipe, cropped: bool = False) -> Any:
    if recipe.channels == 1:
        images = fn.augment(images, grayscale_prob=1, dtype="uint8", layout="HWC", seed=0)
    if cropped:
        rest = {name: one for name, one in recipe.crop.items() if name not in ("scale", "ratio")}
        return fn.resize(images, **rest, key=keys, seed=_CROP_SEED)
    if recipe.random_crop:
        return fn.resized_crop(images, **recipe.crop, key=keys, seed=_CROP_SEED)
    return fn.center_crop(images, **recipe.crop)


def transform(
    images: Any, labels: Any, keys: Any, recipe: Recipe, placement: Placement, cropped: bool = False
) -> list[Any]:
    # The keys carry all the randomness; the seeds only keep the operators' draws apart.
    if recipe.stages:
        stages = list(recipe.stages)
        if cropped and (first := _first_crop(recipe)):
            stages[first[0] - 1] = Stage("resize", {**first[1], "crop": "none"})
        upload = placement.on_gpu and not placement.gpu_decoding
        return [_run_stages(images, keys, stages, upload), labels]
    images = _crop(images, keys, recipe, cropped)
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


def _run_stages(images: Any, keys: Any, stages: Sequence[Stage], upload: bool = False) -> Any:
    """With `upload`, the images go to the GPU after the last resize."""
    last_resize = max((n for n, one in enumerate(stages) if one.operator == "resize"), default=-1)
    for number, (operator, arguments) in enumerate(stages):
        if upload and number == last_resize + 1:
            images = images.gpu()
        images = getattr(operators, operator)(images, **arguments, key=keys, seed=number + 1)
    return images
