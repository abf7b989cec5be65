"""What the loader does about files that DALI cannot be trusted with.

Pillow judges them, as it does in timm. One that it decodes (a CMYK JPEG, a GIF named .jpg) is
rewritten as a PNG in a temporary folder. One that it cannot decode, or that is too large for the
operators, is corrupt.
"""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from .._draws import check_size
from .errors import CorruptImageError
from .samples import WHOLE_FILE, Integers, Samples

MOST_IN_A_ROW = 20

_log = logging.getLogger("daliforge_ops")


class Repairs:
    def __init__(self, samples: Samples, *, skip_corrupt: bool) -> None:
        self._samples = samples
        self._skip_corrupt = skip_corrupt
        self._rewritten: dict[int, str] = {}
        self._corrupt: set[int] = set()

    def substitute(self, indices: Integers) -> Integers:
        """As in timm, the next sample of the data set takes the place of a corrupt one."""
        if self._corrupt.isdisjoint(indices.tolist()):
            return indices
        return np.array([self._next_sound(index) for index in indices.tolist()], np.int64)

    def locate(self, indices: Integers) -> tuple[NDArray[np.uint8], Integers]:
        """The reader operator's inputs: NUL-padded paths, and byte ranges."""
        chosen = indices.tolist()
        paths = [os.fsencode(self._rewritten.get(i) or self._samples.paths[i]) for i in chosen]
        ranges = self._samples.ranges_of(indices)
        ranges[[index in self._rewritten for index in chosen]] = WHOLE_FILE
        return np.array(paths).view(np.uint8).reshape(len(paths), -1), ranges

    def rewrite(self, indices: Iterable[int]) -> None:
        for index in indices:
            image = self._decode(index)
            if image is not None:
                path = Path(self._folder.name) / f"{index}.png"
                image.info.clear()  # The pixels alone: no transparent colour, no profile.
                image.save(path.with_suffix(".part"), "PNG", compress_level=1)
                path.with_suffix(".part").replace(path)  # A batch under way may be reading it.
                self._rewritten[index] = str(path)

    def find_corrupt(self, indices: Iterable[int]) -> bool:
        return sum(self._decode(index) is None for index in indices) > 0

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="daliforge-images-")

    def _decode(self, index: int) -> Image.Image | None:
        if index in self._corrupt:
            return None
        try:
            image = self._samples.decode(index)
            check_size(image.height, image.width)
            return image
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            reason = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
            message = f"Cannot load {self._samples.name(index)}: {reason}."
            if not self._skip_corrupt:
                raise CorruptImageError(f"{message} Replace the file or remove it.") from error
        _log.warning("%s The next sample takes its place.", message)
        self._corrupt.add(index)
        self._next_sound(index)
        return None

    def _next_sound(self, index: int) -> int:
        for distance in range(MOST_IN_A_ROW):
            candidate = (index + distance) % len(self._samples)
            if candidate not in self._corrupt:
                return candidate
        raise CorruptImageError(
            f"{MOST_IN_A_ROW} samples in a row cannot be loaded, from {self._samples.name(index)} "
            "on. Check that the data set is mounted and whole."
        )
