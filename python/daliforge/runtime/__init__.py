"""Recognise the host, choose a variant, check it and load it.

This package is copied into every shim as `_runtime`, so it uses the standard library and relative
imports only. Importing it reads no file and loads no native code.
"""

from __future__ import annotations

from .contract.errors import HostError, LoadError, MismatchError, NotInstalledError
from .forks import wait_for_imports_before_forks

TYPE_CHECKING = False  # `typing` takes longer to import than all of this package.
if TYPE_CHECKING:
    from types import ModuleType

__all__ = [
    "HostError",
    "LoadError",
    "MismatchError",
    "NotInstalledError",
    "load",
    "native",
    "plugin_path",
]

wait_for_imports_before_forks()


def load() -> None:
    """Check the installed variant against DALI and this host, then load its plugin, once.

    Raises `LoadError`, whose message has the command that fixes the problem.
    """
    from . import loader

    loader.load()


def plugin_path() -> str:
    """The file of the DALI plugin, for Triton and serialized pipelines. It is not loaded."""
    from . import loader

    return loader.plugin_path()


def native() -> ModuleType:
    """The pybind11 module of the installed variant. It needs no DALI."""
    from . import loader

    return loader.native()
