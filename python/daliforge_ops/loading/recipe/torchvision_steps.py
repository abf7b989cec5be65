"""torchvision's transforms that keep an image's size, as programs for the `augment` operator.

cpp/operators/augment/program.h describes the language. The policies' tables and magnitudes are
read from the transforms themselves, so they are those of the installed torchvision.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..errors import UnsupportedError

_NOTHING = "all 0"
_JITTERS = {"brightness": "Brightness", "contrast": "Contrast", "saturation": "Color", "hue": "Hue"}
# The step of each transform that has only a probability, and the attribute that holds its value.
_BY_CHANCE = {
    "RandomHorizontalFlip": ("hflip", None),
    "RandomVerticalFlip": ("vflip", None),
    "RandomGrayscale": ("Grayscale", None),
    "RandomInvert": ("Invert", None),
    "RandomEqualize": ("Equalize", None),
    "RandomAutocontrast": ("AutoContrast", None),
    "RandomSolarize": ("Solarize", "threshold"),
    "RandomPosterize": ("Posterize", "bits"),
    "RandomAdjustSharpness": ("Sharpness", "sharpness_factor"),
}
_POLICIES = ("RandAugment", "TrivialAugmentWide", "AutoAugment")
_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_AUTO_AUGMENT_BINS = 10
_PROBE_SIDE = 331  # torchvision's shifts are whole numbers of pixels at this size.


class Steps(NamedTuple):
    program: str
    flips: bool = False
    colours: bool = False  # Whether it does more than flip.
    fill: tuple[int, ...] | None = None  # Of what its warps uncover, if it has any.


def name_of(transform: Any) -> str:
    """The name of one of torchvision's own classes. A subclass may do anything, so it has none."""
    kind = type(transform)
    own = kind.__module__.startswith(("torchvision.transforms.", "torch.nn.modules."))
    return kind.__name__ if own else ""


def refusal(transform: Any, fix: str) -> UnsupportedError:
    name = getattr(transform, "__name__", type(transform).__name__)
    return UnsupportedError("transform", name, fix)


def filter_of(transform: Any, *known: str) -> str:
    given = getattr(transform.interpolation, "value", transform.interpolation)
    name = str(_PILLOW_FILTERS.get(given, given))
    if name not in known:
        raise refusal(transform, f"Its interpolation is {name}. Choose {' or '.join(known)}.")
    return name


def steps_of(transform: Any) -> Steps | None:
    """None if it is not one of these transforms."""
    name = name_of(transform)
    if name in _BY_CHANCE:
        step, attribute = _BY_CHANCE[name]
        program = _step(step, getattr(transform, attribute)) if attribute else step
        flips = step.endswith("flip")
        return Steps(_chance(transform.p, program), flips, colours=not flips)
    if name == "ColorJitter":
        ranges = {step: getattr(transform, attribute) for attribute, step in _JITTERS.items()}
        jitters = [_step(step, *bounds) for step, bounds in ranges.items() if bounds is not None]
        return Steps(group("shuffled", jitters), colours=True)
    if name in _POLICIES:
        return Steps(_Policy(transform).program(), colours=True, fill=_fill(transform))
    return _random_apply(transform) if name == "RandomApply" else None


def group(kind: str, programs: Iterable[str]) -> str:
    members = list(programs)
    return " ".join([kind, str(len(members)), *members])


def _chance(probability: float, program: str) -> str:
    return f"chance {float(probability)!r} {program}"


def _step(name: str, low: float, high: float | None = None, interpolation: str = "bilinear") -> str:
    return f"{name} {float(low)!r} {float(low if high is None else high)!r} {interpolation}"


