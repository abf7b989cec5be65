"""Runs our DataLoader and PyTorch's on one data set, with the same seeds, and compares them."""

import io
import random

import numpy as np
import torch
from made_up import DEVICE, encode, textured
from PIL import Image
from torch.utils import data

from daliforge_ops.data import DataLoader

SIZES = [(83, 61), (40, 97), (32, 32), (19, 45), (130, 70), (64, 48)]
JPEGS = [
    encode(textured(*size, n).convert("L" if n == 3 else "RGB"), "JPEG", subsampling=n % 3)
    for n, size in enumerate(SIZES)
]


class Photos(data.Dataset):
    """It opens its images itself, as most data sets do."""

    def __init__(self, work, files=JPEGS, mode="RGB"):
        self.work, self.files, self.mode = work, files, mode

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file = self.files[index]
        with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as image:
            return self.work(image.convert(self.mode) if self.mode else image), index


def seed_all(seed=1):
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def assert_alike(found, expected, exact=False):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert found.device.type == DEVICE
        tolerance = {"rtol": 0, "atol": 0} if exact or DEVICE == "cpu" else {}
        torch.testing.assert_close(found.cpu(), expected, equal_nan=True, **tolerance)
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_alike(list(found.values()), list(expected.values()), exact)
    elif isinstance(expected, (list, tuple)):
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other, exact)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif hasattr(expected, "__dict__") and not isinstance(expected, Image.Image):
        assert_alike(vars(found), vars(expected), exact)
    else:
        assert found == expected


def outcome(loader, epochs):
    """The batches, and the draw that comes after them."""
    batches = [list(loader) for _ in range(epochs)]
    assert batches[0]
    return batches, torch.rand(()).item()


def compare(dataset, batch_size=3, *, epochs=1, mode="deferred", **options):
    """Returns the report."""
    results = []
    for kind, own in ((data.DataLoader, {}), (DataLoader, {"mode": mode})):
        seed_all()
        loader = kind(dataset, batch_size, **options, **own)
        results.append(outcome(loader, epochs))
    assert_alike(results[1], results[0])
    return loader.report()


def assert_deferred(report):
    assert report["reasons"] == {}
    assert report["deferred"] == report["images"] > 0
