"""The operators on one CPU core, beside timm's transforms on Pillow images, in one run.

    python benchmarks/operators_cpu.py

Needs daliforge-ops and timm. DALIFORGE_OPS_ISA=baseline turns AVX2 off. The clock is the process's
CPU time, so other work on the machine matters less.
"""

import statistics
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
import PIL.Image
import timm
import torch
from timm.data.transforms_factory import transforms_imagenet_train
from torchvision.transforms import Compose

import daliforge_ops

COUNT = 256
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
POLICY = "rand-m9-n2-p1-mstd0.5-inc1"


def rate(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return COUNT / statistics.median(times)


def compare(name: str, ours: Callable[[Any], object], transforms: list[Any], images: Any) -> None:
    """Both sides take one image at a time, as a DataLoader's worker does."""
    pictures, theirs = [PIL.Image.fromarray(image) for image in images], Compose(transforms)

    def each(function: Callable[[Any], object], inputs: Any) -> None:
        for item in inputs:
            function(item)

    our_rate = rate(lambda: each(ours, images[:, None]))
    their_rate = rate(lambda: each(theirs, pictures))
    ratio = our_rate / their_rate
    print(f"{name:<24}{our_rate:>8,.0f} images/s, timm {their_rate:>6,.0f}: {ratio:5.1f}x")


def compare_augment(name: str, crops: Any, interpolation: str, **recipe: Any) -> None:
    _, *transforms = transforms_imagenet_train(
        interpolation=interpolation,
        auto_augment=recipe.get("policy"),
        color_jitter=recipe.get("color_jitter"),
        re_prob=0.25,
        re_mode="pixel",
    ).transforms
    options = {"hflip": 0.5, "mean": MEAN, "std": STD, "erase_prob": 0.25, **recipe}
    options["interpolation"] = interpolation
    compare(name, lambda x: daliforge_ops.augment(x, **options), transforms, crops)


def main() -> None:
    torch.set_num_threads(1)
    print(f"timm {timm.__version__}, Pillow {PIL.__version__}")
    with (files("daliforge_ops") / "tests/data/photo.jpg").open("rb") as file:
        photo = np.array(PIL.Image.open(file))
    photos = np.broadcast_to(photo, (COUNT, *photo.shape))
    crops = daliforge_ops.resized_crop(photos, size=224, seed=0)

    compare_augment("RandAugment, bilinear", crops, "bilinear", policy=POLICY)
    compare_augment("RandAugment, bicubic", crops, "bicubic", policy=POLICY)
    compare_augment("jitter", crops, "bilinear", color_jitter=(0.4, 0.4, 0.4, 0.1))
    crop = transforms_imagenet_train(interpolation="bicubic").transforms[0]
    sources = daliforge_ops.resize(photos, (375, 500))
    compare("resized_crop", lambda x: daliforge_ops.resized_crop(x, size=224), [crop], sources)


if __name__ == "__main__":
    main()
