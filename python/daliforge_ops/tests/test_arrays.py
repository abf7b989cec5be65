"""The array functions on each device, against Pillow's stored results, NumPy and the CPU."""

import hashlib

import numpy as np
import pytest

import daliforge_ops as ops
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same, mixed_sizes, picture, pictures, run


@pytest.fixture(scope="module")
def stored():
    with np.load(cases.STORED) as arrays:
        return dict(arrays)


@pytest.mark.parametrize("interpolation", cases.FILTERS)
def test_steps_equal_pillows(device, stored, interpolation):
    images = np.stack([picture(*cases.STORED_SIZE)] * len(cases.CHAINS))
    found = run(
        ops.apply, device, images, cases.CHAINS, interpolation=interpolation, fill=cases.FILL
    )
    expected = stored["steps"][cases.FILTERS.index(interpolation)]
    wrong = [c for c, a, b in zip(cases.CHAINS, found, expected, strict=True) if (a != b).any()]
    assert not wrong


@pytest.mark.parametrize("interpolation", cases.FILTERS)
def test_resize_equals_pillows(device, stored, interpolation):
    for height, width in cases.RESIZES:
        found = run(
            ops.resize, device, picture(*cases.STORED_SIZE)[None], (height, width), interpolation
        )
        assert_same(found[0], stored[f"{interpolation}-{height}x{width}"])


@pytest.mark.gpu
@pytest.mark.parametrize("size", [(5, 9), (30, 11)])
def test_an_image_that_shrinks_much_has_the_cpus_pixels(size):
    images = [picture(37, width) for width in (130, 131, 201)]
    assert_same(run(ops.resize, "gpu", images, size), ops.resize(images, size))


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("size", [(16, 24), (7, 9)])
def test_flips_and_normalising_equal_numpys(device, size, dtype, layout):
    images = pictures(3, *size)
    found = run(
        ops.augment, device, images, hflip=1, vflip=1, dtype=dtype, layout=layout, **cases.IMAGENET
    )
    expected = (images[:, ::-1, ::-1] / 255 - cases.IMAGENET["mean"]) / cases.IMAGENET["std"]
    assert found.dtype == dtype
    np.testing.assert_allclose(
        found if layout == "HWC" else found.transpose(0, 2, 3, 1),
        expected,
        rtol=np.finfo(dtype).eps,
        atol=1e-6,
    )


@pytest.mark.parametrize("std", [2e-6, 1e-5, 0.3, 900, 1e5])
def test_float16_is_float32_rounded(device, std):
    """From subnormal results to those that overflow."""
    levels = np.arange(768).reshape(1, 16, 16, 3).astype(np.uint8)
    single, half = (
        run(ops.augment, device, levels, mean=0.3, std=std, dtype=dtype)
        for dtype in ("float32", "float16")
    )
    with np.errstate(over="ignore"):
        assert_same(half, single.astype(np.float16))


def test_nothing_random_happens_unless_asked_for(device):
    images = pictures(8, 9, 11)
    assert_same(run(ops.augment, device, images, dtype="uint8", layout="HWC"), images)


def test_a_seed_gives_these_bytes_in_every_variant(device):
    crops = run(
        ops.resized_crop, device, mixed_sizes(64), size=(24, 30), interpolation="random", seed=1
    )
    mixed, targets = run(
        ops.mix,
        device,
        np.stack(crops),
        range(64),
        num_classes=64,
        cutmix_alpha=1,
        mode="elem",
        seed=2,
    )
    final = run(
        ops.augment, device, mixed, **cases.EVERYTHING, **cases.IMAGENET, dtype="float16", seed=3
    )
    assert (
        hashlib.sha256(final.tobytes() + targets.tobytes()).hexdigest()[:16] == "2cb153b0217c9e84"
    )


def test_draws_follow_the_key_and_not_the_batch(device):
    images = pictures(6, 20, 24)
    whole = run(ops.augment, device, images, **cases.EVERYTHING, seed=5)
    part = run(ops.augment, device, images[[4, 1]], **cases.EVERYTHING, seed=5, key=[4, 1])
    assert_same(part, whole[[4, 1]])
    assert (run(ops.augment, device, images, **cases.EVERYTHING, seed=6) != whole).any()


