"""Refuses a file or an image that is too large, before it takes memory."""

from __future__ import annotations

import io
import tarfile
from typing import Any

from PIL import Image

from ..._native_extras import extras


class TooLargeError(OSError):
    """The message is a clause, and the caller adds the file's name."""


def check_bytes(size: int) -> None:
    if size > (most := extras().MAX_BYTES):
        raise TooLargeError(f"it has {size:,} bytes, and the limit is {most >> 30} GiB")


def open_image(content: bytes, name: str | None = None) -> Image.Image:
    """Not decoded yet. The limit holds even where a script has lifted Pillow's own."""
    _check_pixels(*extras().claimed_size(content))  # Pillow allocates a WebP as it opens it.
    check_scans(content)
    file = io.BytesIO(content)
    file.name = name
    image = Image.open(file)
    _check_pixels(image.height, image.width)
    return image


def check_scans(content: bytes) -> None:
    if reason := extras().reason_to_refuse(content):
        raise TooLargeError(f"{reason}, and could take minutes to decode")


def _check_pixels(height: int, width: int) -> None:
    if height * width > (most := extras().MAX_PIXELS):
        raise TooLargeError(f"its header claims {height}x{width} pixels, and the limit is {most:,}")


def check_sides(image: Image.Image) -> None:
    if max(image.size) > (most := extras().MAX_SIDE):
        raise TooLargeError(f"it is {image.height}x{image.width}, and no side may exceed {most}")


class BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size that claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isfile():
            check_bytes(self.size)
        return super()._proc_member(archive)  # type: ignore[misc]
