"""The independent reference: timm's and torchvision's operations on Pillow images.

Run as a script, it writes the results that the shim's tests keep.
"""

import sys

import numpy as np
from PIL import Image
from timm.data.auto_augment import NAME_TO_OP
from torchvision.transforms import functional

from daliforge_ops.tests import cases

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
OPERATIONS = {
    **NAME_TO_OP,
    "Hue": lambda image, factor, **_: functional.adjust_hue(image, factor),
    "Grayscale": lambda image, **_: functional.rgb_to_grayscale(image, 3),
}


def apply(array, steps, interpolation="bilinear", fill=(128, 128, 128)):
    """A step is (name, argument), or (name, argument, interpolation)."""
    image = Image.fromarray(np.ascontiguousarray(array))
    for name, value, *own in steps:
        if name in ("Posterize", "SolarizeAdd"):
            value = int(value)
        values = () if value is None else (value,)
        resample = FILTERS[own[0] if own else interpolation]
        image = OPERATIONS[name](image, *values, resample=resample, fillcolor=fill)
    return np.asarray(image)


def resize(array, size, interpolation):
    image = Image.fromarray(np.ascontiguousarray(array))
    return np.asarray(image.resize(size[::-1], FILTERS[interpolation]))


def stored_results():
    image = cases.picture(*cases.STORED_SIZE)
    steps = [[apply(image, chain, f, cases.FILL) for chain in cases.CHAINS] for f in cases.FILTERS]
    resizes = {
        f"{f}-{height}x{width}": resize(image, (height, width), f)
        for f in cases.FILTERS
        for height, width in cases.RESIZES
    }
    return {"steps": np.array(steps), **resizes}


if __name__ == "__main__":
    np.savez_compressed(sys.argv[1], **stored_results())
