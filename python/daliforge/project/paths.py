"""Where the toolkit's own data and the user's cache are."""

import os
from pathlib import Path

import platformdirs


def toolkit_root() -> Path:
    """The folder with the toolkit's `patches/`, `cpp/cmake/` and its own operator project."""
    package = Path(__file__).resolve().parents[1]
    checkout = package.parents[1]
    if (checkout / "cpp" / "cmake").is_dir() and package.parent.name == "python":
        return checkout
    return package / "_project"


def cache_root() -> Path:
    """`DALIFORGE_CACHE`, or the user's cache folder."""
    named = os.environ.get("DALIFORGE_CACHE")
    folder = Path(named).expanduser() if named else platformdirs.user_cache_path("daliforge")
    return folder.resolve()
