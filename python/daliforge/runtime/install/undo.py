"""Keep what an installer may change, so that it can be put back without a network or an installer.

Neither pip nor uv undoes a command that fails after its first package. Both replace a file and
never write into it, so a hard link keeps the old one and takes no space.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from ..contract.errors import DaliforgeError
from ..contract.text import read_text
from ..contract.versions import canonical
from ..diagnose.environment import Distribution

FOLDER = ".daliforge-undo"
STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def sites() -> list[Path]:
    """Where an installer may write. pip turns to the user's folder if it may not use the others."""
    own = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    users = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(one) for one in dict.fromkeys([*own, *users])]


def copies(name: str) -> list[Path]:
    """The metadata folders of a distribution, in the order of Python's path."""
    places = dict.fromkeys([*(Path(entry).absolute() for entry in sys.path), *sites()])
    folders = (one for place in places for one in place.glob("*.*-info"))
    return [one for one in folders if canonical(one.stem.partition("-")[0]) == canonical(name)]


class Undo:
    """The right to change this environment, which one `install` has at a time.

    `journal` is the lock. It has text only while the environment may be partly changed.
    """

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._journal = say, None
        for place in sites():
            self.folder = place / FOLDER
            with contextlib.suppress(OSError):  # An environment that needs no change is still fine.
                self._journal = self._lock()
                return

    def _lock(self) -> IO[str]:
        while True:
            self.folder.mkdir(parents=True, exist_ok=True)
            journal = (self.folder / "journal").open("a+")
            try:
                fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._say("Waiting for another `install` in this environment")
                fcntl.flock(journal, fcntl.LOCK_EX)
            except OSError:
                return journal  # The file system has no locks.
            if os.fstat(journal.fileno()).st_nlink:
                os.set_inheritable(journal.fileno(), True)  # An installer may outlive this process.
                return journal
            journal.close()

    def close(self) -> None:
        if self._journal is None:
            return
        if not self.is_pending:
            self.forget()
            (self.folder / "journal").unlink()
        with contextlib.suppress(OSError), self._journal:
            fcntl.flock(self._journal, fcntl.LOCK_UN)
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    @property
    def is_pending(self) -> bool:
        return self._journal is not None and read_text(self.folder / "journal").endswith("\n")

    @contextlib.contextmanager
    def on_failure(self, leaving: Iterable[str], arriving: Iterable[str]) -> Iterator[None]:
        """`leaving` names distributions, and `arriving` has the paths inside the new wheels."""
        self._save(leaving, set(arriving))
        try:
            yield
        except BaseException:
            self.restore()
            self._say("The packages that were installed before are back in place.")
            raise
        self.forget()

    def _save(self, leaving: Iterable[str], arriving: set[str]) -> None:
        if self._journal is None:
            raise DaliforgeError(
                f"Cannot write in {sites()[0]}, so nothing was changed.",
                "Free space if its disk is full. Otherwise, run this as the environment's owner.",
            )
        tops = {path.partition("/")[0] for path in arriving}
        names = [*leaving, *(top.partition("-")[0] for top in tops if top.endswith(".dist-info"))]
        places = [place for place in sites() if os.access(place, os.W_OK) or not place.exists()]
        paths = _files_of(names) | {place / path for place in places for path in arriving}
        kept = sorted(filter(_is_file, paths))
        self.forget()
        (self.folder / "files").mkdir()
        for number, path in enumerate(kept):
            try:
                os.link(path, self.folder / "files" / str(number), follow_symlinks=False)
            except OSError:
                shutil.copy2(path, self.folder / "files" / str(number), follow_symlinks=False)
        folders = sorted({folder for path in kept for folder in path.parents})
        journal = {
            "names": names,
            "kept": kept,
            "absent": list(paths.difference(kept)),
            "modes": [(folder, folder.stat().st_mode) for folder in folders],
            "stashes": list(_stashes()),
        }
        (self.folder / "journal").write_text(json.dumps(journal, default=str) + "\n")

    def restore(self) -> None:
        """It can be repeated if it is killed, and a second Ctrl-C waits for it."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        try:
            self._restore()
            self.forget()
        except OSError as error:
            raise DaliforgeError(
                f"The earlier packages could not be put back: {error}.",
                f"They are kept in {self.folder}. Remove the cause, and run `install` again.",
            ) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _restore(self) -> None:
        journal = json.loads(read_text(self.folder / "journal"))
        kept = [Path(path) for path in journal["kept"]]
        new = _files_of(journal["names"]).union(map(Path, journal["absent"])).difference(kept)
        for stash in _stashes().difference(map(Path, journal["stashes"])):
            shutil.rmtree(stash, ignore_errors=True)
        tag = sys.implementation.cache_tag
        new |= {one.parent / f"__pycache__/{one.stem}.{tag}.pyc" for one in new}.difference(kept)
        for path in filter(_is_file, new):
            path.unlink()
        inner = {folder for path in new for folder in path.parents}
        for folder in sorted(inner, reverse=True):
            if any(place in folder.parents for place in sites()):
                with contextlib.suppress(OSError):  # It is not empty, or was never made.
                    folder.rmdir()
        for folder, mode in ((Path(name), mode) for name, mode in journal["modes"]):
            folder.mkdir(exist_ok=True)
            if folder.stat().st_mode != mode:
                folder.chmod(mode)
        for number, path in enumerate(kept):
            if _is_file(saved := self.folder / "files" / str(number)):
                shutil.move(saved, path)

    def forget(self) -> None:
        if self._journal:
            self._journal.truncate(0)
            shutil.rmtree(self.folder / "files", ignore_errors=True)


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _files_of(names: Iterable[str]) -> set[Path]:
    """The files of those copies that an installer could remove."""
    files: set[Path] = set()
    for copy in (copy for name in set(names) for copy in copies(name)):
        is_ours = sys.prefix == sys.base_prefix or copy.is_relative_to(sys.prefix)
        if is_ours and os.access(copy.parent, os.W_OK):
            files |= {copy, *copy.rglob("*")}
            files |= {copy.parent / path for path in Distribution("", "", copy).files()}
            files |= {copy / one for one in read_text(copy / "installed-files.txt").splitlines()}
    return {Path(os.path.normpath(path)) for path in files}


def _stashes() -> set[Path]:
    """pip renames a folder to `~…` while it removes it, and leaves that if it is stopped."""
    return {stash for place in sites() for depth in ("~*", "*/~*") for stash in place.glob(depth)}
