"""A temporary folder that a killed process leaves behind only until the next run."""

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
import weakref
from pathlib import Path

_LOCK = ".daliforge-lock"


class ScratchFolder:
    """A private folder under TMPDIR, which only the process that made it removes.

    Its maker and the maker's forks hold a lock on a hidden file in it, and the kernel frees that
    however they end. Making a folder removes this user's unlocked folders of the same `prefix`.
    """

    def __init__(self, prefix: str) -> None:
        for abandoned in Path(tempfile.gettempdir()).glob(f"{glob.escape(prefix)}*"):
            _remove_if_abandoned(abandoned)
        self.path = Path(tempfile.mkdtemp(prefix=prefix))
        self._finalizer = weakref.finalize(self, _release, self.path, _lock(self.path), os.getpid())

    def cleanup(self) -> None:
        self._finalizer()

    def __enter__(self) -> "ScratchFolder":
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()


def _lock(folder: Path) -> int:
    """The file gets its name once it is locked, so no other run takes it for abandoned."""
    descriptor, unnamed = tempfile.mkstemp(prefix=".", dir=folder)
    with contextlib.suppress(OSError):  # On a file system without locks, nobody else removes it.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        Path(unnamed).rename(folder / _LOCK)
    return descriptor


def _remove_if_abandoned(folder: Path) -> None:
    with contextlib.suppress(OSError):  # It is in use, gone, or not a scratch folder.
        if folder.lstat().st_uid == os.getuid() and not folder.is_symlink():
            with (folder / _LOCK).open("r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(folder)


def _release(folder: Path, lock: int, maker: int) -> None:
    os.close(lock)
    if os.getpid() == maker:
        _remove(folder)


def _remove(folder: Path) -> None:
    """The lock's file goes last, so that the next run finishes a removal that was interrupted."""
    with contextlib.suppress(OSError):
        for entry in folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry, ignore_errors=True)
            elif entry.name != _LOCK:
                entry.unlink()
    shutil.rmtree(folder, ignore_errors=True)
