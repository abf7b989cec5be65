"""Translates the arguments of timm's `create_loader` into a `Recipe`."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from ... import _options
from ..._runtime.kit.arguments import as_int, is_several
from ..errors import UnsupportedError
from .stages import TO_GRAY, Arguments, Recipe, Stage

_USE_PYTORCH = "Use timm's own loader (--data-backends pytorch) for it."

# Arguments that are honoured at these values only.
_LIMITED: dict[str, tuple[Any, ...]] = {
    "re_split": (False, None),
    "num_aug_splits": (0, None),
    "train_crop_mode": (None, "rrc"),
    "crop_mode": (None, "center", "squash"),
    "crop_border_pixels": (None, 0),
    "tf_preprocessing": (False, None),
    "worker_seeding": ("all", "part"),
    "input_size_choices": (None,),
    "batch_size_choices": (None,),
    "batch_choice_weights": (None,),
    "batch_choice_schedule": ("constant",),
    "num_batches": (None,),
}
_FINISH = {"mean", "std", "any_mean", "erase_prob", "erase_mode", "erase_count", "dtype", "layout"}
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def recipe_of(given: SimpleNamespace) -> Recipe:
    for name, honoured in _LIMITED.items():
        if getattr(given, name) not in honoured:
            raise UnsupportedError(name, getattr(given, name), _USE_PYTORCH)
    channels, size = _shape(given.input_size)
    finish = {name: _per_channel(name, getattr(given, name), channels) for name in ("mean", "std")}
    augmenting = given.is_training and not given.no_aug
    if augmenting and given.re_prob:
        mode = (given.re_mode or "const").lower()
        finish |= {"erase_prob": given.re_prob, "erase_mode": mode, "erase_count": given.re_count}
    crop = _random_crop(given, size) if augmenting else _center_crop(given, size)
    augment = _augment(given, finish["mean"]) if augmenting else {}
    return in_timms_order(crop, augment, mix_of(given.collate_fn), finish, _dtype(given), channels)


def in_timms_order(
    crop: Arguments,
    augment: Arguments,
    mix: Arguments | None,
    finish: Arguments,
    dtype: torch.dtype = torch.float32,
    channels: int = 3,
) -> Recipe:
    """Crop, augment, mix, and then normalise and erase. `augment` has `fn.augment`'s options."""
    parts = {"resize": crop, "augment": augment, "mix": mix, "finish": finish}
    summary = ", ".join(
        f"{name}({', '.join(f'{key}={value}' for key, value in given.items() if value)})"
        for name, given in parts.items()
        if given
    )
    augment = _options.augment(dict(augment))
    finish = {
        **finish,
        "any_mean": True,
        "dtype": "float16" if dtype == torch.float16 else "float32",
    }
    stages = [Stage("augment", {"program": TO_GRAY}, 0)] if channels == 1 else []
    stages.append(Stage("resize", crop, 1))
    if mix is None:
        stages.append(Stage("augment", {**augment, **finish}, 2))
    else:
        stages += [Stage("augment", augment, 2), Stage("mix", mix, 3), Stage("augment", finish, 4)]
    return Recipe(tuple(stages), summary, dtype, channels, crop["crop"] != "random")


def after_transforms(recipe: Recipe) -> list[Stage]:
    """What is left of such a recipe once each image has been cropped and augmented."""
    last = recipe.stages[-1]
    finish = {name: value for name, value in last.arguments.items() if name in _FINISH}
    return [
        *(one for one in recipe.stages if one.operator == "mix"),
        last._replace(arguments=finish),
    ]


def _shape(input_size: Any) -> tuple[int, tuple[int, int]]:
    given = input_size if is_several(input_size) else (input_size, input_size)
    sides = [as_int("input_size", side) for side in given]
    if len(sides) < 2 or sides[:-2] not in ([], [1], [3]):
        fix = "Give a side, (height, width) or (channels, height, width) with 1 or 3 channels."
        raise UnsupportedError("input_size", input_size, fix)
    return (sides[:-2] or [3])[0], (sides[-2], sides[-1])


