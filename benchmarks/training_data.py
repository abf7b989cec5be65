"""Makes the image folders that training.py measures on, from scikit-image's photographs.

python benchmarks/training_data.py {jpegs,learnable,million} DIR
"""

import argparse
import functools
import multiprocessing
import os
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")


@functools.cache
def photograph(number: int) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, PHOTOGRAPHS[number % len(PHOTOGRAPHS)])())


@functools.cache
def noise() -> np.ndarray:
    return np.random.default_rng(0).integers(-24, 25, 1 << 22, np.int16)


def write_view(path: Path, number: int, size: tuple[int, int], smallest: float) -> None:
    """A random part of a photograph, with noise that brings a 500x375 JPEG to ImageNet's size."""
    random = np.random.default_rng(number)
    source = photograph(number)
    width, height = np.array(source.size) * random.uniform(smallest, 1)
    left, top = random.uniform(0, source.width - width), random.uniform(0, source.height - height)
    view = np.asarray(source.resize(size, box=(left, top, left + width, top + height)))
    start = random.integers(noise().size - view.size)
    noisy = (view + noise()[start : start + view.size].reshape(view.shape)).clip(0, 255)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noisy.astype(np.uint8)).save(path, quality=90)


def write_views(
    root: Path, counts: tuple[int, int], size: tuple[int, int], smallest: float
) -> None:
    """An image's class is the photograph that it shows."""
    splits = ["train"] * counts[0] + ["val"] * counts[1]
    jobs = [
        (root / split / PHOTOGRAPHS[n % len(PHOTOGRAPHS)] / f"{n}.jpg", n, size, smallest)
        for n, split in enumerate(splits)
    ]
    for job in jobs[: len(PHOTOGRAPHS)]:  # Loads what the workers then share.
        write_view(*job)
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(write_view, jobs[len(PHOTOGRAPHS) :], chunksize=16)


def write_million(root: Path) -> None:
    """A thousand classes of a thousand names, each class's being hard links to one image."""
    for number in range(1000):
        first = root / "train" / f"n{number:08}" / f"n{number:08}_0.JPEG"
        write_view(first, number, (500, 375), 0.6)
        for copy in range(1, 1000):
            os.link(first, f"{first.parent}/n{number:08}_{copy}.JPEG")


MAKERS = {
    "jpegs": lambda root: write_views(root, (8192, 1024), (500, 375), 0.6),
    "learnable": lambda root: write_views(root, (2048, 512), (96, 72), 0.15),
    "million": write_million,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=MAKERS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    MAKERS[arguments.kind](arguments.folder)
