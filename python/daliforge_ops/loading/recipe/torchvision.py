"""Translates a torchvision transform, v1 or v2, into a `Recipe`.

Only what gives torchvision's pixels and distributions is translated. The operators follow Pillow,
and torchvision rounds differently for a tensor, so the form of the image is tracked.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..._native_extras import draws
from .stages import Recipe, Stage
from .torchvision_steps import Steps, filter_of, group, name_of, refusal, steps_of

_DTYPES = {
    torch.uint8: "uint8",
    torch.float16: "float16",
    torch.bfloat16: "float32",
    torch.float32: "float32",
}
_LEVELS = 255


def recipe_of(transforms: Sequence[Any]) -> Recipe:
    """Raises `UnsupportedError` with the name of the first transform that has no translation."""
    flat = list(_flattened(transforms))
    translation = _Translation()
    for transform in flat:
        translation.add(transform)
    summary = " > ".join(" ".join(repr(transform).split()) for transform in flat)
    return translation.finish(summary or "no transform")


def is_random(recipe: Recipe) -> bool:
    return any(
        given.get("crop") == "random"
        or given.get("window") in ("random", "padded")
        or given.get("erase_prob")
        or {"chance", "any", "shuffled"} & set(given.get("program", "").split())
        for _, given, _ in recipe.stages
    )


def _flattened(transforms: Sequence[Any]) -> Iterator[Any]:
    for transform in transforms:
        name = name_of(transform)
        if name in ("Compose", "Sequential"):
            yield from _flattened(getattr(transform, "transforms", transform))
        elif name == "ImageClassification":  # What a model's `weights.transforms()` gives.
            from torchvision import transforms as v1

            yield v1.Resize(transform.resize_size, transform.interpolation)
            yield v1.CenterCrop(transform.crop_size)
            yield v1.ToTensor()
            yield v1.Normalize(transform.mean, transform.std)
        elif transform is not None and name not in ("Identity", "ToPureTensor"):
            yield transform


class _Translation:
    def __init__(self) -> None:
        self._stages: list[Stage] = []
        self._steps: list[Steps] = []  # These three will make the next `augment` stage.
        self._normalize: dict[str, list[float]] = {}
        self._erase: dict[str, Any] = {}
        self._dtype: torch.dtype | None = None  # None while it is a Pillow image.
        self._white = _LEVELS  # The value that level 255 has become.
        self._channels = 3
        self._on_tensors: list[str] = []  # What torchvision would compute on a uint8 tensor.

    def add(self, transform: Any) -> None:
        if steps := steps_of(transform):
            self._add_steps(transform, steps)
        elif translate := _TRANSLATORS.get(name_of(transform)):
            translate(self, transform)
        else:
            raise refusal(transform, "It has no exact translation.")

    def finish(self, summary: str) -> Recipe:
        dtype = self._dtype or torch.uint8
        output: dict[str, Any] = {"dtype": _DTYPES[dtype], "layout": "CHW", "any_mean": True}
        if dtype.is_floating_point:
            given = {"mean": [0.0] * 3, "std": [1.0] * 3, **self._normalize}
            output |= {name: [one / self._white for one in each] for name, each in given.items()}
        self._end_stage(output)
        for operator, arguments, _ in self._stages:  # A value out of range is refused now.
            draws(operator, dict(arguments), 0, (), (1, 1))
        random_crop = self._stages[0].arguments.get("crop") == "random"
        return Recipe(
            tuple(self._stages),
            summary,
            dtype,
            self._channels,
            not random_crop,
            " and ".join(self._on_tensors),
        )

    def _add_stage(self, operator: str, arguments: dict[str, Any]) -> None:
        self._stages.append(Stage(operator, arguments, seed=len(self._stages) + 1))

    def _end_stage(self, output: dict[str, Any] | None = None) -> None:
        if output or self._steps or self._erase:
            arguments = {
                "program": group("all", (steps.program for steps in self._steps)),
                "fill": next((steps.fill for steps in self._steps if steps.fill), (0, 0, 0)),
                **self._erase,
                **(output or {"dtype": "uint8", "layout": "HWC"}),
            }
            self._add_stage("augment", arguments)
            self._steps, self._erase = [], {}

    def _end_stage_in_levels(self, following: Any) -> None:
        if self._normalize:
            raise refusal(following, "Put it before Normalize.")
        if self._erase.get("erase_mode") == "pixel":
            raise refusal(following, "Put it before RandomErasing(value='random').")
        self._end_stage()

    def _require_levels(self, transform: Any) -> None:
        """v2 recipes usually start with ToImage, so a uint8 tensor is taken for a Pillow image."""
        if self._dtype is None:
            return
        if self._dtype != torch.uint8:
            fix = "It is not translated for floats. Put it before ToTensor or ToDtype."
            raise refusal(transform, fix)
        if self._erase:
            raise refusal(transform, "Put it before RandomErasing.")
        if not getattr(transform, "antialias", True):
            raise refusal(transform, "Only antialias=True is translated.")
        self._on_tensors.append(name_of(transform))

    def _require_tensor(self, transform: Any, *, floats: bool = False) -> None:
        if self._dtype is None or (floats and not self._dtype.is_floating_point):
            fix = "Put ToTensor, or ToImage and ToDtype(torch.float32, scale=True), before it."
            raise refusal(transform, fix)

    def _add_steps(self, transform: Any, steps: Steps) -> None:
        if steps.colours:
            self._require_levels(transform)
        if steps.fill and self._channels == 1 and len(set(steps.fill)) > 1:
            raise refusal(transform, "The image has one channel here, so give one level as fill.")
        # A stage flips before all else, which only a warp would notice, and has one fill colour.
        if (steps.flips or steps.fill) and any(one.fill for one in self._steps):
            erase, self._erase = self._erase, {}
            self._end_stage()
            self._erase = erase
        self._steps.append(steps)

    def grayscale(self, transform: Any) -> None:
        self._add_steps(transform, Steps("Grayscale", colours=True))
        self._channels = transform.num_output_channels

    def resize(self, transform: Any) -> None:
        if transform.max_size is not None:
            raise refusal(transform, "Its max_size has no translation.")
        sides = [transform.size] if isinstance(transform.size, int) else list(transform.size)
        crop = "center" if len(sides) == 1 else "squash"
        size = sides * (2 // len(sides))
        self._add_resize(transform, crop=crop, size=size, size_before_crop=size, window="whole")

    def random_resized_crop(self, transform: Any) -> None:
        ranges = {"scale": sorted(transform.scale), "ratio": sorted(transform.ratio)}
        self._add_resize(transform, crop="random", size=list(transform.size), **ranges)

    def _add_resize(self, transform: Any, **arguments: Any) -> None:
        self._require_levels(transform)
        self._end_stage()
        interpolation = filter_of(transform, "bilinear", "bicubic")
        self._add_stage("resize", {**arguments, "interpolation": interpolation})

    def center_crop(self, transform: Any) -> None:
        self._add_window(transform, window="center")

    def random_crop(self, transform: Any) -> None:
        padding = transform.padding or 0
        sides = [padding] if isinstance(padding, int) else list(padding)
        if "v2" in type(transform).__module__ and len(sides) == 4:
            sides[1], sides[2] = sides[2], sides[1]  # It keeps them as left, right, top, bottom.
        fill = transform.fill
        black = not any(fill) if isinstance(fill, (list, tuple)) else not fill
        pads = any(sides) or transform.pad_if_needed
        if pads and not (black and transform.padding_mode == "constant"):
            raise refusal(transform, "Only fill=0 with padding_mode='constant' is translated.")
        window = "padded" if transform.pad_if_needed else "random"
        self._add_window(transform, window=window, padding=sides * (4 // len(sides)))

    def _add_window(self, transform: Any, **arguments: Any) -> None:
        """After a Resize, only the pixels that are kept are computed."""
        self._end_stage_in_levels(transform)
        resize: Any = {"crop": "keep", "interpolation": "bilinear"}
        if self._stages and self._stages[-1].arguments.get("window") == "whole":
            resize = self._stages.pop().arguments
        self._add_stage("resize", {**resize, **arguments, "size": list(transform.size)})

    def to_tensor(self, transform: Any) -> None:
        if self._dtype is not None:
            raise refusal(transform, "The image is a tensor already. Remove it.")
        self._dtype = torch.uint8
        if name_of(transform) == "ToTensor":
            self._dtype, self._white = torch.float32, 1

    def to_dtype(self, transform: Any) -> None:
        self._require_tensor(transform)
        dtype = transform.dtype
        if isinstance(dtype, dict) or dtype not in _DTYPES:
            raise refusal(transform, "Choose one of uint8, float16, bfloat16 and float32.")
        if self._dtype != torch.uint8 and dtype == torch.uint8:
            raise refusal(transform, "Going from floats back to uint8 has no translation.")
        if self._dtype == torch.uint8 and dtype != torch.uint8:
            self._white = 1 if getattr(transform, "scale", True) else _LEVELS
        self._dtype = dtype

    def normalize(self, transform: Any) -> None:
        self._require_tensor(transform, floats=True)
        if self._normalize:
            raise refusal(transform, "It comes twice. Combine the two into one.")
        if self._erase:
            self._end_stage_in_levels(transform)
        for name in ("mean", "std"):
            values = torch.as_tensor(getattr(transform, name), dtype=torch.float64).flatten()
            if len(values) not in (1, self._channels):
                fix = f"Its {name} has {len(values)} values for {self._channels} channel(s)."
                raise refusal(transform, fix)
            self._normalize[name] = values.tolist() * (3 // len(values))

    def erase(self, transform: Any) -> None:
        noise = transform.value is None or isinstance(transform.value, str)
        self._require_tensor(transform, floats=noise)
        if not noise and torch.as_tensor(transform.value).any():
            raise refusal(transform, f"Its value is {transform.value}. Choose 0 or 'random'.")
        if self._erase:
            raise refusal(transform, "It comes twice. Keep one.")
        self._erase = {
            "erase_prob": transform.p,
            "erase_mode": "pixel" if noise else "const",
            "erase_scale": sorted(transform.scale),
            "erase_ratio": sorted(transform.ratio),
        }


_TRANSLATORS = {
    "Resize": _Translation.resize,
    "RandomResizedCrop": _Translation.random_resized_crop,
    "CenterCrop": _Translation.center_crop,
    "RandomCrop": _Translation.random_crop,
    "Grayscale": _Translation.grayscale,
    "ToTensor": _Translation.to_tensor,
    "PILToTensor": _Translation.to_tensor,
    "ToImage": _Translation.to_tensor,
    "ToDtype": _Translation.to_dtype,
    "ConvertImageDtype": _Translation.to_dtype,
    "Normalize": _Translation.normalize,
    "RandomErasing": _Translation.erase,
}
