"""Upload wheels to an index server. Checks come first, and a rerun sends only what is missing."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_version

from daliforge.errors import DaliforgeError
from daliforge.release.completeness import check_releases
from daliforge.release.publish.server import RERUN, DuplicateError, Server
from daliforge.release.verify.reports import require_reports
from daliforge.release.wheels import (
    LocalWheel,
    changed_bytes,
    check_no_namesakes,
    check_one_flavour,
    identity,
    in_publishing_order,
    read_wheel,
    shims_of,
    vendors_dalis,
)

# Some servers update their listings a little after an upload.
WAITS = (0, 1, 2, 4)


class Outcome(NamedTuple):
    sent: list[str]
    """The files that the server lacked, in the order of their upload."""
    checked: bool
    """Whether the server now lists every wheel with its hash."""


def publish(
    paths: Sequence[Path],
    server: Server,
    *,
    reports: Sequence[Path] = (),
    tag: str | None = None,
    dry_run: bool = False,
    say: Callable[[str], None],
) -> Outcome:
    check_no_namesakes(paths)
    wheels = in_publishing_order([read_wheel(path) for path in paths])
    for wheel in wheels:
        _check_declared(wheel)
    if tag is not None:
        _check_tag(wheels, tag)
    if reports:
        require_reports(paths, reports)

    def files_of(project: str) -> list[str]:
        listed = [link.filename for link in server.files(project) if link.yanked is None]
        return listed + [wheel.path.name for wheel in wheels if wheel.entry.project == project]

    missing = _missing(wheels, server)
    check_releases(wheels, files_of, say)
    for wheel in wheels:
        if wheel not in missing:
            say(f"already there: {wheel.path.name}")
    if dry_run:
        for wheel in missing:
            say(f"would upload {wheel.path.name}")
        return Outcome([wheel.path.name for wheel in missing], checked=not missing)
    shims = shims_of(wheels)
    # The shim is uploaded only after everything that it needs is known to have arrived.
    for is_shim in (False, True):
        batch = [wheel for wheel in missing if (wheel.entry.project in shims) == is_shim]
        for wheel in batch:
            _upload(wheel, server, say)
        _await_listing(batch, server)
    if not server.has_listing:
        say(
            "warning: the server's listing was not found, so nothing was compared with what it "
            "had. Name the listing with --index-url."
        )
    else:
        _await_listing(missing, server)
    return Outcome([wheel.path.name for wheel in missing], checked=server.has_listing)


def _upload(wheel: LocalWheel, server: Server, say: Callable[[str], None]) -> None:
    say(f"uploading {wheel.path.name}")
    try:
        server.upload(wheel.path, say)
    except DuplicateError:  # Another job may have sent it meanwhile, or a retry of this one.
        if _missing([wheel], server):
            raise
        say(f"already there: {wheel.path.name}")


def _await_listing(wheels: Sequence[LocalWheel], server: Server) -> None:
    """A proxy or a sign-in page can answer 200 to an upload that never arrives."""
    for seconds in WAITS:
        time.sleep(seconds)
        wheels = _missing(wheels, server)
        if not wheels or not server.has_listing:
            return
    names = ", ".join(wheel.path.name for wheel in wheels)
    raise DaliforgeError(
        f"{server.url} accepted {names}, but does not list it.",
        f"Check --repository-url and --index-url. If the server is only slow: {RERUN}",
    )


def _check_tag(wheels: Sequence[LocalWheel], tag: str) -> None:
    natives = [wheel.manifest.shim_version for wheel in wheels if wheel.manifest]
    for version in natives or [wheel.entry.version for wheel in wheels]:
        if canonicalize_version(tag) != canonicalize_version(version):
            raise DaliforgeError(
                f"The tag {tag!r} is not the wheels' version, {version}. Nothing was published.",
                f"To release, push the tag v{version}, or change the version in pyproject.toml.",
            )


def _check_declared(wheel: LocalWheel) -> None:
    if wheel.manifest and (overrides := wheel.manifest.overrides):
        flags = " ".join(f"{flag} {value}" for flag, value in overrides.items())
        raise DaliforgeError(
            f"{wheel.path.name} was built with the override {flags}, so it is not the variant "
            "that the shim declares.",
            "Remove it, and build without the flag or declare the setting in pyproject.toml.",
        )


def _missing(wheels: Sequence[LocalWheel], server: Server) -> list[LocalWheel]:
    """Some servers overwrite a file silently, so its bytes are compared beforehand."""
    vendors, there = vendors_dalis(wheels), set()
    for project in dict.fromkeys(wheel.entry.project for wheel in wheels):
        links = {identity(link.filename): link for link in server.files(project)}
        hashes = {link.filename: link.sha256 or "" for link in links.values()}
        for entry in (wheel.entry for wheel in wheels if wheel.entry.project == project):
            hashes[entry.filename] = entry.sha256
            if link := links.get(identity(entry.filename)):
                if server.sha256(link) != entry.sha256:
                    raise changed_bytes(link.filename, server.url)
                there.add(entry.filename)
        makers = {filename: vendors.get(sha256) for filename, sha256 in hashes.items()}
        check_one_flavour(project, makers, server.url)
    return [wheel for wheel in wheels if wheel.path.name not in there]
