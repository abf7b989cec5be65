"""Every option at its limits on awkward sizes, for the sanitizers to watch."""

import numpy as np
import pytest

import daliforge_ops as ops
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same, picture, run

SIZES = [(h, w) for h in (1, 2, 3, 5, 33) for w in (1, 2, 3, 4, 6, 7, 8, 36)]
LIMITS = {
    "Rotate": 1e300,
    "ShearX": 100,
    "ShearY": 100,
    "TranslateX": 1e300,
    "TranslateYRel": 1e308,
    "Color": 1e6,
    "Contrast": 1e6,
    "Brightness": 1e6,
    "Sharpness": 1e6,
    "Posterize": 1e300,
    "Solarize": 1e300,
    "SolarizeAdd": 1e300,
    "Hue": 0.5,
}


@pytest.mark.parametrize("interpolation", cases.FILTERS)
def test_steps_leave_a_flat_image_of_the_fill_colour_flat(device, interpolation):
    chains = [[(name, sign * limit)] for name, limit in LIMITS.items() for sign in (1, -1)]
    chains += [*cases.CHAINS[:-1], [("GaussianBlur", 100)], [("GaussianBlur", 0)]]
    for size in SIZES:
        images = [np.full((*size, 3), cases.FILL, np.uint8) for _ in chains]
        found = run(ops.apply, device, images, chains, interpolation=interpolation, fill=cases.FILL)
        assert [c for c, x in zip(chains, found, strict=True) if (x != x[0, 0]).any()] == []


@pytest.mark.parametrize("policy", ["rand-m1000-mmax1000-mstd101-n32-p1", "rand-n14-t3aw", "3a"])
def test_the_longest_and_strongest_policies(device, policy):
    images = [picture(*size) for size in SIZES]
    options = {**cases.EVERYTHING, "policy": policy, "erase_count": 64, "std": 1e-6, "seed": 1}
    mirrored_twice = [image[:, ::-1].copy()[:, ::-1] for image in images]
    assert_same(run(ops.augment, device, images, **options), ops.augment(mirrored_twice, **options))


@pytest.mark.parametrize("size", [1, (2, 7), (300, 1), 40])
def test_crops_of_a_flat_image_are_flat(device, size):
    images = [np.full((*shape, 3), 77, np.uint8) for shape in SIZES]
    for function, options in [
        (ops.resize, {"interpolation": "random"}),
        (ops.resized_crop, {"scale": (0, 1e3), "ratio": (1e-6, 1e6)}),
        (ops.resized_crop, {"scale": (0, 0)}),
        (ops.center_crop, {"crop_pct": 0.01}),
    ]:
        assert np.unique(run(function, device, images, size=size, **options)).tolist() == [77]


@pytest.mark.parametrize("alpha", [1e-30, 1e6])
def test_soft_labels_sum_to_one(device, alpha):
    for size in SIZES:
        options = {"mixup_alpha": alpha, "cutmix_alpha": alpha, "mode": "elem", "seed": 2}
        _, targets = run(
            ops.mix, device, cases.pictures(5, *size), range(5), num_classes=5, **options
        )
        np.testing.assert_allclose(targets.sum(axis=1), 1, rtol=1e-6)
