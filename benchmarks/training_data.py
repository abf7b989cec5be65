"""Makes the image folders that training.py measures on, from scikit-image's photographs.

python benchmarks/training_data.py {jpegs,learnable,million} DIR
"""

import argparse
import functools
import multiprocessing
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
# These follow a sample of 1,000 of ImageNet's training files.
SAMPLINGS = {"4:4:4": 0.762, "4:2:0": 0.203, "gray": 0.023, "4:2:2": 0.012}
SIZES = [(500, 375), (500, 333), (375, 500), (200, 150), (640, 480), (1024, 768), (2048, 1536)]
SHARES_OF_SIZES = [0.38, 0.27, 0.17, 0.1, 0.055, 0.02, 0.005]


@functools.cache
def photograph(number: int) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, PHOTOGRAPHS[number % len(PHOTOGRAPHS)])())


@functools.cache
def noise() -> np.ndarray:
    return np.random.default_rng(0).integers(-24, 25, 1 << 24, np.int16)


def view(number: int, size: tuple[int, int], smallest: float, noisiness: float) -> Image.Image:
    """A random part of a photograph, with noise in place of the detail that enlarging lacks."""
    random = np.random.default_rng(number)
    source = photograph(number)
    width, height = np.array(source.size) * random.uniform(smallest, 1)
    left, top = random.uniform(0, source.width - width), random.uniform(0, source.height - height)
    part = np.asarray(source.resize(size, box=(left, top, left + width, top + height)))
    start = random.integers(noise().size - part.size)
    added = noisiness * noise()[start : start + part.size].reshape(part.shape)
    return Image.fromarray((part + added).clip(0, 255).astype(np.uint8))


def write_small(path: Path, number: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    view(number, (96, 72), 0.15, 1).save(path, quality=90)


def write_like_imagenet(path: Path, number: int) -> None:
    """ImageNet's mix: mostly 4:4:4 at quality 96, with Huffman tables of its own in each file."""
    random = np.random.default_rng([1, number])
    size = SIZES[random.choice(len(SIZES), p=SHARES_OF_SIZES)]
    image = view(number, size, 0.6, random.uniform(0, 0.5))
    sampling = random.choice(list(SAMPLINGS), p=list(SAMPLINGS.values()))
    options = {"subsampling": str(sampling)} if sampling != "gray" else {}
    usual = sampling == "4:4:4" and random.random() < 0.88
    quality = 96 if usual else int(random.integers(70, 101))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.convert("RGB" if options else "L").save(path, quality=quality, optimize=True, **options)


def write_views(root: Path, counts: tuple[int, int], write: Callable[[Path, int], None]) -> None:
    """An image's class is the photograph that it shows."""
    splits = ["train"] * counts[0] + ["val"] * counts[1]
    jobs = [
        (root / split / PHOTOGRAPHS[n % len(PHOTOGRAPHS)] / f"{n}.jpg", n)
        for n, split in enumerate(splits)
    ]
    for job in jobs[: len(PHOTOGRAPHS)]:  # Loads what the workers then share.
        write(*job)
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(write, jobs[len(PHOTOGRAPHS) :], chunksize=16)


def write_million(root: Path) -> None:
    """A thousand classes of a thousand names, each class's being hard links to one image."""
    for number in range(1000):
        first = root / "train" / f"n{number:08}" / f"n{number:08}_0.JPEG"
        write_like_imagenet(first, number)
        for copy in range(1, 1000):
            os.link(first, f"{first.parent}/n{number:08}_{copy}.JPEG")


MAKERS = {
    "jpegs": lambda root: write_views(root, (8192, 1024), write_like_imagenet),
    "learnable": lambda root: write_views(root, (2048, 512), write_small),
    "million": write_million,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=MAKERS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    MAKERS[arguments.kind](arguments.folder)
