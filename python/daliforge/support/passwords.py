"""Keep the passwords in URLs out of files, and remove those that are in the cache."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from daliforge.support.files import replacing
from daliforge.support.paths import cache_root

LOGIN = re.compile(r"(https?://)(?!\*+@)[^/\s\"]+@")
TOKEN = re.compile(r"(https?://[^/\s\"]+)/t/(?!\*)[^/\s\"]+")  # As conda's channels take it.
# What conda and git record of their servers, and messages that quote them.
INDEXES = ("conda/repodata/*.info.json", "conda/repodata/*.shards-cache-v1")
RECORDS = (
    "toolchains/*/conda-meta/*",
    "toolchains/ccache-failed",
    "logs/*/*.log",
    "dali-source/*/*/.git/config",
    "dali-source/*/*/.git/modules/**/config",
)
CLOCK_MARGIN_SECONDS = 10  # A file system's times are coarse, and may be another machine's.


def without_login(text: str) -> str:
    return LOGIN.sub(r"\1", text)


def without_login_or_token(text: str) -> str:
    return TOKEN.sub(r"\1", without_login(text))


def remove_from_cache() -> None:
    """A cache that daliforge 0.1 filled may hold passwords, and CI jobs upload it.

    Only the files that have changed since the last time are read. Restoring a cache changes all.
    """
    root, started = cache_root(), time.time() - CLOCK_MARGIN_SECONDS
    mark = root / "passwords-removed"
    with suppress(OSError):  # The cache may be read-only, or not there yet.
        last, is_clean = mark.stat().st_mtime if mark.exists() else 0, True
        for pattern in (*INDEXES, *RECORDS):
            for path in root.glob(pattern):
                try:
                    if path.stat().st_ctime > last:
                        _remove_from(path, is_index=pattern in INDEXES)
                except OSError:
                    is_clean = False
        if is_clean:
            mark.touch()
            os.utime(mark, (started, started))


def _remove_from(path: Path, *, is_index: bool) -> None:
    text = os.fsdecode(path.read_bytes())
    strip = without_login if path.name == "config" else without_login_or_token
    if (clean := strip(text)) == text:
        return
    if is_index:  # Its name is a hash of the URL, and it is downloaded again.
        for file in path.parent.glob(f"{path.name.partition('.')[0]}.*"):
            file.unlink()
    else:
        with replacing(path) as draft:
            draft.write_bytes(os.fsencode(clean))
