"""Byte for byte against live Pillow, timm and torchvision, on each device."""

import os

import numpy as np
import pytest
import reference
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from timm.data.transforms_factory import transforms_imagenet_eval

import daliforge_ops as ops
from daliforge_ops import _options
from daliforge_ops._native_extras import draws
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same, run

thorough = settings(
    max_examples=int(os.environ.get("DALIFORGE_TEST_EXAMPLES", 300)),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
sides = st.integers(1, 8) | st.integers(1, 90)
filters = st.sampled_from(cases.FILTERS)


@st.composite
def images(draw):
    """Noise, flat, of two levels, of a narrow range, or with ramps."""
    shape = (draw(sides), draw(sides), 3)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    low, high = sorted(random.integers(0, 256, 2))
    kinds = [
        random.integers(0, 256, shape),
        np.broadcast_to(random.integers(0, 256, 3), shape),
        random.choice([0, 255], shape),
        random.integers(low, high + 1, shape),
        cases.picture(*shape[:2]),
    ]
    return kinds[draw(st.integers(0, len(kinds) - 1))].astype(np.uint8, order="C")


def step(names, values):
    return st.tuples(st.sampled_from(names.split()), values)


def usual_or_extreme(usual, extreme):
    return st.floats(-usual, usual) | st.floats(-extreme, extreme) | st.integers(-2, 2)


steps = st.one_of(
    step("AutoContrast Equalize Invert Grayscale", st.none()),
    step("Posterize PosterizeIncreasing", st.integers(-1, 9)),
    step("Solarize SolarizeAdd", st.integers(-300, 300)),
    step("Color Contrast Brightness Sharpness Desaturate", usual_or_extreme(2, 1e6)),
    step("Hue", st.floats(-0.5, 0.5)),
    step("GaussianBlur", st.floats(0, 3) | st.floats(0, 100)),
    step("Rotate", usual_or_extreme(30, 1e9) | st.integers(-24, 24).map(lambda n: 15.0 * n)),
    step("ShearX ShearY", usual_or_extreme(0.3, 100)),
    step("TranslateX TranslateY", usual_or_extreme(30, 1e12)),
    step("TranslateXRel TranslateYRel", usual_or_extreme(0.45, 1e6)),
)


@thorough
@given(images(), st.lists(st.lists(steps, max_size=7), min_size=1, max_size=4), filters)
def test_chains_of_steps(device, image, chains, interpolation):
    batch = np.stack([image] * len(chains))
    found = run(ops.apply, device, batch, chains, interpolation=interpolation, fill=cases.FILL)
    assert_same(found, [reference.apply(image, c, interpolation, cases.FILL) for c in chains])


@thorough
@given(images(), st.tuples(sides, sides), filters)
def test_resize(device, image, size, interpolation):
    found = run(ops.resize, device, image[None], size, interpolation)
    assert_same(found[0], reference.resize(image, size, interpolation))


@thorough
@given(
    images(),
    st.integers(2, 40) | st.tuples(st.integers(2, 40), st.integers(2, 40)),
    st.sampled_from([0.5, 0.7, 0.8, 0.875, 0.95, 1.0, 1.15]),
    st.sampled_from(["center", "squash"]),
    filters,
)
def test_center_crop_is_timms_evaluation_transform(device, image, size, pct, mode, interpolation):
    options = {"crop_pct": pct, "crop_mode": mode, "interpolation": interpolation}
    theirs = transforms_imagenet_eval(size, **options, use_prefetcher=True)(Image.fromarray(image))
    found = run(ops.center_crop, device, image[None], size=size, **options)
    assert_same(found[0], np.asarray(theirs).transpose(1, 2, 0))


@pytest.fixture(scope="module")
def photo():
    return np.asarray(Image.open(cases.STORED.with_name("photo.jpg")))


def test_resized_crop_is_pillows_resize_of_the_drawn_box(device, photo):
    options = {"size": (224, 192), "scale": (0.08, 1), "ratio": (0.5, 2), "interpolation": "random"}
    found = run(ops.resized_crop, device, np.stack([photo] * 24), **options, seed=1)
    drawn = draws("resize", _options.resized_crop(**options), 1, range(24), photo.shape[:2])
    for image, ((top, left, bottom, right), interpolation) in zip(found, drawn, strict=True):
        crop = photo[top:bottom, left:right]
        assert_same(image, reference.resize(crop, (224, 192), interpolation))


@pytest.mark.parametrize("policy", ["rand-m9-n3-p1-mstd0.5-inc1", "rand-t3aw", "original", "3a"])
def test_augment_is_pillow_doing_the_drawn_steps(device, photo, policy):
    image = photo[40:190, 100:281]
    options = {**cases.EVERYTHING, "policy": policy, "erase_mode": "const", "fill": cases.FILL}
    options |= {"dtype": "uint8", "layout": "HWC"}
    found = run(ops.augment, device, np.stack([image] * 48), **options, seed=2)
    drawn = draws("augment", _options.augment(options), 2, range(48), image.shape[:2])
    for ours, (hflip, vflip, chain, boxes) in zip(found, drawn, strict=True):
        flipped = image[:: -1 if vflip else 1, :: -1 if hflip else 1]
        expected = reference.apply(flipped, chain, fill=cases.FILL).copy()
        for top, left, bottom, right in boxes:
            expected[top:bottom, left:right] = 0
        assert_same(ours, expected)


def test_every_colour(device):
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    for chain in ([("Hue", 0.3)], [("Color", 1.37)]):
        found = run(ops.apply, device, colours[None], [chain])
        assert np.array_equal(found[0], reference.apply(colours, chain))


def test_an_8k_image(device, photo):
    """Its luma sums to over 2^32."""
    image = np.tile(photo | 128, (15, 18, 1))[:4320, :7680]
    chain = [("Contrast", 1.5), ("ShearY", 0.1), ("Equalize", None)]
    found = run(ops.apply, device, image[None], [chain])
    assert np.array_equal(found[0], reference.apply(image, chain))
    small = run(ops.resize, device, image[None], (224, 224))
    assert_same(small[0], reference.resize(image, (224, 224), "bicubic"))


@pytest.mark.parametrize("shape", [(1, 16384), (16384, 1)])
def test_the_longest_side(device, shape):
    image = cases.picture(*shape)
    for chain in cases.CHAINS:
        assert_same(run(ops.apply, device, image[None], [chain])[0], reference.apply(image, chain))
    for size in (shape[::-1], (3, 3)):
        found = run(ops.resize, device, image[None], size)
        assert_same(found[0], reference.resize(image, size, "bicubic"))


def test_the_stored_results_are_pillows():
    with np.load(cases.STORED) as stored:
        np.testing.assert_equal(dict(stored), reference.stored_results())
