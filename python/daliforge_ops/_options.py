"""The operators' options, and the plain form in which the native code takes them.

Only types and shapes are checked here. Ranges and names are checked once, in cpp/kernels/draw.
"""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias, TypedDict

Size: TypeAlias = int | Sequence[int]
Jitter: TypeAlias = float | Sequence[float | Sequence[float]] | None
Plain: TypeAlias = dict[str, Any]

_DALI_TYPES = {"FLOAT": "float32", "FLOAT16": "float16", "UINT8": "uint8"}
_JITTERS = ("brightness", "contrast", "saturation", "hue")
_MAX_SIZE_BEFORE_CROP = 32768


class AugmentOptions(TypedDict, total=False):
    """See `daliforge_ops.fn.augment`."""

    hflip: float
    vflip: float
    policy: str | None
    interpolation: str
    fill: int | Sequence[int]
    color_jitter: Jitter
    color_jitter_prob: float
    grayscale_prob: float
    blur_prob: float
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    erase_prob: float
    erase_mode: str
    erase_count: int
    dtype: object
    layout: str


class MixOptions(TypedDict, total=False):
    """See `daliforge_ops.fn.mix`."""

    mixup_alpha: float
    cutmix_alpha: float
    cutmix_minmax: Sequence[float] | None
    prob: Any
    switch_prob: float
    mode: str
    label_smoothing: float


def augment(
    *,
    hflip: float = 0.0,
    vflip: float = 0.0,
    policy: str | None = None,
    interpolation: str = "bilinear",
    fill: int | Sequence[int] = (128, 128, 128),
    color_jitter: Jitter = None,
    color_jitter_prob: float = 1.0,
    grayscale_prob: float = 0.0,
    blur_prob: float = 0.0,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    erase_prob: float = 0.0,
    erase_mode: str = "pixel",
    erase_count: int = 1,
    dtype: object = "float32",
    layout: str = "CHW",
) -> Plain:
    return {
        "hflip": as_float("hflip", hflip),
        "vflip": as_float("vflip", vflip),
        "policy": "" if policy is None else _text("policy", policy),
        **steps(interpolation, fill),
        **_jitter_ranges(color_jitter),
        "color_jitter_prob": as_float("color_jitter_prob", color_jitter_prob),
        "grayscale_prob": as_float("grayscale_prob", grayscale_prob),
        "blur_prob": as_float("blur_prob", blur_prob),
        "mean": _mean(mean),
        "std": _reals("std", _repeated(1 if std is None else std, 3)),
        "erase_prob": as_float("erase_prob", erase_prob),
        "erase_mode": _text("erase_mode", erase_mode),
        "erase_count": as_int("erase_count", erase_count),
        "output_type": _type_name(dtype),
        "output_layout": _text("layout", layout),
    }


def steps(interpolation: str, fill: int | Sequence[int]) -> Plain:
    return {
        "interpolation": _text("interpolation", interpolation),
        "fill": [as_int("fill", level) for level in _repeated(fill, 3)],
    }


def resize(size: Size, interpolation: str) -> Plain:
    sides = [as_int("size", side) for side in _repeated(size, 2)]
    return {
        "crop": "none",
        "size": sides,
        "size_before_crop": sides,
        "scale": [1.0, 1.0],
        "ratio": [1.0, 1.0],
        "interpolation": _text("interpolation", interpolation),
    }


def resized_crop(
    size: Size, scale: Sequence[float], ratio: Sequence[float], interpolation: str
) -> Plain:
    ranges = {"scale": _reals("scale", scale), "ratio": _reals("ratio", ratio)}
    return {**resize(size, interpolation), "crop": "random", **ranges}


def center_crop(size: Size, crop_pct: float, crop_mode: str, interpolation: str) -> Plain:
    if crop_mode not in ("center", "squash"):
        raise ValueError(f"crop_mode {crop_mode!r} is not supported: use 'center' or 'squash'")
    if interpolation == "random":
        raise ValueError(
            "interpolation 'random' is not for evaluation: use 'bilinear' or 'bicubic'"
        )
    plain = resize(size, interpolation)
    # Divided here because DALI would round crop_pct to float32, which can cost a pixel.
    share = as_float("crop_pct", crop_pct)
    before = [side / share if share > 0 else math.nan for side in plain["size"]]
    if not all(1 <= side <= _MAX_SIZE_BEFORE_CROP for side in before):
        raise ValueError(
            f"size / crop_pct must be between 1 and {_MAX_SIZE_BEFORE_CROP}, not {size} / {share}"
        )
    return {**plain, "crop": crop_mode, "size_before_crop": [int(side) for side in before]}


