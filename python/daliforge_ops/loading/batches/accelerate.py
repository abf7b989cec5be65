"""Keeps our loader inside the one that Accelerate's `prepare` makes from it.

`prepare` and `skip_first_batches` copy only PyTorch's arguments into a PyTorch loader, which their
adapter holds. One of those, `timeout`, therefore carries ours, and the adapter is made to look.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..._runtime.kit import after_import


class Timeout(float):
    """`adopt` takes Accelerate's adapter, and gives the loader for it to hold."""

    adopt: Callable[[Any], Any]


def _hook(module: ModuleType) -> None:
    if not hasattr(module, "DataLoaderAdapter"):
        return _refuse(module)
    original = module.DataLoaderAdapter.__init__

    @functools.wraps(original)
    def initialise(self: Any, *given: Any, **named: Any) -> None:
        original(self, *given, **named)
        if isinstance(timeout := self.base_dataloader.timeout, Timeout):
            self.base_dataloader = timeout.adopt(self)
            self.dl_state_dict = self.base_dataloader.state_dict()

    module.DataLoaderAdapter.__init__ = initialise
    return None


def _refuse(module: ModuleType) -> None:
    original = module.DataLoaderShard.__init__

    @functools.wraps(original)
    def initialise(self: Any, *given: Any, **named: Any) -> None:
        if isinstance(named.get("timeout"), Timeout):
            raise RuntimeError("daliforge_ops.data.DataLoader needs Accelerate 1.0 or later.")
        original(self, *given, **named)

    module.DataLoaderShard.__init__ = initialise


after_import.call("accelerate.data_loader", _hook)
