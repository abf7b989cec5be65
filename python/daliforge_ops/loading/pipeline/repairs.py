"""What the loader does about files that its decoders cannot be trusted with.

Pillow judges them, as it does in timm. One that it decodes (a CMYK JPEG, a GIF named .jpg) is
rewritten as a PNG in a temporary folder. One that it cannot decode, or that is too large for the
operators, is corrupt until its content changes.
"""

from __future__ import annotations

import contextlib
import logging
import os
import tempfile
import warnings
import zlib
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from ..._runtime.scratch import ScratchFolder
from ..datasets.limits import check_sides, open_image
from ..datasets.samples import WHOLE_FILE, Found, Integers, Source
from ..errors import MOST_IN_A_ROW, CorruptImageError

_PREFIX = "daliforge-images-"

_log = logging.getLogger("daliforge_ops")


class Repairs:
    def __init__(self, samples: Source, *, skip_corrupt: bool, leave_out: bool = False) -> None:
        """With `leave_out`, the engine drops the sample that has taken a corrupt one's place."""
        self._samples = samples
        self._skip_corrupt = skip_corrupt
        self._remedy = "It is left out." if leave_out else "The next sample takes its place."
        self._rewritten: dict[int, str] = {}
        self._rewritten_from: dict[int, int | None] = {}  # The checksum of each.
        self._corrupt: dict[int, int | None] = {}  # Its checksum, if it could be read.
        self._damaged: set[int] = set()
        self._inspected = np.zeros(len(samples), np.bool_)
        with contextlib.suppress(OSError):  # Making one removes what killed runs have left.
            ScratchFolder(_PREFIX).cleanup()

    def substitute(self, indices: Integers) -> Integers:
        """As in timm, the next sample of the data set takes the place of a corrupt one."""
        if self._corrupt.keys().isdisjoint(indices.tolist()):
            return indices
        return np.array([self._next_sound(index) for index in indices.tolist()], np.int64)

    def locate(self, indices: Integers) -> Found:
        """A rewritten file stands in place of its original."""
        places, ranges, labels = self._samples.find(indices)
        for row, index in enumerate(indices.tolist() if self._rewritten else ()):
            if index in self._rewritten:
                places[row], ranges[row] = os.fsencode(self._rewritten[index]), WHOLE_FILE
        return Found(places, ranges, labels)

    def rewritten_among(self, indices: Integers) -> frozenset[int]:
        return frozenset(
            filter(self._rewritten.__contains__, indices.tolist()) if self._rewritten else ()
        )

    def uninspected(self, indices: Integers) -> NDArray[np.bool_]:
        """The reader inspects each file only once."""
        return ~self._inspected[indices]

    def report_damage(self, indices: Integers, damaged: NDArray[np.bool_]) -> None:
        """Names the files of a batch whose scan is damaged, but which are still used."""
        self._inspected[indices] = True
        for index in indices[damaged].tolist():
            if index not in self._damaged and index not in self._corrupt:
                self._damaged.add(index)
                name = self._samples.name(index)
                _log.warning("Corrupt JPEG data in %s. Some of its pixels may be wrong.", name)

    def corrupt_names(self) -> list[str]:
        return [self._samples.name(index) for index in sorted(self._corrupt.copy())]

    def forget_changed(self, samples: Source | None = None) -> bool:
        """Judges anew the files that have come back or changed, and says whether there are any.

        `samples` is the data set as it is now.
        """
        if samples is not None:
            self._samples = samples
        if len(self._inspected) != len(self._samples):
            self._inspected = np.zeros(len(self._samples), np.bool_)
        known = {**self._rewritten_from, **self._corrupt}
        changed = [i for i in known if i >= len(self._samples) or self._checksum(i) != known[i]]
        for index in changed:
            for judged in (self._corrupt, self._rewritten, self._rewritten_from):
                judged.pop(index, None)
        return bool(changed)

    def _checksum(self, index: int) -> int | None:
        try:
            return zlib.crc32(self._samples.read(index))
        except (OSError, ValueError):
            return None

    def rewrite(self, indices: Iterable[int]) -> None:
        for index in indices:
            image = self._decode(index)
            if image is None:
                continue
            image.info.clear()  # The pixels alone: no transparent colour, no profile.
            try:
                path = self._scratch.path / f"{index}.png"
                image.save(path.with_suffix(".part"), "PNG", compress_level=1)
                path.with_suffix(".part").replace(path)  # A batch under way may be reading it.
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"Cannot write a temporary PNG of {self._samples.name(index)} in "
                    f"{tempfile.gettempdir()}: {error.strerror}. Make room there, or set TMPDIR.",
                ) from error
            self._rewritten[index], self._rewritten_from[index] = str(path), self._checksum(index)

    def find_corrupt(self, indices: Iterable[int]) -> bool:
        return sum(self._decode(index) is None for index in indices) > 0

    @cached_property
    def _scratch(self) -> ScratchFolder:
        return ScratchFolder(_PREFIX)

    def _decode(self, index: int) -> Image.Image | None:
        if index in self._corrupt:
            return None
        content = None
        try:
            content = self._samples.read(index)
            with warnings.catch_warnings(record=True) as complaints:
                warnings.simplefilter("always")
                opened = open_image(content)
                check_sides(opened)
                image = opened.convert("RGB")
            for text in dict.fromkeys(str(one.message) for one in complaints):
                _log.warning("Pillow warns of %s: %s", self._samples.name(index), text)
            return image
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            reason = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
            message = f"Cannot load {self._samples.name(index)}: {reason}."
            if not self._skip_corrupt:
                raise CorruptImageError(f"{message} Replace the file or remove it.") from error
        _log.warning("%s %s", message, self._remedy)
        self._corrupt[index] = None if content is None else zlib.crc32(content)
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
