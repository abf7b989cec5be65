"""Records Pillow's methods. Each gives None for arguments that our kernels do not do byte for byte.

That includes all wrong arguments, so that Pillow raises its own errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL
from PIL import Image, ImageFilter

from .pixels import Kind, Pixels, Redo, cropped, mapped, turned

MAX_SIDE = 16384

_NEAREST = Image.Resampling.NEAREST
# Pillow's numbers for filters, and ours.
_FILTERS: dict[object, int] = {2: 0, 3: 1, 0: 2, 4: 3}
_BEFORE_13 = int(PIL.__version__.partition(".")[0]) < 13
_TALL = 100  # Some of those releases resize an image of a greater aspect in another order.
_FIXED_POINT_RANGE = 32768
_MOST_BLUR = 100
_LEVELS = {"L": Image.frombytes("L", (256, 1), bytes(range(256)))}
_LEVELS["RGB"] = _LEVELS["L"].convert("RGB")


def fits(size: Any) -> bool:
    return (
        isinstance(size, (tuple, list))
        and len(size) == 2
        and all(isinstance(side, (int, np.integer)) and 0 < side <= MAX_SIDE for side in size)
    )


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, np.integer, np.floating)) and math.isfinite(value)


def packed_colour(mode: str, colour: Any) -> int:
    levels = Image.new(mode, (1, 1), 0 if colour is None else colour).convert("RGB").tobytes()
    return int.from_bytes(levels, "little")


def gray(pixels: Pixels) -> Pixels:
    return Pixels(Kind.COLOR, pixels, "RGB", lambda image: image.convert("L"), real=(0,))


def copy(pixels: Pixels, mode: str) -> Pixels:
    return pixels


def crop(pixels: Pixels, mode: str, box: Any = None) -> Pixels | None:
    if box is None:
        return pixels
    if not (isinstance(box, (tuple, list)) and len(box) == 4 and all(map(is_number, box))):
        return None
    left, top, right, bottom = box = tuple(int(round(one)) for one in box)  # noqa: RUF046
    if not fits((right - left, bottom - top)) or max(abs(left), abs(top)) > MAX_SIDE:
        return None
    if left >= 0 and top >= 0 and right <= pixels.size[0] and bottom <= pixels.size[1]:
        return cropped(pixels, mode, box)
    columns, rows = np.arange(left, right), np.arange(top, bottom)
    return mapped(pixels, mode, lambda image: image.crop(box), columns, rows)


def transpose(pixels: Pixels, mode: str, method: Any) -> Pixels | None:
    known = isinstance(method, int) and 0 <= method < len(Image.Transpose)
    return turned(pixels, mode, method) if known else None


def resize(
    pixels: Pixels,
    mode: str,
    size: Any,
    resample: Any = None,
    box: Any = None,
    reducing_gap: Any = None,
) -> Pixels | None:
    resample = Image.Resampling.BICUBIC if resample is None else resample
    width, height = pixels.size
    if not (fits(size) and isinstance(resample, int) and resample in _FILTERS):
        return None
    if reducing_gap is not None or not (box is None or tuple(box) == (0, 0, width, height)):
        return None
    size = int(size[0]), int(size[1])
    if size == pixels.size:
        return pixels
    redo: Redo = lambda image: image.resize(size, resample)  # noqa: E731
    if resample == _NEAREST:
        columns = _picked(width, lambda line: line.resize((size[0], 1), _NEAREST))
        rows = _picked(height, lambda line: line.resize((size[1], 1), _NEAREST))
        return mapped(pixels, mode, redo, columns, rows)
    if _BEFORE_13 and height > _TALL * width:
        return None
    return Pixels(Kind.RESIZE, pixels, mode, redo, size, (_FILTERS[resample], _BEFORE_13))


def _picked(side: int, choose: Callable[[Image.Image], Image.Image]) -> Any:
    """Which pixels of a line Pillow takes, or -1. It adds up steps, with their rounding errors."""
    line = Image.fromarray(np.arange(1, side + 1, dtype=np.int32)[None])
    return np.asarray(choose(line))[0] - 1


def transform(
    pixels: Pixels,
    mode: str,
    size: Any,
    method: Any,
    data: Any = None,
    resample: Any = _NEAREST,
    fill: Any = 1,
    fillcolor: Any = None,
) -> Pixels | None:
    affine = Image.Transform.AFFINE
    if not (isinstance(method, int) and method == affine and resample in (0, 2, 3) and fits(size)):
        return None
    if not (isinstance(data, (tuple, list)) and len(data) >= 6 and all(map(is_number, data[:6]))):
        return None
    xx, xy, x0, yx, yy, y0 = matrix = tuple(map(float, data[:6]))
    width, height = size = int(size[0]), int(size[1])
    reach = max(abs(a) * width + abs(b) * height + abs(c) for a, b, c in (matrix[:3], matrix[3:]))
    if reach >= _FIXED_POINT_RANGE:
        return None
    colour = packed_colour(mode, fillcolor)

    def redo(image: Image.Image) -> Image.Image:
        return image.transform(size, affine, matrix, resample, fillcolor=fillcolor)

    if resample == _NEAREST and xy == yx == 0:
        old_width, old_height = pixels.size
        columns = _picked(
            old_width, lambda x: x.transform((width, 1), affine, (xx, 0, x0, 0, 1, 0))
        )
        rows = _picked(old_height, lambda y: y.transform((height, 1), affine, (yy, 0, y0, 0, 1, 0)))
        return mapped(pixels, mode, redo, columns, rows, colour)
    return Pixels(Kind.WARP, pixels, mode, redo, size, (_FILTERS[resample], colour), matrix)


def filter(pixels: Pixels, mode: str, filter: Any) -> Pixels | None:
    if filter is ImageFilter.SMOOTH or type(filter) is ImageFilter.SMOOTH:
        smooth = ImageFilter.SMOOTH
        return Pixels(Kind.SHARPNESS, pixels, mode, lambda image: image.filter(smooth), real=(0,))
    radius = filter.radius if type(filter) is ImageFilter.GaussianBlur else None
    if not (isinstance(radius, (int, float)) and 0 <= radius <= _MOST_BLUR):
        return None
    if radius == 0:
        return pixels
    blur = ImageFilter.GaussianBlur(radius)  # The caller's may change.
    return Pixels(Kind.BLUR, pixels, mode, lambda image: image.filter(blur), real=(radius,))


def point(pixels: Pixels, own_mode: str, lut: Any, mode: Any = None) -> Pixels | None:
    if mode not in (None, own_mode) or isinstance(lut, Image.ImagePointHandler):
        return None
    levels = _LEVELS[own_mode].point(lut).convert("RGB").tobytes()
    table = levels[0::3] + levels[1::3] + levels[2::3]
    own = table if own_mode == "RGB" else table[:256]
    return Pixels(Kind.TABLE, pixels, own_mode, lambda image: image.point(own), table=table)
