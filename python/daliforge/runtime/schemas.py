"""Checks of a plugin's operators against the DALI in this process."""

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from .contract.errors import LoadError

SCHEMAS_FILE = "schemas.txt"
"""A file beside the plugin, with one name a line. Wheels of earlier versions have none."""
DYNAMIC = "nvidia.dali.experimental.dynamic"


def require_free_names(package: str, plugin: Path, find_schema: Callable[[str], object]) -> None:
    """DALI aborts the process when a plugin registers a name that it already has."""
    listing = plugin.with_name(SCHEMAS_FILE)
    names = listing.read_text("utf-8").split() if listing.is_file() else []
    taken = [name for name in names if find_schema(name) is not None]
    if taken and not _is_loaded(plugin):
        raise LoadError(
            f"{package} cannot be loaded, because DALI or another plugin in this process has "
            f"already registered {', '.join(taken)}.",
            f"Load only one of the two plugins, or rename the operator to {package}__<Name>.",
            name=package,
        )


def warn_if_too_late(package: str, plugin: Path) -> None:
    """Dynamic mode lists DALI's operators once, as it is imported."""
    if DYNAMIC in sys.modules and not _is_loaded(plugin):
        warnings.warn(
            f"{DYNAMIC} was imported before {package} was loaded, so it lacks the operators of "
            f"{package}. To use them there, call {package}.load() before that import. "
            "Pipelines are not affected.",
            RuntimeWarning,
            stacklevel=5,
        )


def _is_loaded(plugin: Path) -> bool:
    """A program may have given `plugin_path()` to DALI itself."""
    import ctypes

    try:
        ctypes.CDLL(str(plugin), mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True
