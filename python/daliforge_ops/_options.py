"""The public options that differ from the arguments of the native operators.

All others, with their defaults and help, are declared in cpp/operators/*/operator.cc.
"""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from . import _operators
from ._runtime.kit.arguments import as_float, as_int, as_text, flat, is_several

Size: TypeAlias = int | Sequence[int]
Jitter: TypeAlias = float | Sequence[float | Sequence[float]] | None
Plain: TypeAlias = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: one.default for name, one in inspect.signature(function).parameters.items()}


RESIZE = defaults_of(_operators.resize)
CROP_PCT = 0.875

_DALI_TYPES = {"FLOAT": "float32", "FLOAT16": "float16", "UINT8": "uint8"}
_JITTERS = ("brightness", "contrast", "saturation", "hue")
_HIDDEN = (*_JITTERS, "output_type", "output_layout", "device_labels", "sample_prob", "program")
_MAX_SIZE_BEFORE_CROP = 32768

if TYPE_CHECKING:

    class AugmentOptions(_operators.AugmentArguments, total=False):
        color_jitter: Jitter
        dtype: object
        layout: str | None

    class MixOptions(_operators.MixArguments, total=False):
        prob: Any


def augment(
    *, color_jitter: Jitter = None, dtype: object = None, layout: str | None = None, **options: Any
) -> Plain:
    """The native operator's arguments.

    Args:
        color_jitter: One amount for brightness, contrast and saturation; or one for each, and a
            fourth for hue. Each of those may be a (low, high) range, as in torchvision.
        dtype: DALI's FLOAT, FLOAT16 or UINT8, or "float32", "float16" or "uint8". By default it is
            float32 with a `mean` or a `std`, and otherwise uint8.
        layout: "CHW" or "HWC". By default floats are CHW and uint8 is HWC. Clips keep their F in
            front.
    """
    _refuse_levels(options.get("mean"))
    return {
        **_public(options),
        **_jitter_ranges(color_jitter),
        "output_type": None if dtype is None else _type_name(dtype),
        "output_layout": None if layout is None else as_text("layout", layout),
    }


def mix(**options: Any) -> Plain:
    if options.get("cutmix_minmax") is not None:
        options["cutmix_minmax"] = _reals("cutmix_minmax", options["cutmix_minmax"])
    return _public(options)


def resized_crop(
    size: Size, scale: Sequence[float], ratio: Sequence[float], interpolation: str
) -> Plain:
    ranges = {"scale": _reals("scale", scale), "ratio": _reals("ratio", ratio)}
    return {"size": size, "crop": "random", "interpolation": interpolation, **ranges}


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


def listing(
    native: Callable[..., Any], own: Callable[..., Plain]
) -> Callable[[Function], Function]:
    """Show a function's `**options` by name, in its signature and in its help.

    They are the keywords of `own`, and the arguments of the `native` wrapper that it passes on.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        hidden = {*_HIDDEN, *signature.parameters, "stacked", "device"}
        options = [
            one
            for source in (native, own)
            for one in inspect.signature(source).parameters.values()
            if one.kind is one.KEYWORD_ONLY and one.name not in hidden
        ]
        rest = [
            one
            for one in inspect.signature(native).parameters.values()
            if one.kind is one.VAR_KEYWORD
        ]
        function.__signature__ = signature.replace(parameters=[*named, *options, *rest])  # type: ignore[attr-defined]
        names = {one.name for one in options}
        entries = [*_help_of(native, names), *_help_of(own, names)]
        summary = inspect.getdoc(function) or ""
        function.__doc__ = "\n".join(
            [summary if "Args:" in summary else f"{summary}\n\nArgs:", *entries]
        )
        return function

    return decorate


def _help_of(function: Callable[..., Any], names: Collection[str]) -> list[str]:
    entries = re.findall(r"^    (\w+)(: .*(?:\n {8}.*)*)", inspect.getdoc(function) or "", re.M)
    return [f"    {name}{text}" for name, text in entries if name in names]


def _public(options: Plain) -> Plain:
    if hidden := [name for name in options if name in _HIDDEN]:
        raise TypeError(f"unexpected keyword argument {hidden[0]!r}")
    return options


def _reals(name: str, values: Any) -> list[float]:
    if not is_several(values):
        raise TypeError(f"{name} must be a sequence of numbers, not {type(values).__name__}")
    return [as_float(name, value) for value in values]


def _refuse_levels(mean: float | Sequence[float] | None) -> None:
    """DALI's own operators take it in levels, and such a mean would spoil training unnoticed."""
    values = _reals("mean", flat(0 if mean is None else mean))
    if any(value > 1 for value in values):
        raise ValueError(
            f"mean and std are on the 0-1 scale, and mean is {values}: divide both by 255"
        )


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
