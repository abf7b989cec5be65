"""Atomic writes, which are safe against a kill, a full disk and a second process."""

import fcntl
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from daliforge.runtime.contract.wheel_writer import file_sha256 as file_sha256

MARKER = ".complete"
IN_USE = ".used"

_held: dict[Path, int] = {}


def key_of(*parts: object) -> str:
    """A short name for JSON-like values; other values are converted to text."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold `path` against other threads and processes. The lock dies with its holder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write. It becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sweep_drafts(folder: Path) -> None:
    """Delete what `replacing` left when its process was killed, an hour or more ago."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}.part"):
        with suppress(OSError):
            if draft.stat().st_mtime < time.time() - 3600:
                draft.unlink()


def hold(entry: Path) -> None:
    """Record that a cache entry is used now, and keep `cache prune` off it until we exit."""
    mark = entry.with_name(entry.name + IN_USE)
    with suppress(OSError):  # Nobody can prune a read-only cache either.
        if mark not in _held:
            mark.parent.mkdir(parents=True, exist_ok=True)
            _held[mark] = os.open(mark, os.O_RDONLY | os.O_CREAT, 0o666)
        fcntl.flock(_held[mark], fcntl.LOCK_SH)
        os.utime(mark)


def held() -> list[Path]:
    """The entries that this process holds."""
    return [mark.with_suffix("") for mark in _held]


def is_complete(folder: Path) -> bool:
    return (folder / MARKER).exists()


def ensure_folder(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Have `fill` make `folder` once, however many processes ask and wherever one was killed.

    It is filled in place, because compilers and conda packages record their own path. A marker
    written last distinguishes a complete folder from the remains of an attempt.
    """
    hold(folder)
    if is_complete(folder):
        return folder
    with locked(folder):
        if not is_complete(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                fill(folder)
                (folder / MARKER).touch()
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return folder
