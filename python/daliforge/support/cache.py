"""What the cache holds, and deleting what no build is using."""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from daliforge.support.files import IN_USE, MARKER, held, key_of, replacing
from daliforge.support.paths import cache_root

# Only these are ever touched, since DALIFORGE_CACHE may name a folder that holds other things too.
FOLDERS_OF_ENTRIES: tuple[str, ...] = (
    "dali",
    "trees",
    "toolchains",
    "detected",
    "work",
    "envs",
    "logs",
)
FOLDERS_OF_ENTRIES += ("carried", "dali-source")
SINGLE_ENTRIES = ("conda", "ccache", "uv", "shards")
EDITABLE = "editable"


@dataclass(frozen=True)
class CacheFolder:
    path: Path
    size: int
    """Bytes on disk. A file that several entries share counts in the first."""
    days_unused: float
    kept_for: str | None
    """Why it is not deleted, however old it is."""

    @property
    def name(self) -> str:
        return self.path.relative_to(cache_root()).as_posix()


def entries() -> list[CacheFolder]:
    root = cache_root()
    folders = [path for kind in FOLDERS_OF_ENTRIES for path in sorted(root.glob(f"{kind}/*"))]
    folders += [root / name for name in SINGLE_ENTRIES]
    needed, seen = _needed_by_editable_installs(), set[tuple[int, int]]()
    found = []
    for path in folders:
        with suppress(FileNotFoundError):  # A build may delete its own scratch folder.
            if path.is_dir() and not path.is_symlink():
                mark = _mark(path)
                used = (mark if mark.exists() else path).stat().st_mtime
                reason = needed.get(path) or _irreplaceable(path)
                found.append(
                    CacheFolder(path, _size(path, seen), (time.time() - used) / 86400, reason)
                )
    return found


def is_in_use(entry: CacheFolder) -> bool:
    with _exclusively(entry) as free:
        return not free


def delete(entry: CacheFolder) -> bool:
    """Delete `entry` unless a running command holds it. A later command creates it again."""
    with _exclusively(entry) as free:
        if free:
            (entry.path / MARKER).unlink(missing_ok=True)  # First, in case we are killed.
            shutil.rmtree(entry.path)
        return free


def keep_for_editable_install(build: Path) -> None:
    """Keep what this process has used, for as long as the folder `build` exists."""
    document = {"format": 1, "build": str(build), "entries": sorted(map(str, held()))}
    with replacing(cache_root() / EDITABLE / f"{key_of(build)}.json") as draft:
        draft.write_text(json.dumps(document))


def _needed_by_editable_installs() -> dict[Path, str]:
    needed: dict[Path, str] = {}
    for path in sorted(cache_root().glob(f"{EDITABLE}/*.json")):
        document = json.loads(path.read_bytes())
        if Path(document["build"]).exists():
            paths = (
                one for one in map(Path, document["entries"]) if one.name not in SINGLE_ENTRIES
            )
            needed |= dict.fromkeys(paths, f"the editable install in {document['build']}")
    return needed


def _irreplaceable(path: Path) -> str | None:
    """A DALI wheel with a local version was built here or by a vendor."""
    is_local = path.parent.name == "dali" and any(path.glob("*+*.whl"))
    return "a DALI wheel that may not be available for download" if is_local else None


def _mark(path: Path) -> Path:
    return path.with_name(path.name + IN_USE)


@contextmanager
def _exclusively(entry: CacheFolder) -> Iterator[bool]:
    mark = _mark(entry.path)
    is_new = not mark.exists()
    descriptor = os.open(mark, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        if is_new:  # Looking at an entry is not using it.
            os.utime(mark, (time.time() - entry.days_unused * 86400,) * 2)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)


def _size(folder: Path, seen: set[tuple[int, int]]) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.lstat(f"{parent}/{name}")
                if (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    total += status.st_blocks * 512
    return total