def _per_channel(name: str, values: float | Sequence[float], channels: int) -> Any:
    numbers = torch.as_tensor(values, dtype=torch.float64).flatten().tolist()
    if len(numbers) not in (1, 3):
        raise UnsupportedError(name, values, "Give one value, or three.")
    if channels == 1:  # timm's scripts pass the model's three values, of which timm takes the mean.
        numbers = [sum(numbers) / len(numbers)]
    return tuple(numbers * (3 // len(numbers)))


def _dtype(given: SimpleNamespace) -> torch.dtype:
    if not given.use_prefetcher:  # timm then leaves the conversion to the training loop.
        return torch.float32
    dtype = torch.float16 if given.fp16 else given.img_dtype or torch.float32
    if dtype not in _DTYPES:
        raise UnsupportedError("img_dtype", dtype, "Choose float32, float16 or bfloat16.")
    return dtype


def _interpolation(name: str, *others: str) -> str:
    if name not in ("bilinear", "bicubic", *others):
        raise UnsupportedError("interpolation", name, "Choose bilinear or bicubic.")
    return name


def _random_crop(given: SimpleNamespace, size: tuple[int, int]) -> Arguments:
    scale, ratio = tuple(given.scale or _options.SCALE), tuple(given.ratio or _options.RATIO)
    return _options.resized_crop(size, scale, ratio, _interpolation(given.interpolation, "random"))


def _center_crop(given: SimpleNamespace, size: tuple[int, int]) -> Arguments:
    share, mode = given.crop_pct or _options.CROP_PCT, given.crop_mode or "center"
    name = given.interpolation
    if given.is_training:
        # timm's no_aug squashes to a pair of sides, but crops to a single number.
        share, mode = 1.0, "squash" if is_several(given.input_size) else "center"
        name = "bilinear" if name == "random" else name
    return _options.center_crop(size, share, mode, _interpolation(name))


def _augment(given: SimpleNamespace, mean: Sequence[float]) -> Arguments:
    arguments = {
        "hflip": given.hflip,
        "vflip": given.vflip,
        "grayscale_prob": given.grayscale_prob or 0.0,
        "blur_prob": given.gaussian_blur_prob or 0.0,
    }
    if given.auto_augment:
        if str(given.auto_augment).startswith("augmix"):
            raise UnsupportedError("auto_augment", given.auto_augment, _USE_PYTORCH)
        arguments["policy"] = given.auto_augment
        arguments["interpolation"] = given.interpolation
        arguments["fill"] = tuple(min(255, round(255 * value)) for value in mean)
    # timm turns colour jitter off under a policy, except under 3-Augment.
    if given.color_jitter and (not given.auto_augment or "3a" in given.auto_augment):
        arguments["color_jitter"] = given.color_jitter
        if given.color_jitter_prob is not None:
            arguments["color_jitter_prob"] = given.color_jitter_prob
    return arguments


def mix_of(collate_fn: Any) -> Arguments | None:
    """The present settings of timm's FastCollateMixup, which a training loop may change."""
    if collate_fn is None or getattr(collate_fn, "__name__", "") == "fast_collate":
        return None
    if type(collate_fn).__name__ != "FastCollateMixup":
        raise UnsupportedError("collate_fn", collate_fn, "Only timm's FastCollateMixup is known.")
    if collate_fn.mode not in ("batch", "pair", "elem"):
        raise UnsupportedError("collate_fn.mode", collate_fn.mode, "Choose batch, pair or elem.")
    if getattr(collate_fn, "multi_label", False):
        raise UnsupportedError("collate_fn.multi_label", True, _USE_PYTORCH)
    minmax = collate_fn.cutmix_minmax
    if collate_fn.cutmix_alpha and not collate_fn.correct_lam and not minmax:
        raise UnsupportedError("collate_fn.correct_lam", False, _USE_PYTORCH)
    return {
        "num_classes": collate_fn.num_classes,
        "mixup_alpha": collate_fn.mixup_alpha,
        "cutmix_alpha": collate_fn.cutmix_alpha,
        "cutmix_minmax": tuple(minmax) if minmax else None,
        "prob": collate_fn.mix_prob if collate_fn.mixup_enabled else 0.0,
        "switch_prob": collate_fn.switch_prob,
        "mode": collate_fn.mode,
        "label_smoothing": collate_fn.label_smoothing,
    }
