"""The loaders' DALI pipeline: read, decode, and run a recipe's stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import nvidia.dali as dali

from ... import _decoding, fn
from ..._operators import fn as operators
from ..._runtime import kit, load
from ..recipe.stages import TO_GRAY, Recipe, Stage
from .placement import Placement
from .tuning import OURS, Tuning

# Gives a batch's paths, byte ranges, keys and labels, and where scans are inspected, which ones.
Feed = Callable[[], tuple[Any, ...]]

_DRAWN_FROM = ("scale", "ratio", "interpolation")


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
        stages: Sequence[Stage] = recipe.stages
        if tuning.decoder == OURS:
            prepared, verdicts, keys, labels = _read_scans(feed)
            images, stages, *flags = _decode_scans(prepared, keys, stages, placement)
        else:
            encoded, verdicts, keys, labels = read(feed, inspects_scans(placement, tuning))
            images, *flags = decode(encoded, placement, tuning, like_pillow=recipe.smooth_chroma)
        batch = run_stages(stages, images, keys, labels, upload=placement.uploads)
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


def _up_to_crop(stages: Sequence[Stage]) -> Sequence[Stage]:
    """The stages that end with a random crop, if that can be drawn before decoding.

    Only a conversion to gray may come before it, because that treats each pixel by itself.
    """
    for count, stage in enumerate(stages, 1):
        if stage.arguments.get("crop") == "random":
            return stages[:count]
        if stage.arguments.get("program") != TO_GRAY:
            break
    return ()


def _decode_scans(
    prepared: _decoding.Prepared, keys: Any, stages: Sequence[Stage], placement: Placement
) -> tuple[Any, Sequence[Stage], Any]:
    """The images, or only the parts that their random crop takes; the stages that they still need;
    and the flags of damaged files.

    A file for DALI's decoder then comes resized already, so that resizing it again changes nothing.
    """
    first, options = _up_to_crop(stages), {}
    if first:
        *before, crop = first
        drawn: dict[str, Any] = {name: crop.arguments.get(name) for name in _DRAWN_FROM}
        options["crop"] = operators.draw_crop(prepared.sizes, **drawn, key=keys, seed=crop.seed)
        resize = crop._replace(arguments={**crop.arguments, "crop": "none"})
        stages = [*before, resize, *stages[len(first) :]]
    device = "mixed" if placement.gpu_decoding else "cpu"
    images, damaged = prepared.decode(device, flag_damaged=True, **options)

    def decode_others(files: Any, their_keys: Any = None) -> Any:
        others, _ = run_stages(first, _decoding.with_dali(files), their_keys)
        return others.gpu() if placement.gpu_decoding else others

    return prepared.fill_in(images, decode_others, *([keys] if first else [])), stages, damaged


def run_stages(
    stages: Sequence[Stage], images: Any, keys: Any, labels: Any = None, *, upload: bool = False
) -> tuple[Any, Any]:
    """The images and the targets. With `upload`, they go to the GPU after the last resize."""
    last_resize = max((n for n, one in enumerate(stages) if one.operator == "resize"), default=-1)
    for number, (operator, arguments, seed) in enumerate(stages):
        if upload and number == last_resize + 1:
            images = images.gpu()
        values = {"images": images, **arguments} | ({"labels": labels} if operator == "mix" else {})
        result = kit.in_pipeline(operator.capitalize(), values, {"key": keys, "seed": seed})
        images, labels = result if operator == "mix" else (result, labels)
    return images, labels
