"""Pillow images that hold recorded pixels. One becomes an ordinary image when those are needed."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from PIL import Image, JpegImagePlugin

from ..._native_extras import extras
from . import methods
from .pixels import File, Pixels
from .recorder import CURRENT, SETTLING, blame

_MOST_OPERATIONS = 100  # Each may take a launch of its own.
_MOST_BYTES = 1 << 27  # The decoder's limit.


class StandsFor(type):
    """Makes a class equal to the one that it stands for, as a key of `fill` or `dtype` in v2."""

    plain: type

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.plain

    def __hash__(cls) -> int:
        return hash(cls.plain)

    # An abstract class would look the answer up by equality.
    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__


class _ImageType(StandsFor, type(JpegImagePlugin.JpegImageFile)):  # type: ignore[misc]
    pass


def recordable(image: object) -> Pixels | None:
    """The image's pixels, if a further operation on them may be recorded."""
    if not isinstance(image, DeferredImage) or not (CURRENT.recorder and CURRENT.recorder.defers):
        return None
    pixels = image._recorded()
    if not pixels or pixels.depth >= _MOST_OPERATIONS:
        return None
    # What a data set keeps is computed once. Only a whole file is cheaper to decode again.
    return None if pixels.depth and pixels.root.used else pixels


def image_of(pixels: Pixels, mode: str, like: Image.Image | None = None) -> Image.Image:
    image = DeferredImage()
    image._pixels, image._mode, image._size = pixels, mode, pixels.size
    if like is not None:
        image.info = like.info.copy()
    return image


def _method(name: str) -> Callable[..., Any]:
    record = getattr(methods, name)

    def recorded(self: Image.Image, *given: Any, **named: Any) -> Any:
        pixels = recordable(self)
        if pixels and (result := record(pixels, self._mode, *given, **named)):
            return image_of(result, self._mode, self)
        return getattr(settled(self), name)(*given, **named)

    return recorded


def _after_settling(name: str) -> Callable[..., Any]:
    return lambda self, *given, **named: getattr(settled(self), name)(*given, **named)


def settled(image: Any) -> Any:
    if isinstance(image, DeferredImage):
        with SETTLING:
            if isinstance(image, DeferredImage):
                image._settle()
    return image


class DeferredImage(Image.Image, metaclass=_ImageType):
    """Pillow's other methods reach the pixels through `im`."""

    plain: type[Image.Image] = Image.Image
    _pixels: Pixels | None = None

    copy, crop, transpose = _method("copy"), _method("crop"), _method("transpose")
    resize, transform = _method("resize"), _method("transform")
    filter, point = _method("filter"), _method("point")
    __copy__ = copy
    __reduce_ex__ = _after_settling("__reduce_ex__")

    def __eq__(self, other: object) -> bool:
        return bool(settled(self) == settled(other))

    def convert(self, mode: Any = None, matrix: Any = None, *more: Any, **named: Any) -> Any:
        plain = mode in (None, "L", "RGB") and matrix is None and "transparency" not in self.info
        if not plain or not (pixels := recordable(self)):
            return settled(self).convert(mode, matrix, *more, **named)
        to_gray = mode == "L" and self._mode == "RGB"
        return image_of(methods.gray(pixels) if to_gray else pixels, mode or self._mode, self)

    def load(self) -> Any:
        return _PixelAccess(self) if recordable(self) else settled(self).load()

    def close(self) -> None:
        self._become_plain()
        self.close()

    @property
    def im(self) -> Any:
        return settled(self).im

    @im.setter
    def im(self, core: Any) -> None:
        self._become_plain()
        self.im = core

    def _daliforge_record_call(self, call: Any) -> Any:
        """The kit of any project looks for this; see `_runtime.kit.images`."""
        from .operators import record_call

        return record_call(call)

    def _recorded(self) -> Pixels | None:
        return self._pixels

    def _settle(self) -> None:
        if self._pixels:
            self._im = self._pixels.computed(self._mode).im.copy()
        self._become_plain()

    def _become_plain(self) -> None:
        vars(self).pop("_pixels", None)
        self.__class__ = self.plain  # type: ignore[assignment]


class DeferredJpeg(DeferredImage, JpegImagePlugin.JpegImageFile):  # type: ignore[metaclass]
    """As in Pillow, the file is read at the first operation, which also raises if it is cut."""

    plain = JpegImagePlugin.JpegImageFile

    def _recorded(self) -> Pixels | None:
        if self._pixels is None:
            self._read()
        return getattr(self, "_pixels", None)

    def _settle(self) -> None:
        if self._pixels is None:
            blame()
        super()._settle()

    def _read(self) -> None:
        content = b"" if self.fp is None else _content_of(self.fp)
        if reason := extras().reason_to_refuse(content):
            raise OSError(f"Cannot load {name_of(self.fp)}: {reason}, and could take minutes.")
        if self.fp is None or self.decoderconfig or self._mode not in ("L", "RGB"):
            return self._leave_to_pillow("a JPEG that is CMYK, or is read as a draft")
        if not (methods.fits(self.size) and extras().is_decodable(content, *self.size)):
            return self._leave_to_pillow("a JPEG that is unusual or damaged")
        self._pixels = File(content, name_of(self.fp), self._mode, self.size)
        if self._exclusive_fp:
            self.fp.close()
        self.fp, self.tile, self.readonly = None, [], 0
        return None

    def _leave_to_pillow(self, reason: str) -> None:
        blame(reason)
        self._become_plain()


def name_of(file: Any) -> str:
    """What messages call a path or an open file."""
    name = file if isinstance(file, os.PathLike) else getattr(file, "name", file)
    return os.fsdecode(name) if isinstance(name, (str, bytes, os.PathLike)) else "a file in memory"


def _content_of(file: Any) -> bytes:
    """A JPEG may stand at the start of a much larger file, such as a phone's motion photo."""
    file.seek(0, os.SEEK_END)
    size = file.tell()
    file.seek(0)
    return bytes(file.read(min(size, _MOST_BYTES + 1)))


class _PixelAccess:
    """What `load` gives. Libraries call that on every image, and seldom use the result."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image

    def __getitem__(self, place: Any) -> Any:
        return settled(self._image).load()[place]

    def __setitem__(self, place: Any, colour: Any) -> None:
        settled(self._image).load()[place] = colour

    def __getattr__(self, name: str) -> Any:
        return getattr(settled(self._image).load(), name)
