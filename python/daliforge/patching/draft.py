"""A tree's changes, held in memory until all of them are known to succeed."""

import contextlib
import functools
import os
import stat
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from daliforge.errors import DaliforgeError
from daliforge.patching.layout import HEADER_SUFFIXES, Layout


def decode(raw: bytes) -> str:
    """Any bytes as text that `encode` turns into the same bytes."""
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


@dataclass(frozen=True)
class File:
    text: str
    mode: int = 0o644

    @property
    def is_executable(self) -> bool:
        return bool(self.mode & 0o100)

    def with_executable(self, executable: bool) -> "File":
        """A copy with the executable bit changed, which is all of a mode that git tracks."""
        if executable == self.is_executable:
            return self
        mode = self.mode | (self.mode & 0o444) >> 2 if executable else self.mode & ~0o111
        return File(self.text, mode)


Files = Mapping[str, File | None]
"""Contents by path in the tree. None stands for no such file."""


class Draft:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.changes: dict[str, File | None] = {}
        self.original = functools.cache(self._on_disk)
        self._glob = functools.cache(layout.glob)

    def _on_disk(self, name: str) -> File | None:
        return read_file(self.layout.root / name)

    def read(self, name: str) -> File | None:
        return self.changes[name] if name in self.changes else self.original(name)

    def locate(self, name: str, scope: str) -> str:
        """The file that `name` refers to. A new header goes where fewest folders are missing."""
        names = [self.layout.real_name(one) for one in self.layout.spellings(name, scope)]
        if present := [one for one in names if one in self.changes or self.original(one)]:
            return present[0]
        if name.startswith("include/"):
            return names[0]
        if not name.endswith(HEADER_SUFFIXES):
            return names[-1]
        return min(names, key=lambda one: one.count("/") - self.depth(one))

    def depth(self, name: str) -> int:
        """How many parts of the path `name` exist."""
        path = PurePosixPath(name)
        if self.read(name):
            return len(path.parts)
        folders = list(path.parents)[:-1]
        return sum(os.path.isdir(self.layout.root / one) for one in folders)  # noqa: PTH112

    def search(self, patterns: tuple[str, ...], scope: str) -> dict[str, File]:
        """The files that match any of `patterns`, those that earlier patches added included."""
        names: set[str] = set()
        for pattern in (one for each in patterns for one in self.layout.spellings(each, scope)):
            names.update(self._glob(pattern))
            names.update(name for name in self.changes if _glob_matches(pattern, name))
        return {name: file for name in sorted(names) if (file := self.read(name))}

    def commit(self) -> None:
        """Write the changes and read them back. On any failure, the tree is as it was."""
        before = {name: self.original(name) for name in self.changes}
        changed = {name: file for name, file in self.changes.items() if file != before[name]}
        try:
            write_files(self.layout.root, changed)
            for name, file in changed.items():
                written = self._on_disk(name)
                if (written and written.text) != (file and file.text):
                    raise DaliforgeError(
                        f"{self.layout.root / name} does not contain what was written."
                    )
        except BaseException as error:
            touched = {name: file for name, file in before.items() if self._on_disk(name) != file}
            write_files(self.layout.root, touched)
            if isinstance(error, OSError):
                path = Path(error.filename2 or error.filename or self.layout.root)
                place = f"in {path.parent}" if path.suffix == ".part" else path
                raise DaliforgeError(
                    f"Cannot write {place}: {error.strerror}.",
                    "Nothing was changed. Check that path, its permissions and the free space.",
                ) from error
            raise


def _glob_matches(pattern: str, name: str) -> bool:
    try:
        return bool(GitIgnoreSpec.from_lines([f"/{pattern}"]).match_file(name))
    except ValueError:
        return pattern == name


def read_file(path: Path) -> File | None:
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name that is too long)
        return None
    return File(decode(path.read_bytes()), stat.S_IMODE(path.stat().st_mode))


def write_files(root: Path, files: Files) -> None:
    """Write all files under temporary names and then rename them, so a full disk changes nothing.

    Renaming also leaves alone other hard links to a file, such as a package cache's.
    """
    drafts: dict[Path, Path] = {}
    try:
        for name, file in files.items():
            if file is not None:
                path = root / name
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = path.with_name(f".{uuid.uuid4().hex}.part")
                drafts[path].write_bytes(encode(file.text))
                drafts[path].chmod(file.mode)
        for path, part in drafts.items():
            part.replace(path)
        for name in [name for name, file in files.items() if file is None]:
            (root / name).unlink(missing_ok=True)
    finally:
        for part in drafts.values():
            part.unlink(missing_ok=True)
        for name in files:
            _remove_empty_folders(root, name)


def _remove_empty_folders(root: Path, name: str) -> None:
    with contextlib.suppress(OSError):
        for folder in list(PurePosixPath(name).parents)[:-1]:
            (root / folder).rmdir()
