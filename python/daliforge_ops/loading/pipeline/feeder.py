"""Keeps the native reader at work on the batches that come next, across epochs too."""

from __future__ import annotations

import contextlib
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._native_extras import Reader, Reading
from ..datasets.samples import Integers, Labels, are_classes
from ..order.sample_order import Order, Position
from .repairs import Repairs

_DOUBTFUL, _DAMAGED = 1, 2  # The reader's verdicts on a file.


class Purpose(NamedTuple):
    """What the reader makes of each file. Without `decodes`, it is kept for DALI's decoder."""

    decodes: bool = False
    resize: dict[str, Any] | None = None
    seed: int = 0
    inspects: bool = False


@dataclass
class Job:
    """One batch. Asking for any outcome waits until all its files are prepared."""

    order: Order
    position: Position
    indices: Integers
    keys: Integers
    labels: Labels
    substituted: NDArray[np.bool_]
    reading: Reading
    rewritten: frozenset[int]  # The samples whose rewritten files it reads.
    wanted: bool = True
    _known: Integers | None = None

    @property
    def _outcomes(self) -> Integers:
        """Before Python 3.12, `cached_property` would wait with a lock that a fork inherits."""
        if self._known is None:
            self._known = np.frombuffer(self.reading.outcomes(), np.int64).reshape(-1, 4)
        return self._known

    @property
    def is_sound(self) -> bool:
        return not self._outcomes[:, 0].any()

    @property
    def doubtful(self) -> NDArray[np.bool_]:
        return np.asarray(self._outcomes[:, 0] == _DOUBTFUL)

    @property
    def damaged(self) -> NDArray[np.bool_]:
        return np.asarray(self._outcomes[:, 0] == _DAMAGED)

    @property
    def sizes(self) -> Integers:
        """The height and the width of each decoded and resized image."""
        return self._outcomes[:, 1:3]

    @property
    def working_bytes(self) -> Integers:
        return self._outcomes[:, 3]

    @property
    def classes(self) -> Integers:
        """For mixing."""
        labels = self.labels
        return (labels if are_classes(labels) else np.zeros(len(labels))).astype(np.int64)


def batches_to_cover(reader: Reader, batch_size: int) -> int:
    """So many keep all its threads busy. They grow with the storage's latency."""
    return 2 * reader.concurrency() // batch_size


class Feeder:
    """Takes every `stride`-th batch of an order, and has at least `depth` of them under way."""

    def __init__(
        self, reader: Reader, repairs: Repairs, order: Order, depth: int = 0, stride: int = 1
    ) -> None:
        self._reader, self._repairs, self._depth, self._stride = reader, repairs, depth, stride
        self.order, self.purpose = order, Purpose()
        self.ahead: deque[Job] = deque()
        self.epoch_of_loop = 0
        self._position = Position(0, 0)

    @property
    def next_position(self) -> Position:
        return self.ahead[0].position if self.ahead else self._position

    def restart(self, position: Position) -> None:
        self.ahead.clear()
        self._position = position

    def take(self) -> Job:
        if not self.ahead:
            self._start_next()
        job = self.ahead.popleft()
        more = batches_to_cover(self._reader, self.order.batch_size * self._stride)
        with contextlib.suppress(Exception):  # The data set raises again when that batch is due.
            while self.order.knows(self._position):
                in_epoch = self._position.epoch == self.epoch_of_loop  # It may change after that.
                if len(self.ahead) >= self._depth + more * in_epoch:
                    break
                self._start_next()
        return job

    def _start_next(self) -> None:
        self.ahead.append(self.start(self._position))
        self._position = self.order.after(self._position, self._stride)

    def start(self, position: Position) -> Job:
        planned, keys = self.order.indices(position), self.order.keys(position)
        indices = self._repairs.substitute(planned)
        places, ranges, labels = self._repairs.locate(indices)
        decodes, resize, seed, inspects = self.purpose
        rows = np.zeros((len(indices), 5), np.int64)
        rows[:, :3], rows[:, 3] = ranges, keys
        if inspects:
            rows[:, 4] = self._repairs.uninspected(indices)
        reading = self._reader.start(tuple(places), rows.tobytes(), decodes, resize, seed)
        substituted, rewritten = indices != planned, self._repairs.rewritten_among(indices)
        return Job(self.order, position, indices, keys, labels, substituted, reading, rewritten)
