"""timm's own transforms for the arguments of `create_loader`, up to the uint8 tensor."""

from __future__ import annotations

from operator import methodcaller
from types import SimpleNamespace
from typing import Any

from ..._runtime.kit.arguments import is_several
from .stages import Recipe

_PASSED_ON = (
    *("is_training", "no_aug", "scale", "ratio", "hflip", "vflip", "color_jitter"),
    *("color_jitter_prob", "grayscale_prob", "gaussian_blur_prob", "auto_augment"),
    *("interpolation", "crop_pct", "crop_mode"),
)


def transform_of(given: SimpleNamespace, recipe: Recipe) -> Any:
    try:
        from timm.data import create_transform
        from torchvision.transforms import Compose, PILToTensor
    except ModuleNotFoundError as error:
        fix = "Without DALI, the loader runs timm's transforms: pip install 'daliforge-ops[timm]'."
        raise ModuleNotFoundError(f"{error}. {fix}", name=error.name) from error

    size = given.input_size
    theirs = create_transform(
        tuple(map(int, size)) if is_several(size) else int(size),
        mean=recipe.stages[-1].arguments["mean"][: recipe.channels],  # A policy fills with it.
        use_prefetcher=True,
        **{name: getattr(given, name) for name in _PASSED_ON},
    )
    gray = [methodcaller("convert", "L")] if recipe.channels == 1 else []
    # Earlier releases of timm end with a NumPy array, which could not be deferred.
    return Compose([*gray, *theirs.transforms[:-1], PILToTensor()])
