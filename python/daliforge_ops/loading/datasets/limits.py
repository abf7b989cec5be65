"""Refuses a file or an image that is too large, before it takes memory."""

from __future__ import annotations

import io

from PIL import Image

from ..._native_extras import extras
from ..errors import TooLargeError, require_at_most


def check_bytes(size: int) -> None:
    require_at_most(size, extras().MAX_BYTES)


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
