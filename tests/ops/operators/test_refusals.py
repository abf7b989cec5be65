"""What is not supported is refused by name, and the limits are where the manual says."""

import inspect

import numpy as np
import pytest

import daliforge_ops as ops
from daliforge_ops import fn
from daliforge_ops.tests.cases import pictures

IMAGES = pictures(2, 5, 6)
NAN = float("nan")


def refused(message):
    return pytest.raises((ValueError, TypeError), match=message)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("augmix-m5-w4", "policy 'augmix' is not supported"),
        ("Rand-m9", "policy 'Rand' is not supported: use one of 'rand'"),
        ("rand-w0", "option 'w0' is not supported"),
        ("rand-m9-", "option '' is not supported"),
        ("rand-inc", "option 'inc' needs a decimal number"),
        ("rand-m9.5", "option 'm9.5' needs a whole number"),
        ("rand-mstd0,5", "option 'mstd0,5' needs a decimal number"),
        ("rand-m9 ", "option 'm9 ' needs a decimal number"),
        ("rand\u2013m9", "policy 'rand\u2013m9' is not supported"),
        ("rand-p1.5", "p must be between 0 and 1, not 1.5"),
        ("rand-n33", "n must be between 0 and 32"),
        ("rand-m" + "9" * 400, "m must be between 0 and 1000"),
        ("rand-tcolour", "transform set 'colour' is not supported"),
        ("rand-n15-t3aw", "n must be at most 14"),
        ("original-m9", "option 'm9' is not supported"),
        ("\u732b" * 600, "is not supported"),
        (9, "policy must be a string, not int"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_policies(policy, message):
    with refused(message):
        ops.augment(IMAGES, policy=policy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hflip": 1.5}, "hflip must be between 0 and 1, not 1.5"),
        ({"erase_prob": NAN}, "erase_prob must be between 0 and 1"),
        ({"hflip": "0.5"}, "hflip must be a number, not str"),
        ({"hflip": np.ones(2)}, "hflip must be a number, not ndarray"),
        ({"hflp": 0.5}, "'hflp'"),
        ({"interpolation": "nearest"}, "interpolation 'nearest' is not supported"),
        ({"fill": (0, 0, 256)}, "fill must be between 0 and 255, not 256"),
        ({"fill": 0.5}, "fill must be an integer"),
        ({"color_jitter": (0.4, 0.4)}, "3 or 4 values, not 2"),
        ({"color_jitter": -0.1}, "brightness must be 0 or more"),
        ({"color_jitter": (0, 0, 0, 0.6)}, "hue must be between -0.5 and 0.5"),
        ({"color_jitter": (0, (2, 1), 0)}, r"contrast must be \(low, high\)"),
        ({"mean": (0.5, 0.5)}, "mean needs 3 values, not 2"),
        ({"mean": (124, 116, 104), "std": 58}, "divide both by 255"),
        ({"std": 0}, "std must be between"),
        ({"mean": 0.5, "dtype": np.uint8}, "mean and std need a float dtype"),
        ({"dtype": np.float64}, "dtype float64 is not supported"),
        ({"layout": "NCHW"}, "layout 'NCHW' is not supported"),
        ({"erase_mode": "noise"}, "erase_mode 'noise' is not supported"),
        ({"erase_count": 65}, "erase_count must be between 1 and 64"),
        ({"seed": -2}, "seed must be 0 or more"),
        ({"seed": 2**63}, "seed must fit"),
        ({"key": [1]}, "key needs one entry for each of 2 images, not 1"),
        ({"key": 1}, "key needs one entry for each of 2 images, not 1"),
        ({"stream": 0}, "stream is for images on the GPU"),
    ],
)
def test_augment_options(options, message):
    with refused(message):
        ops.augment(IMAGES, **options)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES.astype(np.float32), "must be uint8, not float32"),
        (IMAGES.astype(np.int8), "must be uint8, not int8"),
        (IMAGES[0], "not 2; in one array, images must be NHWC or NFHWC"),
        ([IMAGES[0, 0]], r"must have 3 dimensions \(HWC\) or a clip 4"),
        (IMAGES.transpose(0, 3, 1, 2), r"3 channels \(RGB\) or 1 in their last dimension, not 6"),
        (IMAGES[:, :0], "between 1 and 16384, not 0x6"),
        (np.broadcast_to(IMAGES[:, :1, :1], (2, 16385, 10**6, 3)), "not 16385x1000000"),
        (np.lib.stride_tricks.as_strided(IMAGES, strides=(0, 2**30, 3, 1)), "over 2 GiB"),
        ("cat.jpg", "must be a NumPy array, a DLPack tensor or a list of either, not str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_images(images, message):
    with refused(message):
        ops.resize(images, 4)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([[("Cutout", 1)], []], "operation 'Cutout' is not supported: use one of AutoContrast"),
        ([[("Rotate", None)], []], "Rotate needs a number"),
        ([[("Invert", 1)], []], "Invert takes no argument"),
        ([[("Rotate", NAN)], []], "Rotate needs a finite argument"),
        ([[("ShearX", 101)], []], "ShearX must be between -100 and 100"),
        ([[("GaussianBlur", -1)], []], "GaussianBlur must be between 0 and 100"),
        ([("Rotate", 1), ("Rotate", 2)], r"a list of \(name, argument\) for each image"),
        ([[]], "steps needs one entry for each of 2 images, not 1"),
    ],
)
def test_steps(steps, message):
    with refused(message):
        ops.apply(IMAGES, steps)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (ops.resize, {"size": 16385}, "size must be between 1 and 16384"),
        (ops.resize, {"size": (1, 2, 3)}, "size needs 2 values"),
        (ops.resize, {"interpolation": "lanczos"}, "interpolation 'lanczos' is not supported"),
        (ops.resized_crop, {"scale": (1, 0.08)}, r"scale must be \(low, high\)"),
        (ops.resized_crop, {"ratio": 1}, "ratio must be a sequence"),
        (ops.center_crop, {"crop_pct": 0}, "size / crop_pct must be between"),
        (ops.center_crop, {"crop_mode": "border"}, "crop_mode 'border' is not supported"),
        (ops.center_crop, {"interpolation": "random"}, "'random' is not for evaluation"),
    ],
)
def test_crops(function, options, message):
    with refused(message):
        function(IMAGES, **{"size": 4} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 3]}, "label 3 is out of range for num_classes=3"),
        ({"labels": [-1, 0]}, "label -1 is out of range"),
        ({"labels": [0.0, 1.0]}, "labels must be an integer, not float"),
        ({"labels": np.eye(2, 3, dtype=int)}, "labels needs one entry for each of 2 images"),
        ({"images": [IMAGES[0], IMAGES[1, 1:]]}, "images of one size, not 5x6 and 4x6"),
        ({"images": [IMAGES, IMAGES[:1]]}, "clips of one length"),
        ({"mode": "half"}, "mode 'half' is not supported"),
        ({"num_classes": 0}, "num_classes must be between 1"),
        ({"mixup_alpha": -1}, "mixup_alpha must be between 0"),
    ],
)
def test_mixes(options, message):
    with refused(message):
        ops.mix(**{"images": IMAGES, "labels": [0, 1], "num_classes": 3} | options)


