"""The operators on a GPU, beside stock DALI and a plain device copy, in one run.

    python benchmarks/operators_gpu.py [--json FILE]

Needs daliforge-ops with its DALI, PyTorch and Pillow. Inputs are crops of a photograph, already on
the device, and rotate through more memory than the cache holds.
"""

import argparse
import itertools
import json
import logging
import statistics
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nvidia import dali
from nvidia.dali.auto_aug import rand_augment
from PIL import Image

import daliforge_ops
from daliforge_ops import fn

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FINISH: dict[str, Any] = {"hflip": 0.5, "mean": MEAN, "std": STD, "dtype": "float16"}
JITTER = {**FINISH, "color_jitter": (0.4, 0.4, 0.4, 0.1)}
# p=1 and bilinear, because DALI's rand_augment always applies what it draws, and bilinearly.
RAND = {**FINISH, "policy": "rand-m9-n2-p1-mstd0.5-inc1", "erase_prob": 0.25}
SHAPES = [(256, 224), (32, 224), (1024, 224), (256, 512)]
ROTATION_BYTES = 200e6

Graph = Callable[[Any], Any]


def make_batches(count: int, size: int | tuple[int, int]) -> list[Any]:
    with (files("daliforge_ops") / "tests/data/photo.jpg").open("rb") as file:
        photo = torch.from_numpy(np.array(Image.open(file))).cuda().expand(count, -1, -1, -1)
    batches = [daliforge_ops.resized_crop(photo, size=size, seed=0)]
    while len(batches) < 2 or len(batches) * batches[0].numel() < ROTATION_BYTES:
        batches.append(daliforge_ops.resized_crop(photo, size=size, seed=len(batches)))
    torch.cuda.synchronize()
    return batches


def pipeline_rate(graph: Graph, batches: list[Any]) -> float:
    """Images a second through a whole pipeline, with whichever of DALI's executors suits it."""
    return max(executor_rate(graph, batches, dynamic) for dynamic in (False, True))


def executor_rate(graph: Graph, batches: list[Any], dynamic: bool) -> float:
    lists = [dali.tensors.TensorListGPU(batch, layout="HWC") for batch in batches]
    source = itertools.cycle(lists)

    def define() -> Any:
        # The lists carry their layout. Given one here too, DALI checks every sample in Python.
        return graph(dali.fn.external_source(lambda: next(source), device="gpu", no_copy=True))

    # Only DALI's rand_augment needs conditional execution.
    pipeline = dali.pipeline_def(enable_conditionals=graph is dali_rand_augment)(define)(
        batch_size=len(batches[0]), num_threads=4, device_id=0, seed=1, exec_dynamic=dynamic
    )
    pipeline.build()

    def timed(seconds: float) -> float:
        torch.cuda.synchronize()
        start, runs = time.perf_counter(), 0
        while runs < 5 or time.perf_counter() - start < seconds:
            pipeline.run()
            runs += 1
        torch.cuda.synchronize()
        return runs * len(batches[0]) / (time.perf_counter() - start)

    timed(0.1)
    return statistics.median(timed(0.2) for _ in range(3))


def device_time(work: Callable[[Any], object], batches: list[Any]) -> float:
    """The median microseconds that the GPU spends on a call, with its uploads and launch gaps."""
    times = []
    for batch in itertools.islice(itertools.cycle(batches), 45):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(4_000_000)  # so that the host has queued everything by `start`
        start.record()
        work(batch)
        stop.record()
        stop.synchronize()
        times.append(1000 * start.elapsed_time(stop))
    return float(statistics.median(times[5:]))


def copy_time(batches: list[Any]) -> float:
    """A copy that moves as many bytes as reading uint8 and writing float16 does."""
    size = batches[0].numel() * 3 // 2
    sources = [torch.randint(0, 256, (size,), dtype=torch.uint8, device="cuda") for _ in batches]
    return device_time(torch.clone, sources)


def dali_finish(images: Any) -> Any:
    return dali.fn.crop_mirror_normalize(
        images,
        mirror=dali.fn.random.coin_flip(),
        mean=[255 * value for value in MEAN],
        std=[255 * value for value in STD],
        dtype=dali.types.FLOAT16,
    )


