"""Keep an index's permissions whatever the umask, and give new files the same ones."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from daliforge.support.files import replacing


def copy_permissions(model: Path, path: Path) -> None:
    """Copy the group and mode, if the file system and this user's rights allow it."""
    with suppress(OSError):
        os.chown(path, -1, model.stat().st_gid)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(model.stat().st_mode))


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """As `replacing`, with the permissions of the old file, or else of the nearest page."""
    folder = path.parent
    if not folder.exists():
        has_siblings = (folder.parent / "index.html").exists()
        folder.mkdir(parents=True)
        if has_siblings:
            copy_permissions(folder.parent, folder)
    models = (path, folder / "index.html", folder.parent / "index.html")
    with replacing(path) as draft:
        yield draft
        if model := next(filter(Path.exists, models), None):
            copy_permissions(model, draft)


def is_private(out: Path) -> bool:
    """Whether no one but its owner can read the index in `out`."""
    enter, read = stat.S_IXGRP | stat.S_IXOTH, stat.S_IRGRP | stat.S_IROTH
    needs = {out: enter, out / "simple": enter, out / "simple" / "index.html": read}
    return not all(path.stat().st_mode & bits for path, bits in needs.items())
