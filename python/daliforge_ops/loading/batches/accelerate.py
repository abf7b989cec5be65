"""Keeps our loader inside those that Accelerate makes from it.

`prepare` and `skip_first_batches` copy only PyTorch's arguments into a PyTorch loader, which their
adapter holds. One of those, `timeout`, therefore carries ours, and Accelerate is made to look.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch.utils import data

from ..._runtime.kit import after_import
from ..order.sampling import Sampling
from ..order.schedule import Schedule


class Timeout(float):
    """`adopt` takes the loader that Accelerate has made, and any adapter, and gives ours."""

    adopt: Callable[[Any, Any], Any]


def arguments_of(theirs: Any, names: Any) -> dict[str, Any]:
    given = {name: getattr(theirs, name) for name in names if hasattr(theirs, name)}
    if isinstance(theirs.dataset, data.IterableDataset):
        del given["sampler"], given["batch_sampler"]
    elif theirs.batch_size is None and theirs.batch_sampler is not None:
        del given["sampler"], given["batch_size"]
    else:
        del given["batch_sampler"]
    return given


def follow_epoch(adapter: Any, schedule: Schedule, sampling: Sampling) -> None:
    """Its count stands still after `break`, and restarts with a run. So only a jump is followed."""
    told, schedule.told = schedule.told, adapter.iteration
    schedule.adapter = weakref.ref(adapter)
    if schedule.resuming:
        adapter.iteration = schedule.told = max(adapter.iteration, schedule.position.epoch)
    elif adapter.iteration not in ((0,) if told is None else (told, told + 1)):
        schedule.set_epoch(adapter.iteration)
    elif sampling.skipped:  # It goes on with the epoch that was left.
        schedule.set_epoch(schedule.position.epoch)


class _Maker(type):
    """Stands for PyTorch's class in Accelerate's module."""

    def __instancecheck__(cls, one: object) -> bool:
        return isinstance(one, data.DataLoader)

    def __call__(cls, *given: Any, **named: Any) -> Any:
        made = data.DataLoader(*given, **named)
        return made.timeout.adopt(made, None) if isinstance(made.timeout, Timeout) else made


def _hook(module: ModuleType) -> None:
    adapter = getattr(module, "DataLoaderAdapter", module.DataLoaderShard)
    original = adapter.__init__

    @functools.wraps(original)
    def initialise(self: Any, *given: Any, **named: Any) -> None:
        original(self, *given, **named)
        if isinstance(timeout := named.get("timeout"), Timeout):
            if "base_dataloader" not in vars(self):
                raise RuntimeError("daliforge_ops.data.DataLoader needs Accelerate 1.0 or later.")
            self.base_dataloader = timeout.adopt(self.base_dataloader, self)
            self.dl_state_dict = self.base_dataloader.state_dict()

    adapter.__init__ = initialise
    vars(module)["DataLoader"] = _Maker("DataLoader", (), {})


after_import.call("accelerate.data_loader", _hook)
