"""An image that is not computed yet: an operation on another, and in the end on a file.

Each knows how our kernels do it, and how Pillow does. The kernels work on RGB, and take a gray
image for three equal channels, so the change from L to RGB is no operation.
"""

from __future__ import annotations

import io
import weakref
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from .recorder import CURRENT, blame

Redo = Callable[[Image.Image], Image.Image]


class Kind(IntEnum):
    """As in cpp/operators/replay/job.h, which says what each one's numbers are."""

    FILE, GIVEN, CROP, TURN, RESIZE, TABLE, MAP, WARP, STORE = range(9)
    COLOR, CONTRAST, BRIGHTNESS, SHARPNESS, HUE, BLUR, EQUALIZE, AUTOCONTRAST = range(9, 17)


class Pixels:
    """It never changes, so images may share it."""

    __slots__ = (
        *("kind", "source", "root", "depth", "size", "whole", "real", "table"),
        *("_mode", "_redo", "_computed", "__weakref__"),
    )

    def __init__(
        self,
        kind: Kind,
        source: Pixels,
        mode: str,
        redo: Redo,
        size: tuple[int, int] | None = None,
        whole: Sequence[int] = (),
        real: Sequence[float] = (),
        table: bytes | None = None,
    ) -> None:
        """`redo` takes the source in `mode`. The place of a `table` is the first whole number."""
        self.kind, self.source, self._mode, self._redo = kind, source, mode, redo
        self.root: Root = source if isinstance(source, Root) else source.root
        self.depth: int = source.depth + 1
        self.size: tuple[int, int] = size or source.size
        self.whole, self.real, self.table = whole, real, table
        self._computed: Image.Image | None = None

    def computed(self, mode: str) -> Image.Image:
        """By Pillow. The result serves the fetch's other views too, so it must not be changed."""
        image = self._computed
        if image is None:
            image = self._compute()
            if CURRENT.recorder:
                self._computed = image
                CURRENT.recorder.computed.append(weakref.ref(self))
        return image if image.mode == mode else image.convert(mode)

    def forget(self) -> None:
        """A data set that keeps a thumbnail must not keep the whole decoded image with it."""
        self._computed, root_of(self).used = None, True

    def _compute(self) -> Image.Image:
        return self._redo(self.source.computed(self._mode))


class Root(Pixels):
    __slots__ = ("stage", "used")

    def __init__(self, kind: Kind, size: tuple[int, int], stage: int) -> None:
        """`stage` counts the kit's operators that come before it."""
        self.kind, self.size, self.stage, self.depth, self._computed = kind, size, stage, 0, None
        self.used = False  # By an earlier fetch.


class File(Root):
    __slots__ = ("content", "counted", "mode", "name")

    def __init__(self, content: bytes, name: str, mode: str, size: tuple[int, int]) -> None:
        super().__init__(Kind.FILE, size, 0)
        self.content, self.name, self.mode, self.counted = content, name, mode, False

    def _compute(self) -> Image.Image:
        blame()
        try:  # Pillow has read the header once already, which takes a tenth of the time.
            return Image.frombytes(self.mode, self.size, self.content, "jpeg", (self.mode, ""))
        except ValueError:
            return decode(self.content, self.name)


def decode(content: bytes, name: str) -> Image.Image:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    try:
        image.load()
    except OSError as error:
        raise OSError(f"Cannot load {name}: {error}.") from error
    return image


def root_of(pixels: Pixels) -> Root:
    return pixels if isinstance(pixels, Root) else pixels.root


def cropped(pixels: Pixels, mode: str, box: tuple[int, int, int, int]) -> Pixels:
    """The box is within the image, and not empty."""
    size = box[2] - box[0], box[3] - box[1]
    if size == pixels.size:
        return pixels
    return Pixels(Kind.CROP, pixels, mode, lambda image: image.crop(box), size, box[:2])


# For each of Pillow's ways to transpose: whether to swap the axes, and then to flip x and y.
_TURNS = [(0, 1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 0), (1, 0, 0), (1, 1, 1)]


def turned(pixels: Pixels, mode: str, method: Image.Transpose) -> Pixels:
    turn = _TURNS[method]
    size = (pixels.size[1], pixels.size[0]) if turn[0] else pixels.size
    return Pixels(Kind.TURN, pixels, mode, lambda image: image.transpose(method), size, turn)


def mapped(pixels: Pixels, mode: str, redo: Redo, columns: Any, rows: Any, fill: int = 0) -> Pixels:
    """Takes these columns and rows. Any that the image lacks have the colour `fill`."""
    width, height = pixels.size
    inside = [np.where(one < side, one, -1) for one, side in ((columns, width), (rows, height))]
    table = np.concatenate(inside).astype(np.int32).tobytes()
    return Pixels(Kind.MAP, pixels, mode, redo, (len(columns), len(rows)), (fill,), table=table)
