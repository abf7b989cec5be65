"""What a DataLoader has done so far, for `report()` and for the log."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from ..._watch import record_use
from ..datasets.samples import listed, report_left_out
from ..pipeline.tuning import cores_per_rank
from ..record.recorder import Counts

_FEW = 0.1  # If Pillow computes a greater share of the images, the log line is a warning.
_MOST_WORKERS = 16

_log = logging.getLogger("daliforge_ops")


class Tally:
    def __init__(self) -> None:
        self.mode: str | None = None
        self.corrupt: list[str] = []  # In this loop.
        self._counts, self._named = Counts(), set[str]()
        self._said: set[str] = set()
        self._workers, self._skips, self._on_gpu, self._ended = 0, False, False, False

    def start_loop(self, mode: str, workers: int, skips: bool, on_gpu: bool) -> None:
        self.mode, self._workers, self._skips, self._on_gpu = mode, workers, skips, on_gpu
        self.corrupt, self._ended = [], False
        record_use()

    def add(self, counts: Counts, corrupt: Mapping[str, str]) -> None:
        self._counts.add(counts)
        self.corrupt += [name for name in corrupt if name not in self.corrupt]
        for name in corrupt.keys() - self._named:
            self._named.add(name)
            _log.warning("%s", corrupt[name])
        if self.mode == "deferred" and counts.images and self.is_news("deferred"):
            self._log_share()

    def add_damaged(self, names: Iterable[str]) -> None:
        for name in names:
            if self.is_news(f"damaged {name}"):
                _log.warning("Corrupt JPEG data in %s. Some of its pixels may be wrong.", name)

    def corrupt_names(self) -> list[str]:
        return list(self.corrupt)

    def end_loop(self) -> None:
        if self._skips and not self._ended:
            report_left_out(self.corrupt, "corrupt file(s)")
        self._ended = True

    def is_news(self, topic: str) -> bool:
        new = topic not in self._said
        self._said.add(topic)
        return new

    def report(self) -> dict[str, Any]:
        counts = self._counts
        reasons = dict(counts.reasons.most_common())
        return {
            "mode": self.mode,
            "images": counts.images,
            "deferred": counts.deferred,
            "reasons": reasons,
        }

    def _log_share(self) -> None:
        counts, suggested = self._counts, min(max(cores_per_rank() - 2, 1), _MOST_WORKERS)
        text = f"The DataLoader deferred {counts.deferred} of its first {counts.images} images."
        if counts.reasons:
            causes = listed(counts.reasons.most_common(), lambda one: f"{one[0]} ({one[1]})")
            text += f" Pillow computed pixels because of {causes}."
        too_few = self._workers == 0 and self._on_gpu
        if too_few or self._workers < suggested // 2:
            text += f" It has num_workers={self._workers}; try {suggested}."
        is_slow = too_few or counts.reasons.total() > _FEW * counts.images
        _log.log(logging.WARNING if is_slow else logging.INFO, "%s", text)
