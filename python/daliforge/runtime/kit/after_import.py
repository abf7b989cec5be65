"""Calls a function once some other code has imported a module."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def call(name: str, function: Callable[[ModuleType], None]) -> None:
    if module := sys.modules.get(name):
        function(module)
    else:
        sys.meta_path.insert(0, _Finder(name, function))


class _Finder:
    def __init__(self, name: str, function: Callable[[ModuleType], None]) -> None:
        self._name, self.function = name, function

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Asks the finders after this one, among which may be another package's."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if name == self._name else ():
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
            self._finder.function(module)
