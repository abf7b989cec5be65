"""Has PyTorch's workers make fewer batches ahead where the files in those are large.

Each worker still gets the same steps, and the sampler is read when PyTorch would read it.
"""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any

from torch.utils import data
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from .fetching import Fetched

MOST_BYTES = 1 << 31  # Of the files in all batches that are made ahead.
_FEWEST_BATCHES = 2
_FORGETTING = 0.9


class Budget:
    """Until it has seen a batch, it takes the batches for large."""

    def __init__(self) -> None:
        self._largest: float | None = None

    def note(self, size: int) -> None:
        self._largest = max(size, (self._largest or 0) * _FORGETTING, 1)

    @property
    def batches(self) -> int:
        return max(int(MOST_BYTES / self._largest) if self._largest else 0, _FEWEST_BATCHES)


class ThrottledLoader(data.DataLoader[Any]):
    budget: Budget | None = None

    def _get_iterator(self) -> Any:
        if not (self.budget and self.num_workers):
            return super()._get_iterator()
        self.check_worker_number_rationality()
        return _Iterator(self)


class _Iterator(_MultiProcessingDataLoaderIter):
    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._budget, self._owed = loader.budget, deque[Any]()
        super()._reset(loader, first_iter)

    def _process_data(self, data: Any, *more: Any) -> Any:
        if isinstance(data, Fetched):
            self._budget.note(data.size)
        return super()._process_data(data, *more)

    def _try_put_index(self) -> None:
        with contextlib.suppress(StopIteration):
            self._owed.append(super()._next_index())
        most = self._prefetch_factor * self._num_workers
        while self._owed and self._ahead() < min(self._budget.batches, most):
            super()._try_put_index()

    def _next_index(self) -> Any:
        return self._owed.popleft()

    def _ahead(self) -> int:
        """A worker whose stream has ended will never answer."""
        tasks = self._task_info.values()
        return sum(len(task) > 1 or self._workers_status[task[0]] for task in tasks)
