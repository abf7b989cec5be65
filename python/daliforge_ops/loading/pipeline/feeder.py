"""Feeds a pipeline the order without end, so that it works ahead across epochs too."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..datasets.samples import Integers, Labels, are_classes
from ..order.sample_order import Order, Position
from .repairs import Repairs


@dataclass
class Job:
    order: Order
    position: Position
    indices: Integers
    labels: Labels
    substituted: NDArray[np.bool_]
    wanted: bool = True


class Feeder:
    """The pipeline's source. It remembers what it has fed until that comes out again."""

    def __init__(
        self, order: Order, repairs: Repairs, stride: int = 1, *, inspect: bool = False
    ) -> None:
        self._order, self._repairs, self._stride, self._inspect = order, repairs, stride, inspect
        self._position = Position(0, 0)
        self.jobs: deque[Job] = deque()

    def feed(self) -> tuple[Any, ...]:
        position, self._position = self._position, self._order.after(self._position, self._stride)
        planned = self._order.indices(position)
        indices = self._repairs.substitute(planned)
        paths, ranges, labels = self._repairs.locate(indices)
        self.jobs.append(Job(self._order, position, indices, labels, indices != planned))
        classes = labels if are_classes(labels) else np.zeros(len(labels))  # For mixing.
        inputs = paths, ranges, self._order.keys(position), classes.astype(np.int64)
        return (*inputs, self._repairs.uninspected(indices)) if self._inspect else inputs

    def is_next(self, position: Position) -> bool:
        return any(job.wanted and job.position == position for job in list(self.jobs)[:1])

    def restart(self, position: Position, order: Order | None = None) -> None:
        self._position, self._order = position, order or self._order
        self.discard()

    def discard(self) -> None:
        for job in self.jobs:
            job.wanted = False
