"""Tells which field of a data set's item is its image, and whether that is still a file."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..._native_extras import extras
from .samples import IN_MEMORY, WHOLE_FILE

Place = tuple[bytes, tuple[int, int, int]]  # As in `samples.Found`.

_IMAGE_KEYS = ("image", "img", "jpg", "path")
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm")
_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_LONGEST_PATH = 4096


def image_key(item: Any) -> Any:
    """None for an item that is no sequence, and for a dictionary that has no such key."""
    if isinstance(item, Mapping):
        return next((key for key in _IMAGE_KEYS if key in item), None)
    return 0 if isinstance(item, (tuple, list)) and item else None


def fields_of(item: Any, key: Any) -> dict[Any, Any]:
    """All but the image."""
    pairs = () if key is None else item.items() if isinstance(item, Mapping) else enumerate(item)
    return {name: value for name, value in pairs if name != key}


def image_columns(dataset: Any) -> list[str]:
    """Those of a Hugging Face data set that has no transform. The image's own comes first."""
    is_theirs = type(dataset).__module__.startswith("datasets.") and hasattr(dataset, "format")
    if not is_theirs or dataset.format["type"] == "custom":
        return []
    columns = [name for name in _given(dataset) if type(dataset.features[name]).__name__ == "Image"]
    return sorted(columns, key=lambda name: name not in _IMAGE_KEYS)


def _given(dataset: Any) -> list[str]:
    form = dataset.format
    return list(dataset.column_names if form["output_all_columns"] else form["columns"])


def unformatted(dataset: Any) -> Any:
    """A Hugging Face data set that gives the same columns, as Python's and Pillow's objects."""
    return dataset.with_format(None).select_columns(_given(dataset))


def follows_image(field: Any) -> bool:
    """Whether it holds a mask, boxes or points, which torchvision's v2 moves with an image."""
    if isinstance(field, torch.Tensor):
        return any(kind.__name__ == "TVTensor" for kind in type(field).__mro__)
    if isinstance(field, Mapping):
        return any(map(follows_image, field.values()))
    return isinstance(field, (tuple, list)) and any(map(follows_image, field[:1]))


def is_encoded(image: Any) -> bool:
    """Whether it has the type of a path or of a file's content."""
    if isinstance(image, (torch.Tensor, np.ndarray)):  # As from torchvision.io.read_file.
        return image.ndim == 1 and str(image.dtype) in ("torch.uint8", "uint8")
    if isinstance(image, Mapping):  # Hugging Face's.
        return {"bytes", "path"} <= image.keys()
    return isinstance(image, (str, os.PathLike, bytes, bytearray, memoryview)) or hasattr(
        image, "read"
    )


def holds_file(item: Any) -> bool:
    """For a loader without `transform`, whose items may as well be texts or tokens."""
    key = image_key(item)
    image, others = item if key is None else item[key], fields_of(item, key).values()
    if not is_encoded(image) or (key == 0 and len(others) != 1) or any(map(_is_decoded, others)):
        return False
    if key == "path" and any(getattr(one, "ndim", 0) for one in others):
        return False  # It only says where the other fields came from.
    if isinstance(image, Mapping):
        image = image["bytes"] or image["path"] or b""
    if isinstance(image, (str, os.PathLike)):
        path = os.fsdecode(image)
        named = path.lower().endswith(_SUFFIXES) and "://" not in path
        return (named or os.sep in path[:_LONGEST_PATH]) and _is_image(path, named)
    return hasattr(image, "read") or _starts_as_image(bytes(np.asarray(image[:16]).data))


def _is_image(path: str, by_name: bool) -> bool:
    try:
        if not os.path.isfile(path):  # noqa: PTH113  Unlike pathlib's, it takes any text.
            return by_name and os.path.isabs(path)  # noqa: PTH117
        with open(path, "rb") as file:  # noqa: PTH123
            return by_name or _starts_as_image(file.read(16))
    except OSError:
        return by_name


def _starts_as_image(start: bytes) -> bool:
    is_bitmap = start.startswith(b"BM") and start[6:10] == bytes(4)
    return start.startswith(_STARTS) or start[8:12] == b"WEBP" or is_bitmap


def _is_decoded(field: Any) -> bool:
    if isinstance(field, (Mapping, tuple, list)):
        return any(map(_is_decoded, field.values() if isinstance(field, Mapping) else field[:1]))
    is_array = getattr(field, "ndim", 0) >= 3 and not follows_image(field)
    return is_array or isinstance(field, Image.Image)


def place_of(image: Any) -> Place | None:
    if not is_encoded(image):
        return None
    if isinstance(image, Mapping):
        image = image["bytes"] or image["path"] or b""
    if isinstance(image, (str, os.PathLike)):
        return os.fsencode(image), WHOLE_FILE
    if hasattr(image, "read"):  # timm's readers give open files.
        with image:
            size = _size_of(image)
            content = image.read() if size <= extras().MAX_BYTES else b""
        return content, (IN_MEMORY, len(content) or size, 0)
    if isinstance(image, torch.Tensor):
        image = image.numpy(force=True)
    size = memoryview(image).nbytes
    return bytes(image) if size <= extras().MAX_BYTES else b"", (IN_MEMORY, size, 0)


def _size_of(file: Any) -> int:
    """What is left to read, or 0 for a stream that cannot tell."""
    if not (isinstance(file, io.IOBase) and file.seekable()):
        return 0
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    return end - start
