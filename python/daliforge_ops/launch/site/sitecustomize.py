"""Python imports this at start-up in every process under `python -m daliforge_ops.launch`.

It waits for a script's loader module to be imported, and only then imports daliforge_ops: other
Python programs that a wrapper runs are left as they are, even if they lack the package.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

_SWAPS = {"timm.data": "swap_timm", "image_classification.dataloaders": "swap_convnets"}


class _Loader:
    """Runs a module as its own loader would, and then swaps its functions."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        swaps = importlib.import_module("daliforge_ops.launch.swaps")
        getattr(swaps, _SWAPS[module.__name__])(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _SWAPS:
            return None
        for finder in sys.meta_path:
            find = None if isinstance(finder, _Finder) else getattr(finder, "find_spec", None)
            spec = find(name, path, target) if find else None
            if spec is not None:
                spec.loader = _Loader(spec.loader)
                return spec
        return None


def _run_the_hidden_sitecustomize() -> None:
    """The system or the user may have a module of this name, which this one is in front of."""
    here = Path(__file__).parent
    elsewhere = list(takewhile(lambda entry: Path(entry) != here, reversed(sys.path)))[::-1]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _watch() -> None:
    spec = importlib.util.spec_from_file_location("watch", Path(__file__).parents[2] / "_watch.py")
    if spec is not None and spec.loader is not None:
        watch = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(watch)
        watch.start()


sys.meta_path.insert(0, _Finder())
_watch()
_run_the_hidden_sitecustomize()
