"""Inputs that the operator tests share, and moving arrays to and from a device."""

from pathlib import Path

import numpy as np

import daliforge_ops

# What Pillow makes of `picture(*STORED_SIZE)`: "steps" by [filter, chain], and each resize by name.
STORED = Path(__file__).parent / "data" / "pillow.npz"
STORED_SIZE = (35, 41)
# JPEG files of every kind by name, and what Pillow makes of each as "<name>.pixels".
STORED_JPEGS = STORED.with_name("jpegs.npz")
FILTERS = ("bilinear", "bicubic")
FILL = (124, 116, 104)
CHAINS = [
    [("AutoContrast", None)],
    [("Equalize", None)],
    [("Invert", None)],
    [("Grayscale", None)],
    [("Posterize", 3)],
    [("Solarize", 100)],
    [("SolarizeAdd", 99)],
    [("Color", 1.81)],
    [("Desaturate", 0.7)],
    [("Contrast", 0.37)],
    [("Brightness", 1.3)],
    [("Sharpness", 1.9)],
    [("Hue", -0.21)],
    [("GaussianBlur", 1.7)],
    [("Rotate", -27.3)],
    [("ShearX", 0.27)],
    [("ShearY", -0.19)],
    [("TranslateX", 6.4)],
    [("TranslateY", -3.0)],
    [("TranslateXRel", -0.405)],
    [("TranslateYRel", 0.11)],
    [("Rotate", 45.0), ("Equalize", None), ("GaussianBlur", 0.6), ("Contrast", 1.4)],
    [("ShearY", 2.5), ("Sharpness", 0.1), ("Invert", None), ("ShearX", -9.0)],
]
RESIZES = [(16, 16), (50, 23), (9, 60), (1, 1)]

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# Reaches every kind of pass.
EVERYTHING = {
    "hflip": 0.5,
    "vflip": 0.3,
    "policy": "rand-m9-n3-p0.8-mstd0.5-inc1",
    "interpolation": "random",
    "color_jitter": (0.4, 0.4, 0.4, 0.1),
    "color_jitter_prob": 0.5,
    "grayscale_prob": 0.1,
    "blur_prob": 0.2,
    "erase_prob": 0.5,
    "erase_count": 3,
}


def picture(height, width, number=0):
    """Ramps, edges and noise, in integers only so that every machine makes the same."""
    y, x, c = np.ogrid[:height, :width, :3]
    noise = ((y * 7919 + x * 104729 + c * 1299709 + number * 31) ** 2 % 8191) % 48
    ramps = (y * (3 + c) + x * (5 - 2 * c) + 37 * number) % 170
    return (20 + ramps + noise).astype(np.uint8)


def pictures(count, height, width):
    return np.stack([picture(height, width, number) for number in range(count)])


def mixed_sizes(count):
    sizes = [(1, 1), (2, 7), (64, 64), (33, 130), (97, 45), (40, 3), (70, 100)]
    return [picture(*sizes[number % len(sizes)], number) for number in range(count)]


def to_device(images, device):
    if isinstance(images, list):
        return [to_device(image, device) for image in images]
    return daliforge_ops.DeviceArray.from_numpy(images) if device == "gpu" else images


def to_host(result):
    if isinstance(result, list | tuple):
        return [to_host(part) for part in result]
    return result if isinstance(result, np.ndarray) else result.numpy()


def number_of(device):
    """As the native module counts devices."""
    return 0 if device == "gpu" else -1


def address_of(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array._address


def run(function, device, images, *arguments, **options):
    """Call an array function on `device`, with NumPy arrays going in and coming out."""
    return to_host(function(to_device(images, device), *arguments, **options))


def assert_same(found, expected):
    """Bit for bit, for arrays or for nested lists of them."""
    if isinstance(expected, list | tuple):
        for part, expected_part in zip(found, expected, strict=True):
            assert_same(part, expected_part)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
