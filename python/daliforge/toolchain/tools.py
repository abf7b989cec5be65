"""The build tools: CMake, Ninja, patchelf, the compiler cache, scikit-build-core and pybind11."""

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError, UsageError
from daliforge.support.files import ensure_folder, file_sha256, is_complete, key_of
from daliforge.support.network import OfflineError
from daliforge.support.paths import cache_root, is_checkout, toolkit_root
from daliforge.support.pip import unpack_wheels
from daliforge.toolchain import conda
from daliforge.toolchain.base import pins

CACHE_VARIABLE = "DALIFORGE_COMPILER_CACHE"
SHARED_CPP = ("cmake", "include", "kit")
"""The folders of the toolkit's `cpp/` that serve every project."""


@dataclass(frozen=True)
class Tools:
    cmake: Path
    ninja: Path
    backend: Path
    """A folder for `PYTHONPATH` with scikit-build-core and pybind11."""
    launcher: Path | None
    """ccache, or what the user named instead."""
    cpp: Path
    """The folder that has `SHARED_CPP`."""

    @property
    def patchelf(self) -> Path:
        return self.ninja.with_name("patchelf")


def build_tools(log: TextIO | None = None) -> Tools:
    """The tools are kept in the cache, since an editable install outlives its build environment."""
    programs, backend = (_unpacked(name, log) for name in ("programs", "backend"))
    return Tools(
        cmake=programs / "cmake" / "data" / "bin" / "cmake",
        ninja=programs / "bin" / "ninja",
        backend=backend,
        launcher=_compiler_cache(log),
        cpp=_our_cpp(),
    )


def _unpacked(name: str, log: TextIO | None) -> Path:
    wheels = pins()[name]["wheels"]
    folder = cache_root() / "toolchains" / f"{name}-{key_of(wheels)[:8]}"
    return ensure_folder(folder, lambda new: unpack_wheels(wheels, new, log))


def _our_cpp() -> Path:
    source = toolkit_root() / "cpp"
    if is_checkout():
        return source
    parts = [part for part in SHARED_CPP if (source / part).is_dir()]
    files = (path for part in parts for path in (source / part).rglob("*") if path.is_file())
    key = key_of({str(path.relative_to(source)): file_sha256(path) for path in files})
    return ensure_folder(
        cache_root() / "toolchains" / f"daliforge-{key[:8]}",
        lambda folder: [shutil.copytree(source / part, folder / part) for part in parts],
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
    # A machine with its own toolkit may be unable to reach conda-forge. It still builds, and tries
    # to get ccache again only after an hour.
    failed = cache_root() / "toolchains" / "ccache-failed"
    retry = not failed.exists() or failed.stat().st_mtime < time.time() - 3600
    if retry or is_complete(conda.prefix_of("ccache")):
        try:
            return conda.environment("ccache", log).prefix / "bin" / "ccache"
        except DaliforgeError as error:
            reason = error.cause
            if not isinstance(error, OfflineError):  # An offline build has not tried.
                failed.write_text(reason)
    else:
        reason = failed.read_text()
    found = shutil.which("ccache")
    if log:
        print(f"{reason}\nUsing {found or 'no compiler cache'}.", file=log)
    return Path(found) if found else None