def dali_jitter(images: Any) -> Any:
    factors = {
        name: dali.fn.random.uniform(range=(0.6, 1.4))
        for name in ("brightness", "contrast", "saturation")
    }
    hue = dali.fn.random.uniform(range=(-36, 36))
    return dali_finish(dali.fn.color_twist(images, hue=hue, **factors))


def dali_rand_augment(images: Any) -> Any:
    """Erases before normalising and with a constant, as DALI's erase has no float16 or noise."""
    images = rand_augment.rand_augment(
        images, n=2, m=9, num_magnitude_bins=11, max_translate_abs=100
    )
    erased = dali.fn.random.coin_flip(probability=0.25)
    images = dali.fn.erase(
        images,
        anchor=dali.fn.random.uniform(range=(0, 0.5), shape=[2]),
        shape=dali.fn.random.uniform(range=(0.25, 0.55), shape=[2]) * erased,
        normalized=True,
    )
    return dali_finish(images)


def dali_resize(images: Any) -> Any:
    return dali.fn.resize(
        images, size=(224, 224), interp_type=dali.types.INTERP_CUBIC, antialias=True
    )


def compare(name: str, ours: Graph, theirs: Graph, batches: list[Any]) -> dict[str, Any]:
    count, height, width, _ = batches[0].shape
    rates = {"ours": pipeline_rate(ours, batches), "dali": pipeline_rate(theirs, batches)}
    ratio = rates["ours"] / rates["dali"]
    print(
        f"{name:<28}{count:>5} x {height}x{width}  pipeline {rates['ours']:>11,.0f} images/s, "
        f"DALI {rates['dali']:>9,.0f}: {ratio:6.1f}x",
        flush=True,
    )
    return {"work": name, "batch": [count, height, width], **rates, "ratio": ratio}


def kernels(name: str, options: dict[str, Any], batches: list[Any]) -> dict[str, Any]:
    count, height, width, _ = batches[0].shape
    seeds = itertools.count()
    ours = device_time(lambda x: daliforge_ops.augment(x, **options, seed=next(seeds)), batches)
    copy = copy_time(batches)
    print(
        f"{name:<28}{count:>5} x {height}x{width}  kernels  {ours:>11.1f} us,       "
        f"copy {copy:>9.1f}: {ours / copy:6.1f}x",
        flush=True,
    )
    return {"work": name, "batch": [count, height, width], "kernels_us": ours, "copy_us": copy}


def measure() -> list[dict[str, Any]]:
    rows = []
    for count, side in SHAPES:
        batches = make_batches(count, side)
        rows += [
            compare("RandAugment", lambda x: fn.augment(x, **RAND), dali_rand_augment, batches),
            kernels("RandAugment", RAND, batches),
        ]
    batches = make_batches(*SHAPES[0])
    rows += [
        kernels("RandAugment, bicubic", {**RAND, "interpolation": "bicubic"}, batches),
        compare("jitter", lambda x: fn.augment(x, **JITTER), dali_jitter, batches),
        kernels("jitter", JITTER, batches),
        compare("flip and normalise", lambda x: fn.augment(x, **FINISH), dali_finish, batches),
        kernels("flip and normalise", FINISH, batches),
        compare("RandAugment / no operator", lambda x: fn.augment(x, **RAND), lambda x: x, batches),
    ]
    batches = make_batches(256, (375, 500))
    return [
        *rows,
        compare("resized_crop", lambda x: fn.resized_crop(x, size=224), dali_resize, batches),
        compare("resize", lambda x: fn.resize(x, size=224), dali_resize, batches),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    path = parser.parse_args().json
    logging.captureWarnings(True)  # DALI's rand_augment warns of its own deprecated calls
    setting = {"gpu": torch.cuda.get_device_name(), "dali": dali.__version__}
    print(f"{setting['gpu']}, DALI {setting['dali']}")
    rows = measure()
    if path:
        path.write_text(json.dumps({"format": 1, **setting, "rows": rows}, indent=1))


if __name__ == "__main__":
    main()
