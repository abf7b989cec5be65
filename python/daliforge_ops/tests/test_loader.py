"""The DataLoader on each device, against the array functions on the CPU."""

import numpy as np
import pytest

import daliforge_ops as ops
from daliforge_ops.tests import cases

REASON = "this test needs PyTorch: install daliforge-ops[torch]"


def test_a_loader_gives_pillows_pixels_and_the_labels(device):
    torch = pytest.importorskip("torch", reason=REASON)
    transforms = pytest.importorskip("torchvision.transforms", reason=REASON)
    from daliforge_ops.data import DataLoader

    with np.load(cases.STORED_JPEGS) as stored:
        names = ["420", "444", "gray", "progressive", "png", "restarts"]
        files = [(stored[name].tobytes(), label) for label, name in enumerate(names)]
        expected = ops.resize([stored[f"{name}.pixels"] for name in names], (20, 24), "bilinear")
    where = "cuda" if device == "gpu" else "cpu"
    steps = transforms.Compose([transforms.Resize((20, 24)), transforms.PILToTensor()])
    loader = DataLoader(
        files, 4, transform=steps, device=where, decoder="daliforge", mode="translated"
    )
    for _ in range(2):
        images, labels = map(torch.cat, zip(*loader, strict=True))
        assert images.device.type == labels.device.type == where
        assert labels.tolist() == list(range(len(names)))
        cases.assert_same(images.permute(0, 2, 3, 1).cpu().numpy(), np.stack(expected))
