"""Add wheels to a static package index.

Every rule is checked before anything is written. Files are written atomically, and before the pages
that link to them, so an installer always sees a consistent index, even after a kill.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from daliforge.errors import DaliforgeError, UsageError
from daliforge.release.completeness import check_releases
from daliforge.release.index import pages
from daliforge.release.index.permissions import copy_permissions, is_private, writing
from daliforge.release.wheels import (
    ListedWheel,
    LocalWheel,
    changed_bytes,
    check_no_namesakes,
    check_one_flavour,
    identity,
    in_publishing_order,
    read_wheel,
    vendors_dalis,
)
from daliforge.runtime.contract.versions import canonical
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import file_sha256, key_of, locked, replacing
from daliforge.support.paths import cache_root, require_out


class _Project:
    """One project's folder: what it lists, and what is to be added."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        page, self._yanks = pages.read_project(folder), pages.html_yanks(folder)
        self._listed = {entry.filename for entry in page.entries}
        self.entries = {entry.filename: entry for entry in (*page.removed, *page.entries)}
        self.present = {path.name for path in folder.glob("*.whl*")}
        self.present -= {name for name in self.present if self._is_truncated(name)}
        for remains in folder.glob(".*.part"):
            remains.unlink()
        self.pending: list[LocalWheel] = []
        self._by_identity = {identity(name): entry for name, entry in self.entries.items()}
        # A wheel that the page lacks was left by a killed run, and may have been fetched since.
        for name in sorted(self.present - self._listed):
            if name.endswith(".whl") and not name.startswith("."):
                self.admit(read_wheel(folder / name))

    def _is_truncated(self, filename: str) -> bool:
        """Whether the size is wrong, as after an interrupted copy. It may then be replaced."""
        listed = self.entries.get(filename)
        return listed is not None and (self.folder / filename).stat().st_size != listed.size

    def write_pages(self, say: Callable[[str], None]) -> bool:
        """List the files that are there, and return whether there are any."""
        there = {path.name for path in self.folder.glob("*.whl")}
        entries = [
            replace(entry, yanked=self._yanks.get(name, entry.yanked))
            for name, entry in self.entries.items()
        ]
        kept = [entry for entry in entries if entry.filename in there]
        removed = [entry for entry in entries if entry.filename not in there]
        pages.write_project(self.folder, kept, removed)
        for name in (entry.filename for entry in removed):
            (self.folder / f"{name}.metadata").unlink(missing_ok=True)
            if name in self._listed:
                say(f"{name} was deleted, and is no longer listed")
        return bool(kept)

    def offered(self) -> list[str]:
        """The files that installers will find after the update, and that are not yanked."""
        there = (one for one in self.entries.values() if one.filename in self.present)
        return [one.filename for one in there if self._yanks.get(one.filename, one.yanked) is None]

    def is_stored(self, filename: str) -> bool:
        return {filename, f"{filename}.metadata"} <= self.present

    def admit(self, wheel: LocalWheel) -> None:
        listed = self._by_identity.setdefault(identity(wheel.path.name), wheel.entry)
        if listed.sha256 != wheel.entry.sha256:
            raise changed_bytes(listed.filename, str(self.folder))
        is_lost = listed.filename == wheel.path.name and not self.is_stored(listed.filename)
        if listed is wheel.entry or is_lost:
            self.entries[listed.filename] = listed
            self.present |= {listed.filename, f"{listed.filename}.metadata"}
            self.pending.append(wheel)


class _Hashes:
    """The hashes of files that were indexed before, for as long as the files are unchanged."""

    def __init__(self, out: Path) -> None:
        self.path = cache_root() / "index" / f"{key_of(1, out.resolve())}.json"
        try:
            self.known: dict[str, str] = dict(json.loads(self.path.read_bytes())["hashes"])
        except (OSError, ValueError, KeyError, TypeError):
            self.known = {}

    @staticmethod
    def stamp(wheel: Path) -> str:
        # Unlike the modification time, the change time cannot be set back.
        stat = wheel.stat()
        return f"{stat.st_dev}:{stat.st_ino}:{stat.st_size}:{stat.st_ctime_ns}"

    def save(self) -> None:
        with replacing(self.path) as draft:
            draft.write_text(json.dumps({"format": 1, "hashes": self.known}))