def mix(
    *,
    num_classes: int,
    mixup_alpha: float = 1.0,
    cutmix_alpha: float = 0.0,
    cutmix_minmax: Sequence[float] | None = None,
    prob: float = 1.0,
    switch_prob: float = 0.5,
    mode: str = "batch",
    label_smoothing: float = 0.1,
) -> Plain:
    return {
        "num_classes": as_int("num_classes", num_classes),
        "mixup_alpha": as_float("mixup_alpha", mixup_alpha),
        "cutmix_alpha": as_float("cutmix_alpha", cutmix_alpha),
        "cutmix_minmax": _reals(
            "cutmix_minmax", (0, 0) if cutmix_minmax is None else cutmix_minmax
        ),
        "prob": as_float("prob", prob),
        "switch_prob": as_float("switch_prob", switch_prob),
        "mode": _text("mode", mode),
        "label_smoothing": as_float("label_smoothing", label_smoothing),
    }


def as_float(name: str, value: Any) -> float:
    if getattr(value, "ndim", 0) and math.prod(value.shape) == 1:
        value = value.item()
    if not hasattr(value, "__float__") or is_several(value):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def as_int(name: str, value: Any, bits: int = 32) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise ValueError(f"{name} must fit a signed {bits}-bit integer, not {number}")
    return number


def given_seed(seed: int | None) -> int | None:
    """None where the caller left the choice open, which DALI spells -1."""
    number = -1 if seed is None else as_int("seed", seed, 64)
    if number < -1:
        raise ValueError(f"seed must be 0 or more, or None, not {number}")
    return None if number == -1 else number


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    return value


def is_several(value: object) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _repeated(value: Any, count: int) -> list[Any]:
    if getattr(value, "ndim", 0) > 1:  # A mean is often shaped for broadcasting.
        value = value.reshape(-1)
    values = list(value) if is_several(value) else [value]
    return values * count if len(values) == 1 else values


def _reals(name: str, values: Any) -> list[float]:
    if not is_several(values):
        raise TypeError(f"{name} must be a sequence of numbers, not {type(values).__name__}")
    return [as_float(name, value) for value in values]


def _mean(mean: float | Sequence[float] | None) -> list[float]:
    """DALI's own operators take it in levels, and such a mean would spoil training unnoticed."""
    values = _reals("mean", _repeated(0 if mean is None else mean, 3))
    if any(value > 1 for value in values):
        warnings.warn(
            f"mean and std are on the 0-1 scale, and mean is {values}: divide both by 255",
            stacklevel=4,
        )
    return values


def _jitter_ranges(jitter: Any) -> Plain:
    """As timm reads it: one number leaves the hue alone. Each of several may be a range."""
    amounts = list(jitter) if is_several(jitter) else [jitter or 0] * 3
    if len(amounts) not in (3, 4):
        raise ValueError(f"color_jitter needs one number, or 3 or 4 values, not {len(amounts)}")
    ranges = {}
    for name, amount in zip(_JITTERS, [*amounts, 0], strict=False):
        if is_several(amount):
            ranges[name] = _reals("color_jitter", amount)
            continue
        spread = as_float("color_jitter", amount)
        if not spread >= 0:
            raise ValueError(f"color_jitter's {name} must be 0 or more, not {spread}")
        ranges[name] = [-spread, spread] if name == "hue" else [max(0.0, 1 - spread), 1 + spread]
    return ranges


def _type_name(dtype: object) -> str:
    """The name of a DALI, NumPy or PyTorch type, or a name."""
    spelt = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    name = _DALI_TYPES.get(spelt, spelt.removeprefix("torch."))
    if name not in _DALI_TYPES.values():
        raise ValueError(f"dtype {spelt} is not supported: use FLOAT, FLOAT16 or UINT8")
    return name