def test_a_clip_gets_one_draw(device):
    clips = pictures(24, 18, 21).reshape(8, 3, 18, 21, 3)
    for function, options in [
        (ops.augment, cases.EVERYTHING),
        (ops.resized_crop, {"size": 10}),
    ]:
        found = run(function, device, clips, **options, seed=7)
        for frame in range(3):
            assert_same(found[:, frame], run(function, device, clips[:, frame], **options, seed=7))


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
def test_erasing_fills_one_box(device, mode):
    white = np.full((16, 40, 50, 3), 255, np.uint8)
    options = {"erase_prob": 1, "erase_mode": mode, "std": 0.01, "layout": "HWC", "seed": 8}
    for image in run(ops.augment, device, white, **options):
        erased = image < 50
        rows, columns = erased.any(axis=(1, 2)), erased.any(axis=(0, 2))
        assert erased.sum() == 3 * rows.sum() * columns.sum()
        assert 0.015 < erased.mean() < 0.36
        colours = np.unique(image[erased].reshape(-1, 3), axis=0)
        assert len(colours) == (erased.sum() // 3 if mode == "pixel" else 1)
        assert colours.any() == (mode != "const")


@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
def test_mixup_blends_by_the_soft_label(device, mode):
    images, labels = pictures(6, 10, 13), np.arange(6)
    mixed, targets = run(
        ops.mix, device, images, labels, num_classes=7, mode=mode, label_smoothing=0, seed=9
    )
    share = targets[labels, labels]
    assert_same(targets[labels, labels[::-1]], 1 - share)
    assert len(set(share)) == {"batch": 1, "pair": 3, "elem": 6}[mode]
    share = share[:, None, None, None]
    assert_same(mixed, np.rint(images * share + images[::-1] * (1 - share)).astype(np.uint8))


def test_cutmix_takes_the_area_of_the_soft_label(device):
    labels = np.arange(8)
    images = np.broadcast_to(labels[:, None, None, None], (8, 30, 37, 3)).astype(np.uint8)
    options = {"mixup_alpha": 0, "cutmix_alpha": 1, "mode": "elem", "label_smoothing": 0.2}
    mixed, targets = run(ops.mix, device, images, labels, num_classes=10, **options, seed=10)
    areas = np.stack([np.bincount(image.ravel(), minlength=10) / image.size for image in mixed])
    assert areas[labels, labels].max() < 1
    np.testing.assert_allclose(targets, 0.8 * areas + 0.02, atol=1e-6)


def test_an_empty_batch_gives_an_empty_batch(device):
    empty = np.empty((0, 8, 9, 3), np.uint8)
    assert run(ops.apply, device, empty, []).shape == (0, 8, 9, 3)
    assert run(ops.augment, device, empty, **cases.EVERYTHING).shape == (0, 8, 9, 3)
    assert run(ops.resize, device, empty, 5).shape == (0, 5, 5, 3)
    assert run(ops.mix, device, empty, [], num_classes=4)[1].shape == (0, 4)


@pytest.mark.parametrize(
    ("options", "dtype", "planar"),
    [
        ({"hflip": 0.5}, "uint8", False),
        ({"dtype": "uint8"}, "uint8", False),
        ({"layout": "CHW"}, "uint8", True),
        ({"mean": 0}, "float32", True),
        ({"std": 1}, "float32", True),
        ({"dtype": "float16"}, "float16", True),
        ({"mean": 0.5, "layout": "HWC"}, "float32", False),
    ],
)
def test_augment_gives_floats_only_when_asked(options, dtype, planar):
    found = ops.augment(pictures(2, 5, 7), **options)
    assert (found.dtype, found.shape[1:]) == (dtype, (3, 5, 7) if planar else (5, 7, 3))


def test_strides_do_not_matter():
    images = pictures(6, 40, 52)
    planar = np.ascontiguousarray(images.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
    repeated = np.broadcast_to(images[:1, :1], images.shape)
    for view in (
        images[::2, 3:, 5:-2],
        images[::-1, ::-2, ::-1],
        images[..., ::-1],
        planar,
        repeated,
    ):
        dense = view.copy()
        for call in (
            lambda x: ops.augment(x, **cases.EVERYTHING, seed=11),
            lambda x: ops.resized_crop(x, size=(9, 30), seed=11),
            lambda x: ops.mix(x, [0] * len(x), num_classes=1, cutmix_alpha=1, mode="elem", seed=11),
        ):
            assert_same(call(view), call(dense))


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_the_gpu_augments_as_the_cpu_does(dtype, layout):
    images = mixed_sizes(140)
    options = {**cases.EVERYTHING, "dtype": dtype, "layout": layout, "seed": 12}
    assert_same(run(ops.augment, "gpu", images, **options), ops.augment(images, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1, 32, (21, 75)])
def test_the_gpu_crops_as_the_cpu_does(size):
    images = mixed_sizes(28)
    for function, options in [
        (ops.resized_crop, {"interpolation": "random", "seed": 13}),
        (ops.center_crop, {}),
        (ops.center_crop, {"crop_pct": 0.5, "crop_mode": "squash"}),
    ]:
        expected = function(images, size=size, **options)
        assert_same(run(function, "gpu", images, size=size, **options), expected)


@pytest.mark.gpu
def test_ten_times_the_usual_batch():
    images = np.tile(pictures(10, 4, 36), (256, 1, 1, 1))  # Each is two tiles wide.
    options = {**cases.EVERYTHING, "dtype": "float16", "seed": 14}
    assert_same(run(ops.augment, "gpu", images, **options), ops.augment(images, **options))


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        (ops.resized_crop, {"size": (13, 16), "seed": 1}),
        (ops.center_crop, {"size": 12}),
        (ops.augment, {"policy": "rand-n3", "color_jitter": [0.4] * 4, "hflip": 0.5, "seed": 2}),
        (ops.augment, {"blur_prob": 1, "erase_prob": 1, "dtype": "float16", "seed": 3}),
        (ops.augment, {"mean": 0.4, "std": 0.2, "layout": "HWC", "seed": 4}),
    ],
)
@pytest.mark.parametrize("shape", [(12, 20, 24, 1), (3, 2, 9, 7, 1)])
def test_one_channel_gives_what_three_equal_ones_do(device, operator, options, shape):
    gray = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    expected = operator(gray.repeat(3, axis=-1), **options)
    channels = -3 if "dtype" in options else -1
    assert_same(run(operator, device, gray, **options), expected.take([0], channels))


def test_one_channel_is_mixed_and_edited_and_takes_no_colours():
    gray = np.random.default_rng(0).integers(0, 256, (4, 9, 7, 1), np.uint8)
    for call in (
        lambda images: ops.mix(images, range(4), num_classes=4, seed=1)[0],
        lambda images: ops.apply(images, [[("Rotate", 20.0), ("Equalize", None)]] * 4),
    ):
        assert_same(call(gray), call(gray.repeat(3, axis=-1))[..., :1])
    with pytest.raises(ValueError, match="mean must be one value for an image with 1 channel"):
        ops.augment(gray, **cases.IMAGENET)
