"""Where the toolkit's own data and the user's cache are."""

import os
import re
from pathlib import Path

import platformdirs

from daliforge.errors import UsageError

UNFIT_FOR_CMAKE = re.compile(r'[$:;=|"`\\\n]')


def toolkit_root() -> Path:
    """The folder with the toolkit's `patches/`, `cpp/cmake/` and its own operator project."""
    package = Path(__file__).resolve().parents[1]
    checkout = package.parents[1]
    if (checkout / "cpp" / "cmake").is_dir() and package.parent.name == "python":
        return checkout
    return package / "_project"


def is_checkout() -> bool:
    """Whether the toolkit runs from its repository, rather than from an installed wheel."""
    return toolkit_root().name != "_project"


def user_path(text: str) -> Path:
    """`text` with its `~` expanded. As in a shell, one that names no user stays as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises)


def cache_root() -> Path:
    """`DALIFORGE_CACHE`, or the user's cache folder."""
    named = os.environ.get("DALIFORGE_CACHE")
    folder = user_path(named) if named else platformdirs.user_cache_path("daliforge")
    return folder.resolve()


def require_writable(folder: Path, fix: str) -> None:
    """Refuse, before any work, a folder that can be neither made nor written to."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is not a folder.", fix)
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write in {nearest}.", fix)


def require_cache() -> None:
    folder, fix = cache_root(), "Name another folder for the cache in DALIFORGE_CACHE."
    if found := UNFIT_FOR_CMAKE.search(str(folder)):
        raise UsageError(
            f"CMake and nvcc cannot work in {folder}, because the path contains {found[0]!r}.", fix
        )
    require_writable(folder, fix)


def require_out(folder: Path, flag: str = "--out") -> None:
    if {"http:", "https:", "file:", "s3:", "gs:"} & set(folder.parts):
        raise UsageError(f"{flag} is a URL.", f"Name a folder on this machine with {flag}.")
    require_writable(folder, f"Name another folder with {flag}.")


def require_out_file(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder.", "Name a file with --out.")
    require_out(path.parent)
