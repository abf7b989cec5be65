"""The build tools: CMake, Ninja, the compiler cache, scikit-build-core and pybind11."""

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import cmake
import ninja

from daliforge.errors import DaliforgeError, UsageError
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.support.pip import unpack_wheels
from daliforge.toolchain import conda
from daliforge.toolchain.base import pins

CACHE_VARIABLE = "DALIFORGE_COMPILER_CACHE"


@dataclass(frozen=True)
class Tools:
    cmake: Path
    ninja: Path
    backend: Path
    """A folder for `PYTHONPATH` with scikit-build-core and pybind11."""
    launcher: Path | None
    """ccache, or what the user named instead."""


def build_tools(log: TextIO | None = None) -> Tools:
    wheels = pins()["backend"]["wheels"]
    backend = cache_root() / "toolchains" / f"backend-{key_of(wheels)[:8]}"
    return Tools(
        cmake=Path(cmake.CMAKE_BIN_DIR) / "cmake",
        ninja=Path(ninja.BIN_DIR) / "ninja",
        backend=ensure_folder(backend, lambda folder: unpack_wheels(wheels, folder, log)),
        launcher=_compiler_cache(log),
    )


def _compiler_cache(log: TextIO | None) -> Path | None:
    named = os.environ.get(CACHE_VARIABLE)
    if named == "none":
        return None
    if named:
        found = shutil.which(named)
        if not found:
            raise UsageError(
                f"{CACHE_VARIABLE} names {named}, which is not installed.",
                'Install it, or set the variable to "none".',
            )
        return Path(found).absolute()
    # A machine with its own toolkit may have no way to conda-forge. It builds all the same, and
    # tries again only after an hour.
    failed = cache_root() / "toolchains" / "ccache-failed"
    if not failed.exists() or failed.stat().st_mtime < time.time() - 3600:
        try:
            return conda.environment("ccache", log).prefix / "bin" / "ccache"
        except DaliforgeError as error:
            failed.write_text(error.cause)
    found = shutil.which("ccache")
    if log:
        print(f"{failed.read_text()}\nUsing {found or 'no compiler cache'}.", file=log)
    return Path(found) if found else None