def _random_apply(transform: Any) -> Steps:
    members: list[Steps] = []
    for member in transform.transforms:
        steps = steps_of(member)
        if steps is None:
            raise refusal(member, "RandomApply may hold only flips, colour changes and policies.")
        if (steps.flips or steps.fill) and any(one.fill for one in members):
            raise refusal(member, "Inside RandomApply, it cannot follow a policy. Put it first.")
        members.append(steps)
    return Steps(
        _chance(transform.p, group("all", (one.program for one in members))),
        any(one.flips for one in members),
        any(one.colours for one in members),
        next((one.fill for one in members if one.fill), None),
    )


def _fill(transform: Any) -> tuple[int, ...]:
    fill = 0 if transform.fill is None else transform.fill
    levels = list(fill) if isinstance(fill, (list, tuple)) else [fill]
    if isinstance(fill, dict) or len(levels) not in (1, 3):
        raise refusal(transform, f"Its fill is {fill}. Give one level, or three.")
    return tuple(int(level) for level in levels) * (3 // len(levels))


class _Policy:
    def __init__(self, transform: Any) -> None:
        self._transform, self._name = transform, name_of(transform)
        self._filter = filter_of(transform, "nearest", "bilinear", "bicubic")
        self._bins = getattr(transform, "num_magnitude_bins", _AUTO_AUGMENT_BINS)
        self._is_v2 = hasattr(transform, "_AUGMENTATION_SPACE")
        self._space = self._magnitudes(_PROBE_SIDE)
        self._shifts_by_share = self._space != self._magnitudes(2 * _PROBE_SIDE)

    def program(self) -> str:
        transform = self._transform
        if self._name == "AutoAugment":
            policies = transform._policies if self._is_v2 else transform.policies
            return group("any", map(self._sub_policy, policies))
        bins = [transform.magnitude] if self._name == "RandAugment" else list(range(self._bins))
        if not -self._bins <= bins[0] < self._bins:
            raise refusal(transform, f"Its magnitude must be below its {self._bins} bins.")
        layer = group("any", (self._operation(name, bins) for name in self._space))
        return group("all", [layer] * getattr(transform, "num_ops", 1))

    def _sub_policy(self, stages: Iterable[tuple[str, float, int]]) -> str:
        return group("all", (_chance(p, self._operation(name, [at])) for name, p, at in stages))

    def _magnitudes(self, side: int) -> dict[str, tuple[list[float], bool]]:
        """For each operation its magnitudes, if it has any, and whether their sign is drawn."""
        if self._is_v2:
            makers = self._transform._AUGMENTATION_SPACE.items()
            space = {name: (make(self._bins, side, side), sign) for name, (make, sign) in makers}
        else:
            size = [] if self._name == "TrivialAugmentWide" else [(side, side)]
            space = self._transform._augmentation_space(self._bins, *size)
        return {
            name: (values.tolist() if values is not None and values.ndim else [], signed)
            for name, (values, signed) in space.items()
        }

    def _operation(self, name: str, bins: list[int]) -> str:
        magnitudes, signed = self._space[name]
        if not magnitudes:
            return _NOTHING if name == "Identity" else name
        values = [sign * magnitudes[at] for at in bins for sign in ((1, -1) if signed else (1,))]
        steps = [self._as_step(name, value) for value in values]
        return group("any", (_step(*step, interpolation=self._filter) for step in steps))

    def _as_step(self, name: str, magnitude: float) -> tuple[str, float]:
        if name.startswith("Shear"):  # It goes through an angle, which shows in the last bits.
            return name, math.tan(math.radians(math.degrees(math.atan(magnitude))))
        if name.startswith("Translate") and self._shifts_by_share:
            return f"{name}Rel", -magnitude / _PROBE_SIDE
        if name.startswith("Translate"):
            return name, -int(magnitude)
        if name in ("Brightness", "Color", "Contrast", "Sharpness"):
            return name, 1 + magnitude
        if name == "Solarize" and self._is_v2:
            return name, 255 * magnitude
        if name not in ("Solarize", "Posterize", "Rotate"):
            raise refusal(self._transform, f"Its operation {name} is not known.")
        return name, magnitude
