"""What takes the place of some functions of Pillow, torchvision and PyTorch during a fetch.

Each takes the original first, and gives NotImplemented to have that called.
"""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, JpegImagePlugin
from torch._C import DisableTorchFunctionSubclass

from ..datasets.reading import read_file
from .images import DeferredJpeg, image_of, name_of, recordable
from .methods import fits, is_number, packed_colour
from .operations import replaced
from .pixels import Kind, Pixels, mapped
from .recorder import CURRENT, blame
from .tables import levels
from .tensors import DeferredTensor, picture_in, plain, recorded_value, settle, tensor_of
from .values import Picture, map_arguments

Original = Callable[..., Any]

_MOST_FACTOR = 1e6
_ENHANCERS = {
    Kind.COLOR: ImageEnhance.Color,
    Kind.CONTRAST: ImageEnhance.Contrast,
    Kind.BRIGHTNESS: ImageEnhance.Brightness,
    Kind.SHARPNESS: ImageEnhance.Sharpness,
}
_CAN_DEFER = isinstance(getattr(Image.Image, "im", None), property)


def open_image(original: Original, fp: Any, *given: Any, **named: Any) -> Any:
    recorder = CURRENT.recorder
    assert recorder
    recorder.last_file = name_of(fp)
    image = original(fp, *given, **named)
    recorder.counts.images += 1
    if not recorder.defers:
        return image
    if type(image) is not JpegImagePlugin.JpegImageFile:
        blame(f"a {image.format} file")
    elif not _CAN_DEFER:
        blame("a release of Pillow before 11")
    else:
        image.__class__ = DeferredJpeg
    return image


def pil_loader(original: Original, path: Any) -> Any:
    """`ImageFolder`'s, on bytes that may have been read ahead. The original raises any error."""
    try:
        file = io.BytesIO(read_file(os.fsencode(path)))
        file.name = path
        image = Image.open(file)
    except (OSError, TypeError):
        return NotImplemented
    return image.convert("RGB")


def _enhanced(kind: Kind, pixels: Pixels, mode: str, factor: float) -> Pixels:
    enhancer = _ENHANCERS[kind]
    return Pixels(kind, pixels, mode, lambda one: enhancer(one).enhance(factor), real=(factor,))


def degenerate(kind: Kind) -> Original:
    """An enhancer blends an image with another, which is what the factor 0 gives."""

    def initialise(original: Original, self: Any, image: Any) -> Any:
        if not (pixels := recordable(image)):
            return NotImplemented
        self.image = image
        self.degenerate = image_of(_enhanced(kind, pixels, image.mode, 0), image.mode)
        return None

    return initialise


def blend(original: Original, im1: Any, im2: Any, alpha: Any) -> Any:
    base, pixels = recordable(im1), recordable(im2)
    if not (base and pixels and im1.mode == im2.mode and is_number(alpha)):
        return NotImplemented
    if base is pixels:
        return im1.copy()
    if base.kind not in _ENHANCERS or base.source is not pixels or base.real[0] != 0:
        return NotImplemented
    if abs(alpha) > _MOST_FACTOR:
        return NotImplemented
    return image_of(_enhanced(base.kind, pixels, im2.mode, float(alpha)), im2.mode, im1)


def measured(kind: Kind) -> Original:
    def record(original: Original, image: Any, *given: Any, **named: Any) -> Any:
        options = *given, *named.values()  # A level of 0 that is to be ignored is no default.
        usual = all(one is None or (isinstance(one, int) and not one) for one in options)
        if not usual or given[1:] or "ignore" in named or not (pixels := recordable(image)):
            return NotImplemented
        return image_of(Pixels(kind, pixels, image.mode, original), image.mode, image)

    return record


