"""The public options that the operators' C++ declarations cannot express."""

from __future__ import annotations

import functools
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from ._runtime.kit.arguments import as_float, as_int, flat, is_several

Size: TypeAlias = int | Sequence[int]
Plain: TypeAlias = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

SCALE, RATIO, CROP_PCT = (0.08, 1.0), (3 / 4, 4 / 3), 0.875

_JITTERS = ("brightness", "contrast", "saturation", "hue")
_MAX_SIZE_BEFORE_CROP = 32768


def augment(options: Plain) -> Plain:
    """Moves each range among the amounts of `color_jitter` to the argument that takes a range."""
    jitter: Any = options.get("color_jitter")
    if jitter is None or not is_several(jitter) or not any([is_several(one) for one in jitter]):  # noqa: C419
        return options
    ranges = {name: one for name, one in zip(_JITTERS, jitter, strict=False) if is_several(one)}
    return {**options, **ranges, "color_jitter": [0 if is_several(one) else one for one in jitter]}


def with_ranges(function: Function) -> Function:
    @functools.wraps(function)
    def wrapper(images: Any, **options: Any) -> Any:
        return function(images, **(augment(options) if "color_jitter" in options else options))

    return cast(Function, wrapper)


def listing(native: Callable[..., Any]) -> Callable[[Function], Function]:
    """Shows the keywords that a function passes on to `native`, in its signature and its help."""

    def decorate(function: Function) -> Function:
        own = inspect.signature(function)
        theirs = inspect.signature(native).parameters.values()
        passed = [
            p for p in theirs if p.kind >= p.KEYWORD_ONLY and p.name not in [*own.parameters][:-1]
        ]
        function.__signature__ = own.replace(parameters=[*own.parameters.values()][:-1] + passed)  # type: ignore[attr-defined]
        entries = re.findall(r"^    (\w+)(: .*(?:\n {8}.*)*)", inspect.getdoc(native) or "", re.M)
        added = [f"    {name}{text}" for name, text in entries if name in (p.name for p in passed)]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", *added])
        return function

    return decorate


def resized_crop(
    size: Size, scale: Sequence[float], ratio: Sequence[float], interpolation: str
) -> Plain:
    for name, bounds in (("scale", scale), ("ratio", ratio)):
        if not is_several(bounds):
            raise TypeError(f"{name} must be a sequence of numbers, not {type(bounds).__name__}")
    return {
        "size": size,
        "crop": "random",
        "interpolation": interpolation,
        "scale": scale,
        "ratio": ratio,
    }


def center_crop(size: Size, crop_pct: float, crop_mode: str, interpolation: str) -> Plain:
    if crop_mode not in ("center", "squash"):
        raise ValueError(f"crop_mode {crop_mode!r} is not supported: use 'center' or 'squash'")
    if interpolation == "random":
        raise ValueError(
            "interpolation 'random' is not for evaluation: use 'bilinear' or 'bicubic'"
        )
    plain = {"size": size, "crop": crop_mode, "interpolation": interpolation}
    # Divided here because DALI would round crop_pct to float32, which can cost a pixel.
    share = as_float("crop_pct", crop_pct)
    before = [as_int("size", side) / share if share > 0 else math.nan for side in flat(size)]
    if not all(1 <= side <= _MAX_SIZE_BEFORE_CROP for side in before):
        raise ValueError(
            f"size / crop_pct must be between 1 and {_MAX_SIZE_BEFORE_CROP}, not {size} / {share}"
        )
    return {**plain, "size_before_crop": [int(side) for side in before]}
