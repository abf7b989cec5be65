"""Keeps shards' indexes in the cache, and lets one process at a time make each."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import gc
import hashlib
import json
import logging
import os
import stat
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DatasetError
from .shard_index import FORMAT, Keys, unreadable


class Index(NamedTuple):
    ranges: NDArray[np.int64]  # Each image's offset and size.
    labels: list[str]
    left_out: list[str]  # The members in no sample.
    stamp: int
    identity: tuple[str, int]  # The name of its file, and a checksum of its samples.


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A list for each sample would make the collector walk all of PyTorch again and again."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class StoredIndex:
    """The place for the index of a shard as it is now.

    If the cache cannot be written, the processes of a node meet in a folder under TMPDIR instead.
    """

    def __init__(self, shard: Path, keys: Keys) -> None:
        try:
            status = shard.stat()
            identity = repr((str(shard.resolve()), status.st_size, status.st_mtime_ns, keys))
        except OSError as error:
            raise unreadable(shard, error) from error
        self.shard, self.size, self.stamp = shard, status.st_size, status.st_ctime_ns
        self.name = f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"
        self._cache = _cache_for(shard)

    def load(self) -> Index | None:
        """None if the index is absent, damaged, stale or incomplete: it is simply made again."""
        for file in self._files(make_folders=False):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError, OverflowError):
                return self.parse(file.read_bytes())
        return None

    @_without_collection()
    def parse(self, content: bytes) -> Index:
        stored = json.loads(content)
        if stored["format"] != FORMAT or stored.get("changed", self.stamp) != self.stamp:
            raise ValueError("The index is of another format or another file.")
        samples = stored["samples"]
        offsets, sizes = [one[0] for one in samples], [one[1] for one in samples]
        ranges = np.column_stack([np.array(offsets, np.int64), np.array(sizes, np.int64)])
        distinct: dict[str, str] = {}  # A million labels are mostly a few texts.
        labels = [distinct.setdefault(label, label) for _, _, label in samples]
        text = "\0".join(labels).encode(errors="surrogatepass")
        checksum = zlib.crc32(text, zlib.crc32(ranges.tobytes()))
        return Index(ranges, labels, stored["left_out"], self.stamp, (self.name, checksum))

    def store(self, content: bytes) -> None:
        """In place, so that no draft is left behind. A part of an index is not valid JSON."""
        try:
            self._cache.mkdir(parents=True, exist_ok=True)
            (self._cache / self.name).write_bytes(content)
        except OSError as error:
            spare = _spare_folder(make=True)
            try:
                if spare:
                    (spare / self.name).write_bytes(content)
            except OSError:
                spare = None
            _warn_of_cache(self._cache, error.strerror, spare)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[bool]:
        """False while another process makes this index. The kernel frees a killed one's claim."""
        for file in self._files(make_folders=True):
            with contextlib.ExitStack() as stack:
                try:
                    lock = stack.enter_context(file.open("ab"))
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield False
                    return
                except OSError:  # The folder is read-only, or its file system has no locks.
                    continue
                stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # A fork may hold it too.
                stack.callback(_remove_if_empty, file)
                yield True
                return
        yield True

    def _files(self, make_folders: bool) -> Iterator[Path]:
        if make_folders:
            with contextlib.suppress(OSError):
                self._cache.mkdir(parents=True, exist_ok=True)
        yield self._cache / self.name
        if spare := _spare_folder(make_folders):
            yield spare / self.name


def _cache_for(shard: Path) -> Path:
    cache = os.environ.get("DALIFORGE_CACHE") or Path(
        os.environ.get("XDG_CACHE_HOME") or "~/.cache", "daliforge"
    )
    try:
        return Path(cache).expanduser() / "shards"
    except RuntimeError:  # Containers often run as a user that the system does not know.
        raise DatasetError(
            f"There is no home folder to keep the index of {shard} in. "
            "Name a folder in DALIFORGE_CACHE."
        ) from None


def _spare_folder(make: bool) -> Path | None:
    """None unless it is this user's alone, since an index decides the labels."""
    with contextlib.suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"daliforge-shards-{os.getuid()}")
        if make:
            folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid():
            return None if status.st_mode & 0o022 else folder
    return None


def _remove_if_empty(file: Path) -> None:
    with contextlib.suppress(OSError):
        if file.lstat().st_size == 0:
            file.unlink()


@functools.cache
def _warn_of_cache(folder: Path, reason: str, spare: Path | None) -> None:
    logging.getLogger("daliforge_ops").warning(
        "Cannot keep the shards' indexes in %s (%s), so %s. "
        "Name another folder in DALIFORGE_CACHE.",
        *(folder, reason, f"they are in {spare}" if spare else "every process makes them again"),
    )
