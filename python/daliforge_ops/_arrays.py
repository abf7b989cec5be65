"""The operators as functions on arrays.

`images` is uint8: an NHWC array (NFHWC for clips), or a list of HWC (FHWC) arrays of any sizes,
which gives a list. Arrays are NumPy's or any DLPack tensors, with any strides, and are not copied.
The result is on their device: PyTorch's or CuPy's for theirs, else NumPy's or a `DeviceArray`.

GPU work is queued on `stream` (a handle, or PyTorch's or CuPy's object), by default the current
stream of the images' library. CPU work is done on the calling thread, without the GIL.

`seed` and `key` (an integer for each sample; by default 0, 1, 2, ...) give the draws that they
give in `daliforge_ops.fn`. Without a seed, each call draws anew, from PyTorch's generator if the
images are its tensors. With `stacked=True`, a list of images gives one array.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

from . import _operators, _options
from ._options import CROP_PCT, RATIO, SCALE, Size
from ._runtime.kit import on_arrays
from ._runtime.kit.arguments import as_float

Step = tuple[str, float | None]

augment = _options.with_ranges(_operators.augment)


def apply(
    images: Any,
    steps: Iterable[Iterable[Step]],
    *,
    interpolation: str = "bilinear",
    fill: int | Sequence[int] = (128, 128, 128),
    stream: Any = None,
) -> Any:
    """Do to each image its own list of steps, such as [("Rotate", 17.0), ("Equalize", None)].

    Names and arguments are those of timm's operations, and also "Grayscale" and "Hue"
    (torchvision's factor). The result is uint8, and equals Pillow's.
    """
    chains = _packed([list(chain) for chain in steps])
    return _operators.apply(images, chains, interpolation=interpolation, fill=fill, stream=stream)


def decode(
    files: Iterable[Any],
    *,
    device: Any = "cuda",
    crop: Sequence[int] | Sequence[Sequence[int]] | None = None,
    max_pixels: int | None = None,
    flag_damaged: bool = False,
    stream: Any = None,
) -> Any:
    """Decode baseline and progressive JPEGs to a list of uint8 RGB arrays (HWC), as Pillow does.

    Any other kind of file, such as a CMYK JPEG, is a ValueError, and so is a damaged one. To learn
    of damage, the call waits for the GPU. EXIF orientation is ignored.

    Args:
        files: The contents of each, as bytes or a uint8 array on the host.
        device: "cuda", one such as "cuda:1", or "cpu". A `torch.device` of a GPU gives tensors.
        crop: The (top, left, height, width) to decode, once for all files or for each.
        max_pixels: A file whose header claims more is refused. By default, 178,956,970.
        flag_damaged: Return (images, flags) without waiting or raising. `flags` is a uint8 array
            on the device, with 1 for each damaged file. What such a file lacks is gray or blurred.
    """
    wanted = "files must be a list of files' contents, such as [path.read_bytes()]"
    if isinstance(files, str | bytes | bytearray | memoryview) or not isinstance(files, Iterable):
        raise TypeError(f"{wanted}, not {type(files).__name__}")
    contents = list(files)
    for sample, one in enumerate(contents):
        if type(one) is not bytes and (
            isinstance(one, str | os.PathLike | Number) or hasattr(one, "getpixel")
        ):  # Pillow's.
            raise TypeError(f"{wanted}, but sample {sample} is of the type {type(one).__name__}")
    options: dict[str, Any] = {
        "crop": crop,
        "max_pixels": max_pixels,
        "flag_damaged": bool(flag_damaged),
    }
    images, flags = _operators.decode(contents, **options, device=device, stream=stream)
    return (images, flags) if flag_damaged else images


@_options.listing(_operators.resize)
def resize(images: Any, size: Size, interpolation: str = "bicubic", **options: Any) -> Any:
    """Resize to `size`, a side or (height, width), as Pillow does.

    Args:
        interpolation: "bilinear", "bicubic" or "random". Only the last uses `seed` and `key`.
    """
    return _operators.resize(images, size, interpolation=interpolation, **options)


def resized_crop(
    images: Any,
    *,
    size: Size,
    scale: Sequence[float] = SCALE,
    ratio: Sequence[float] = RATIO,
    interpolation: str = "bicubic",
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stacked: bool = False,
    stream: Any = None,
) -> Any:
    """The training crop; see `daliforge_ops.fn.resized_crop`."""
    values = {"images": images, **_options.resized_crop(size, scale, ratio, interpolation)}
    return on_arrays("Resize", values, seed, key, stacked, stream=stream)


def center_crop(
    images: Any,
    *,
    size: Size,
    crop_pct: float = CROP_PCT,
    crop_mode: str = "center",
    interpolation: str = "bicubic",
    stacked: bool = False,
    stream: Any = None,
) -> Any:
    """The evaluation crop; see `daliforge_ops.fn.center_crop`."""
    values = {"images": images, **_options.center_crop(size, crop_pct, crop_mode, interpolation)}
    return on_arrays("Resize", values, stacked=stacked, stream=stream)


@_options.listing(_operators.mix)
def mix(images: Any, labels: Iterable[int], *, num_classes: int, **options: Any) -> tuple[Any, Any]:
    """Mixup and cutmix, giving (images, soft labels); see `daliforge_ops.fn.mix`.

    Args:
        labels: They are read on the host, so labels on the GPU make the call wait for them.
    """
    if not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) == 0:
        raise TypeError(f"labels must hold an integer for each image, not {type(labels).__name__}")
    classes = labels if hasattr(labels, "ndim") else list(labels)
    mixed, targets = _operators.mix(images, labels=classes, num_classes=num_classes, **options)
    if isinstance(targets, list):  # An empty list has no sample from which to learn their shape.
        import numpy

        targets = numpy.empty((0, num_classes), "float32")
    return mixed, targets


def _packed(chains: list[list[Step]]) -> list[bytes]:
    return [b"".join(map(_packed_step, chain)) for chain in chains]


_packed._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _packed_step(step: object) -> bytes:
    if not (isinstance(step, tuple | list) and len(step) == 2 and isinstance(step[0], str)):
        raise TypeError(f"steps must hold a list of (name, argument) for each image, not {step!r}")
    name, value = step
    number = 0 if value is None else as_float(f"{name}'s argument", value)
    text: str = name.replace("\0", "\\0")
    return text.encode() + struct.pack("=x?d", value is not None, number)