def expand(original: Original, image: Any, border: Any = 0, fill: Any = 0) -> Any:
    sides = border if isinstance(border, tuple) else (border,)
    if len(sides) not in (1, 2, 4) or not all(isinstance(one, int) for one in sides):
        return NotImplemented
    left, top, right, bottom = sides * (4 // len(sides))
    width, height = image.size
    size = left + width + right, top + height + bottom
    if fill is None or not fits(size) or not (pixels := recordable(image)):
        return NotImplemented
    columns, rows = np.arange(-left, width + right), np.arange(-top, height + bottom)
    colour = packed_colour(image.mode, fill)
    redo = lambda one: original(one, border, fill)  # noqa: E731
    return image_of(mapped(pixels, image.mode, redo, columns, rows, colour), image.mode)


def pad(
    original: Original, img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant"
) -> Any:
    """torchvision pads with a colour through `expand`, and in the other ways through NumPy."""
    sides = tuple(padding) if isinstance(padding, (tuple, list)) else (padding,)
    if padding_mode not in ("edge", "reflect", "symmetric") or len(sides) not in (1, 2, 4):
        return NotImplemented
    if not all(isinstance(one, int) and one >= 0 for one in sides) or not (
        pixels := recordable(img)
    ):
        return NotImplemented
    left, top, right, bottom = sides = sides * (4 // len(sides))
    if not fits((left + img.width + right, top + img.height + bottom)):
        return NotImplemented
    columns = np.pad(np.arange(img.width), (left, right), padding_mode)
    rows = np.pad(np.arange(img.height), (top, bottom), padding_mode)
    redo = lambda one: original(one, sides, 0, padding_mode)  # noqa: E731
    return image_of(mapped(pixels, img.mode, redo, columns, rows), img.mode)


def adjust_hue(original: Original, img: Any, hue_factor: Any) -> Any:
    usual = isinstance(hue_factor, (int, float)) and -0.5 <= hue_factor <= 0.5
    if not (usual and (pixels := recordable(img)) and img.mode == "RGB"):
        return NotImplemented
    redo = lambda one: original(one, hue_factor)  # noqa: E731
    return image_of(Pixels(Kind.HUE, pixels, "RGB", redo, real=(hue_factor,)), "RGB")


def to_grayscale(original: Original, img: Any, num_output_channels: Any) -> Any:
    if num_output_channels != 3 or not (recordable(img) and (gray := recordable(img.convert("L")))):
        return NotImplemented
    return image_of(gray, "RGB")


def pil_to_tensor(original: Original | None, pic: Any) -> Any:
    pixels = recordable(pic)
    return tensor_of(Picture(pixels, levels(len(pic.mode)), False)) if pixels else NotImplemented


def to_tensor(original: Original, pic: Any) -> Any:
    if not (pixels := recordable(pic)):
        return NotImplemented
    dtype = torch.get_default_dtype()
    table = levels(len(pic.mode)).then(dtype, lambda values: values.to(dtype).div(255))
    return tensor_of(Picture(pixels, table, planar=True))


def normalize(original: Original, *given: Any, **named: Any) -> Any:
    """Its operations would be recorded one by one as well, in five times the time."""
    values = dict(zip(("image", "mean", "std", "inplace"), given, strict=False)) | named
    image = values.get("image")
    with DisableTorchFunctionSubclass():
        picture = picture_in(image) if type(image) is DeferredTensor else None
    if picture is None or not {"mean", "std"} <= values.keys():
        return NotImplemented
    mean, std = (_numbers(values[name], picture.table.channels) for name in ("mean", "std"))
    if mean is None or std is None:
        return NotImplemented
    table = picture.table.then((original, mean, std), lambda one: original(one, [*mean], [*std]))
    return replaced(image, picture._replace(table=table), bool(values.get("inplace")))


def _numbers(given: Any, channels: int) -> tuple[float, ...] | None:
    numbers = given.tolist() if isinstance(given, (torch.Tensor, np.ndarray)) else given
    if not (isinstance(numbers, (list, tuple)) and len(numbers) in (1, channels)):
        return None
    return tuple(numbers) if all(isinstance(one, (int, float)) for one in numbers) else None


def collate_tensors(original: Original, batch: Any, **named: Any) -> Any:
    """In a worker, the original stacks into shared memory, which would compute the pixels."""
    if not any(isinstance(one, DeferredTensor) for one in batch):
        return NotImplemented
    if any(map(recorded_value, batch)):
        return torch.stack(batch)
    return original([plain(one) for one in batch], **named)


def call_operator(original: Original, operator: Any, /, *given: Any, **named: Any) -> Any:
    """An extension's operator, such as `encode_jpeg`, may read memory before any dispatch."""
    packet = vars(operator).get("_overloadpacket", operator)
    if not packet._qualified_op_name.startswith("aten::"):
        map_arguments(settle, given, named)
    return NotImplemented
