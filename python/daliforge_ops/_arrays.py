"""The operators as functions on arrays.

`images` is uint8: an NHWC array (NFHWC for clips), or a list of HWC (FHWC) arrays of any sizes,
which gives a list. Arrays are NumPy's or any DLPack tensors, with any strides, and are not copied.
The result is on their device: PyTorch's or CuPy's for theirs, else NumPy's or a `DeviceArray`.

GPU work is queued on `stream` (a handle, or PyTorch's or CuPy's object), by default the current
stream of the images' library. CPU work is done on the calling thread, without the GIL.

`seed` and `key` (an integer for each sample; by default 0, 1, 2, ...) give the draws that they
give in `daliforge_ops.fn`. Without a seed, each call draws anew.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any

from . import _operators, _options
from ._options import CROP_PCT, RESIZE, Size
from ._runtime import kit
from ._runtime.kit.arguments import as_float

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import AugmentOptions, MixOptions

Step = tuple[str, float | None]
APPLY = _options.defaults_of(_operators.apply)


def apply(
    images: Any,
    steps: Iterable[Iterable[Step]],
    *,
    interpolation: str = APPLY["interpolation"],
    fill: int | Sequence[int] = APPLY["fill"],
    stream: Any = None,
) -> Any:
    """Do to each image its own list of steps, such as [("Rotate", 17.0), ("Equalize", None)].

    Names and arguments are those of timm's operations, and also "Grayscale" and "Hue"
    (torchvision's factor). The result is uint8, and equals Pillow's.
    """
    chains = [b"".join(map(_packed_step, chain)) for chain in steps]
    return _operators.apply(
        images, chains, interpolation=interpolation, fill=fill, **_batch(images, stream)
    )


def decode(
    files: Iterable[Any],
    *,
    device: Any = "cuda",
    crop: Sequence[int] | Sequence[Sequence[int]] | None = None,
    max_pixels: int | None = None,
    flag_damaged: bool = False,
    stream: Any = None,
) -> Any:
    """Decode baseline JPEG files to a list of uint8 RGB arrays (HWC), with Pillow's bytes.

    Any other kind of file is a ValueError, and so is a damaged one. To learn of damage, the call
    waits for the GPU. EXIF orientation is ignored.

    Args:
        files: The contents of each, as bytes or a uint8 array on the host.
        device: "cuda", one such as "cuda:1", or "cpu". A `torch.device` of a GPU gives tensors.
        crop: The (top, left, height, width) to decode, once for all files or for each.
        max_pixels: A file whose header claims more is refused. By default, 178,956,970.
        flag_damaged: Return (images, flags) without waiting or raising. `flags` is a uint8 array
            on the device, with 1 for each damaged file. What such a file lacks is gray.
    """
    wanted = "files must be a list of files' contents, such as [path.read_bytes()]"
    if isinstance(files, str | bytes | bytearray | memoryview) or not isinstance(files, Iterable):
        raise TypeError(f"{wanted}, not {type(files).__name__}")
    contents = list(files)
    for sample, one in enumerate(contents):
        if isinstance(one, str | os.PathLike | Number) or hasattr(one, "getpixel"):  # Pillow's.
            raise TypeError(f"{wanted}, but sample {sample} is of the type {type(one).__name__}")
    values = {"crop": crop, "max_pixels": max_pixels, "flag_damaged": bool(flag_damaged)}
    images, flags = kit.on_arrays(
        "Decode",
        {"files": contents, **values},
        device=device,
        stream=stream,
        stack_outputs=["damaged"],
    )
    return (images, flags) if flag_damaged else images


def resize(
    images: Any,
    size: Size,
    interpolation: str = RESIZE["interpolation"],
    *,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
) -> Any:
    """Resize to `size`, a side or (height, width), as Pillow does: "bilinear" or "bicubic".

    Only the interpolation "random" uses `seed` and `key`.
    """
    return _operators.resize(
        images, size, interpolation=interpolation, seed=seed, **_batch(images, stream, key)
    )


def resized_crop(
    images: Any,
    *,
    size: Size,
    scale: Sequence[float] = RESIZE["scale"],
    ratio: Sequence[float] = RESIZE["ratio"],
    interpolation: str = RESIZE["interpolation"],
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
) -> Any:
    """The training crop; see `daliforge_ops.fn.resized_crop`."""
    options = _options.resized_crop(size, scale, ratio, interpolation)
    return _operators.resize(images, **options, seed=seed, **_batch(images, stream, key))


def center_crop(
    images: Any,
    *,
    size: Size,
    crop_pct: float = CROP_PCT,
    crop_mode: str = "center",
    interpolation: str = RESIZE["interpolation"],
    stream: Any = None,
) -> Any:
    """The evaluation crop; see `daliforge_ops.fn.center_crop`."""
    options = _options.center_crop(size, crop_pct, crop_mode, interpolation)
    return _operators.resize(images, **options, seed=0, **_batch(images, stream))


@_options.listing(_operators.augment, _options.augment)
def augment(
    images: Any,
    *,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
    **options: Unpack[AugmentOptions],
) -> Any:
    """Flip, apply a policy, jitter, normalise and erase; see `daliforge_ops.fn.augment`."""
    plain = _options.augment(**options)
    return _operators.augment(images, **plain, seed=seed, **_batch(images, stream, key))


@_options.listing(_operators.mix, _options.mix)
def mix(
    images: Any,
    labels: Iterable[int],
    *,
    num_classes: int,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
    **options: Unpack[MixOptions],
) -> tuple[Any, Any]:
    """Mixup and cutmix, giving (images, soft labels); see `daliforge_ops.fn.mix`.

    The labels are read on the host, so labels on the GPU make the call wait for them.
    """
    classes = _for_each_image("labels", labels)
    values = _options.mix(images=images, labels=classes, num_classes=num_classes, **options)
    mixed, targets = kit.on_arrays(
        "Mix", values, seed=seed, stack_outputs=["targets"], **_batch(images, stream, key)
    )
    if isinstance(targets, list):  # An empty list has no sample from which to learn their shape.
        import numpy

        targets = numpy.empty((0, num_classes), "float32")
    return mixed, targets


def _batch(images: Any, stream: Any, key: Iterable[int] | None = None) -> dict[str, Any]:
    """The kit's options for these images. Their shapes are checked here to name the whole batch."""
    listed = isinstance(images, list | tuple)
    for array in images if listed else [images]:
        if not isinstance(getattr(array, "shape", None), tuple):
            continue
        shape = tuple(array.shape)
        if len(shape) + listed not in (4, 5):
            wanted = "HWC or FHWC in a list" if listed else "NHWC or NFHWC"
            raise ValueError(f"images must be {wanted}, not of shape {shape}")
        if shape[-1] not in (1, 3):
            raise ValueError(
                f"images must have 3 channels (RGB) or 1 in their last dimension, not shape {shape}"
            )
    keys = {} if key is None else {"key": _for_each_image("key", key)}
    return {"stream": stream, "stacked": not listed, **keys}


def _packed_step(step: object) -> bytes:
    if not (isinstance(step, tuple | list) and len(step) == 2 and isinstance(step[0], str)):
        raise TypeError(f"steps must hold a list of (name, argument) for each image, not {step!r}")
    name, value = step
    number = 0 if value is None else as_float(f"{name}'s argument", value)
    text: str = name.replace("\0", "\\0")
    return text.encode() + struct.pack("=x?d", value is not None, number)


def _for_each_image(name: str, values: Any) -> Any:
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"{name} must hold an integer for each image, not {type(values).__name__}")
    return values if hasattr(values, "ndim") else list(values)