def check_out(out: Path) -> None:
    require_out(out)
    if pages.is_ours(out):
        raise UsageError(
            f"{out} is inside an index, whose installers would not see the wheels.",
            "Name the folder above simple/ in --out.",
        )


def add_to_index(
    wheels: Sequence[Path], out: Path, say: Callable[[str], None] = lambda _: None
) -> list[ListedWheel]:
    """Add `wheels` to the index that installers read at `out/simple`. Return those that are new."""
    check_out(out)
    check_no_namesakes(wheels)
    simple = out / "simple"
    with locked(out / ".index"):
        pages.check_ours(simple)
        for remains in simple.glob(".*.part"):
            remains.unlink()
        is_new = not pages.is_ours(simple)
        copy_permissions(simple / "index.html", out / ".index.lock")
        # Every project is looked at, since a file may have been deleted from any of them.
        others = [page.parent for page in sorted(simple.glob("*/index.html"))]
        names = dict.fromkeys(WheelName.parse(path.name).project for path in wheels)
        names |= dict.fromkeys(folder.name for folder in others if pages.is_ours(folder))
        projects = {name: _Project(simple / name) for name in names}
        hashes = _Hashes(out)
        for path in wheels:
            _offer(path, projects[WheelName.parse(path.name).project], hashes)
        pending = in_publishing_order([one for its in projects.values() for one in its.pending])
        _check_flavours(projects.values(), pending, out)
        _check_releases(projects, pending, say)
        for wheel in pending:
            _store(wheel, projects[wheel.entry.project].folder)
        in_order = dict.fromkeys([*(wheel.entry.project for wheel in pending), *projects])
        empty = {name for name in in_order if not projects[name].write_pages(say)}
        listed = {page.parent.name for page in simple.glob("*/index.json")}
        pages.write_root(simple, sorted(listed - empty))
        hashes.save()
    if is_new and is_private(out):
        say(
            f"warning: only its owner can read {out}, so a web server may not. To allow that, run "
            "chmod -R go+rX on it; later runs keep those permissions."
        )
    return [wheel.entry for wheel in pending]


def _offer(path: Path, project: _Project, hashes: _Hashes) -> None:
    stamp, listed = hashes.stamp(path), project.entries.get(path.name)
    if not (listed and project.is_stored(path.name) and hashes.known.get(stamp) == listed.sha256):
        wheel = read_wheel(path)
        project.admit(wheel)
        hashes.known[stamp] = wheel.entry.sha256


def _check_flavours(projects: Iterable[_Project], new: Sequence[LocalWheel], out: Path) -> None:
    vendors = vendors_dalis(new)
    for project in projects:
        for name, entry in project.entries.items():
            if entry.sha256 in vendors:
                project.entries[name] = replace(entry, maker=vendors[entry.sha256])
        there = project.present & project.entries.keys()
        makers = {name: project.entries[name].maker for name in sorted(there)}
        check_one_flavour(project.folder.name, makers, str(out))


def _check_releases(
    projects: Mapping[str, _Project], new: Sequence[LocalWheel], say: Callable[[str], None]
) -> None:
    """Check each release that gains a wheel. Its other wheels may be in the index already."""

    def files_of(project: str) -> list[str]:
        return projects[project].offered() if project in projects else []

    manifests = (wheel.manifest for wheel in new if wheel.manifest)
    earlier = [
        read_wheel(path)
        for name, version in {(canonical(one.name), one.shim_version) for one in manifests}
        for file in files_of(name)
        if WheelName.parse(file).version == version
        and (path := projects[name].folder / file).exists()
        and all(file != wheel.path.name for wheel in new)
    ]
    check_releases([*earlier, *new], files_of, say)


def _store(wheel: LocalWheel, folder: Path) -> None:
    with writing(folder / f"{wheel.path.name}.metadata") as draft:
        draft.write_bytes(wheel.metadata)
    if wheel.path.parent != folder:
        with writing(folder / wheel.path.name) as draft:
            shutil.copyfile(wheel.path, draft)
            if file_sha256(draft) != wheel.entry.sha256:
                raise DaliforgeError(f"{wheel.path} changed while it was copied.", "Run again.")