@pytest.mark.parametrize(
    ("function", "twin"),
    [
        (fn.augment, ops.augment),
        (fn.mix, ops.mix),
        (fn.resize, ops.resize),
        (fn.resized_crop, ops.resized_crop),
        (fn.center_crop, ops.center_crop),
    ],
)
def test_arrays_have_the_defaults_of_fn(function, twin):
    def defaults(function):
        ignored = (
            "images",
            "labels",
            "seed",
            "key",
            "dali",
            "options",
            "stacked",
            "device",
            "stream",
        )
        parameters = inspect.signature(function).parameters
        return {name: p.default for name, p in parameters.items() if name not in ignored}

    assert defaults(function) == defaults(twin)


@pytest.mark.parametrize("function", [fn.augment, ops.augment, fn.mix, ops.mix])
def test_help_describes_each_option_and_no_native_argument_leaks(function):
    names = set(inspect.signature(function).parameters)
    assert names & {"hflip", "switch_prob"}
    assert not names & {"output_type", "program", "sample_prob"}
    shared = {"images", "labels", "num_classes", "seed", "key", "stream", "options"}
    assert [name for name in names - shared if f"    {name}: " not in function.__doc__] == []
    with pytest.raises(TypeError, match="'output_type'"):
        ops.augment(IMAGES, output_type="uint8")
