"""Upload wheels to an index server. All is checked first; a rerun sends only what is missing."""

from collections.abc import Callable, Sequence
from pathlib import Path

from daliforge.errors import DaliforgeError
from daliforge.release.publish.server import Server
from daliforge.release.verify.reports import require_reports
from daliforge.release.wheels import (
    LocalWheel,
    changed_bytes,
    check_no_namesakes,
    check_one_flavour,
    identity,
    in_publishing_order,
    read_wheel,
    vendors_dalis,
)


def publish(
    paths: Sequence[Path],
    server: Server,
    *,
    reports: Sequence[Path] = (),
    dry_run: bool = False,
    say: Callable[[str], None],
) -> list[str]:
    """Return the files that the server lacked, in the order of their upload."""
    check_no_namesakes(paths)
    wheels = in_publishing_order([read_wheel(path) for path in paths])
    for wheel in wheels:
        _check_declared(wheel)
    if reports:
        require_reports(paths, reports)
    missing = _missing(wheels, server)
    for wheel in wheels:
        if wheel not in missing:
            say(f"already there: {wheel.path.name}")
    for wheel in missing:
        say(f"{'would upload' if dry_run else 'uploading'} {wheel.path.name}")
        if not dry_run:
            server.upload(wheel.path)
    if missing and not dry_run and not server.files(missing[0].entry.project):
        say(
            "warning: the server's listing was not found, so nothing was compared with what it "
            "had. Name the listing with --index-url."
        )
    return [wheel.path.name for wheel in missing]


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
