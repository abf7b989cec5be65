"""Check where a command is to write, before it does its work."""

import re
from pathlib import Path

from daliforge.errors import UsageError


def check_folder(path: Path, flag: str) -> None:
    """`path` is a folder, or can be made one."""
    cure = f"Name a folder on this machine in {flag}."
    # A path keeps one of a URL's two slashes.
    if re.match(r"(https?|file|s3|gs):(/|$)", str(path)):
        raise UsageError(f"{flag} is a URL.", cure)
    nearest = next(one for one in (path, *path.absolute().parents) if one.exists())
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is not a folder.", cure)


def check_file(path: Path, flag: str) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder.", f"Name a file in {flag}.")
    check_folder(path.parent, flag)
