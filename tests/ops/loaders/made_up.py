"""Small data sets whose pixels say which sample they are."""

import contextlib
import io
import multiprocessing
import tarfile

import numpy as np
import torch
from PIL import Image

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RAW = {"mean": 0.0, "std": 1 / 255, "device": DEVICE}  # Leaves the pixels on the 0-255 scale.
COUNT = 50


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def numbered(number):
    """Its red channel is its number, whatever the crop. The other two show the crop."""
    pixels = np.random.default_rng(number).integers(0, 256, (20, 24, 3), np.uint8)
    pixels[..., 0] = number
    return encode(Image.fromarray(pixels), "PNG")


def write_numbered(root, count):
    """Sample n is of class n // 10."""
    for number in range(count):
        write(root / f"class{number // 10}" / f"{number}.png", numbered(number))
    return root


def write_shard(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def textured(width=83, height=61, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 11, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def numbers(batches):
    return [round(value) for images, _ in batches for value in images[:, 0, 0, 0].tolist()]


def same(first, second):
    pairs = list(zip(first, second, strict=True))
    return bool(pairs) and all(
        torch.equal(a, b) for x, y in pairs for a, b in zip(x, y, strict=True)
    )


@contextlib.contextmanager
def forked(work):
    """A child that does `work`, and is killed when the block ends."""

    def child():
        torch.set_num_threads(1)  # As a DataLoader's worker does.
        work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def status_when_forked(work, seconds):
    """The exit status of a forked child that does `work`, or None if it takes longer."""
    with forked(work) as process:
        process.join(seconds)
        return process.exitcode
