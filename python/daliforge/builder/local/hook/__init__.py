"""The import hook of an editable install. It is copied into the environment, without the toolkit.

Every Python process imports this file at start-up, so it imports almost nothing. That is too early
for pytest to rewrite its assertions, and this marker stops the warning: PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

PACKAGE = ""
_SANITIZED = "_DALIFORGE_PRELOAD_BEFORE"


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != PACKAGE:
            return None
        from .importing import spec_of

        return spec_of(name)


def install(package: str, preloaded: list[str]) -> None:
    global PACKAGE
    if not PACKAGE:  # Some versions of Python read a virtual environment's .pth files twice.
        PACKAGE = package
        sys.meta_path.insert(0, _Finder())
        if preloaded and sys.orig_argv and all(map(os.path.exists, preloaded)):
            _restart_with(preloaded)


def _restart_with(libraries: list[str]) -> None:
    """Start this Python again with AddressSanitizer, before it has run any of the user's code."""
    before = os.environ.pop(_SANITIZED, None)
    if before is None:
        with open("/proc/self/maps", "rb") as maps:  # noqa: PTH123 (pathlib is slow to import)
            if b"/libasan.so" in maps.read():
                return
        before = os.environ.get("LD_PRELOAD", "")
        # CUDA needs the shadow gap, and Python's own leaks would hide the project's.
        options = f"detect_leaks=0:protect_shadow_gap=0:{os.environ.get('ASAN_OPTIONS', '')}"
        preload = ":".join(filter(None, [*libraries, before]))
        variables = {"LD_PRELOAD": preload, "ASAN_OPTIONS": options, _SANITIZED: before}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)
    # Compilers and other programs that this process starts need no sanitizer.
    os.environ["LD_PRELOAD"] = before
