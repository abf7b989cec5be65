"""Get the DALI wheel that a variant compiles against, and verify it."""

import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.lock import Lock
from daliforge.project.variants import DaliRelease
from daliforge.runtime.contract.versions import public
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import ensure_folder, file_sha256, hold, is_complete, locked
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip, platform_options
from daliforge.support.process import CommandError


@dataclass(frozen=True)
class DaliWheel:
    path: Path
    sha256: str


def fetch_dali(
    release: DaliRelease, lock: Lock, python: str, log: TextIO | None = None
) -> DaliWheel:
    """The wheel in the cache, with the pinned or locked hash. An unknown hash is locked."""
    with locked(cache_root() / "dali" / f"{release.platform}-{release.version}"):
        expected = expected_sha256(release, lock)
        cached = _cached(expected) if expected else None
        if cached and not _is_release(cached.path, release):
            raise UsageError(
                f"The hash for {release.distribution} {release.version} belongs to "
                f"{cached.path.name}.",
                "Correct the pin's sha256, or leave it out to have the hash locked.",
            )
        # A local file that has changed since it was cached must be hashed again.
        if cached and not _local_file_changed(release, cached):
            return cached
        if release.file:
            return _admit(_local_file(release, release.file), release, lock, expected)
        incoming = cache_root() / "dali" / f"incoming-{release.platform}-{release.version}"
        hold(incoming)
        try:
            return _admit(_download(release, python, incoming, log), release, lock, expected)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)


def adopt(wheel: Path, release: DaliRelease, lock: Lock) -> DaliWheel:
    """Put a wheel that was built here in the cache and the lock, for `build` to use."""
    return _admit(_local_file(release, wheel), release, lock, expected_sha256(release, lock))


def expected_sha256(release: DaliRelease, lock: Lock) -> str | None:
    pinned = (sha256 for cpu, sha256 in release.pin.sha256.items() if cpu == release.processor)
    return next(pinned, None) or lock.get(_lock_keys(release))


def _lock_keys(release: DaliRelease) -> tuple[str, ...]:
    return ("dali", release.platform, release.version, release.processor)


def _cached(sha256: str) -> DaliWheel | None:
    folder = cache_root() / "dali" / sha256
    hold(folder)
    wheel = next(folder.glob("*.whl"), None)
    return DaliWheel(wheel, sha256) if wheel and is_complete(folder) else None


def _local_file_changed(release: DaliRelease, cached: DaliWheel) -> bool:
    """Whether the project's local file may differ from the cached wheel."""
    if release.file is None or not release.file.is_file():
        return False
    ours, theirs = cached.path.stat(), release.file.stat()
    return (ours.st_size, ours.st_mtime_ns) != (theirs.st_size, theirs.st_mtime_ns)


def _local_file(release: DaliRelease, path: Path) -> Path:
    wanted = f"{release.distribution} {release.version}"
    if not path.is_file():
        raise UsageError(f"{path} does not exist.", f"Put the wheel of {wanted} there.")
    if not _is_release(path, release):
        raise UsageError(
            f"{path} is not named like a wheel of {wanted}, which {release.platform} needs.",
            "Name that wheel, and keep its file name.",
        )
    if not WheelName.parse(path.name).is_for_processor(release.processor):
        raise UsageError(
            f"{path} is not for {release.processor}.",
            "A pin's `file` serves one processor. Leave the other out with --processor.",
        )
    return path


def _is_release(path: Path, release: DaliRelease) -> bool:
    name, wanted = WheelName.parse(path.name), (release.distribution, release.version)
    return (name.project, public(name.version)) == wanted and not name.label


def _download(release: DaliRelease, python: str, folder: Path, log: TextIO | None) -> Path:
    if release.source == "vendor" and not release.index:
        raise UsageError(
            f"The vendor of {release.platform} names no index for its DALI.",
            "Set dali.index in its vendor.toml, pin a local `file`, or run `daliforge build-dali`.",
        )
    shutil.rmtree(folder, ignore_errors=True)
    requirement = f"{release.distribution}=={release.version}"
    platforms = platform_options(release.processor)
    # pip's own cache would hold a second copy, and go on serving one with a wrong hash.
    options = ["--no-deps", "--no-cache-dir", "--progress-bar=off", "--python-version", python]
    if not release.is_pinned:  # Which Pythons it supports is yet to be read from it.
        options.append("--ignore-requires-python")
    try:
        command: list[str | Path] = ["download", *options, *platforms, "-d", folder, requirement]
        pip(command, log, index=release.index, what=requirement)
    except CommandError as error:
        origin = "the vendor's index" if release.index else "the package index that pip uses"
        if others := re.search(r"\(from versions: (\d[^)]*)\)", error.output):
            raise DaliforgeError(
                f"There is no wheel of {requirement} for Python {python} on "
                f"{release.processor} in {origin}. It has {others[1]}.",
                "Choose one of those; or add the index of DALI's installation guide to pip's "
                "extra-index-url; or name a local wheel as `file` in [[tool.daliforge.pins]]; or "
                "build the wheel with `daliforge build-dali`.",
            ) from error
        lines = error.output.strip().splitlines()
        reasons = [line for line in lines if line.lower().startswith("error")] or lines[-1:]
        raise DaliforgeError(
            f"Could not download {requirement} from {origin}:\n" + "\n".join(reasons),
            "Check the index, the network and the free space, and run again; or name a local "
            "wheel as `file` in [[tool.daliforge.pins]].",
        ) from error
    return next(folder.glob("*.whl"))


def _admit(path: Path, release: DaliRelease, lock: Lock, expected: str | None) -> DaliWheel:
    found = file_sha256(path)
    if expected is None:
        _check_first_use(path, found, release)
        expected = lock.record(_lock_keys(release), found)
    if found != expected:
        holder = "the pin" if expected in release.pin.sha256.values() else str(lock.path)
        raise DaliforgeError(
            f"{path.name} has sha256 {found}, but {holder} expects {expected}.",
            "The file is damaged, or is another build under the same name. Get the right one; "
            f"if you trust this one, change its hash in {holder}.",
        )
    if cached := _cached(found):
        if release.file:
            shutil.copystat(path, cached.path)  # so that the next build need not hash it
        return cached
    folder = cache_root() / "dali" / found
    shutil.rmtree(folder, ignore_errors=True)  # the user may have deleted only the wheel
    ensure_folder(folder, lambda new: shutil.copy2(path, new))
    return DaliWheel(folder / path.name, found)


def _check_first_use(path: Path, sha256: str, release: DaliRelease) -> None:
    """Never lock a cut-off file, nor another vendor's wheel of the same name."""
    if not zipfile.is_zipfile(path):
        raise DaliforgeError(f"{path.name} is cut off or is not a wheel.", "Download it again.")
    if sha256 in release.foreign_sha256:
        raise DaliforgeError(
            f"{path.name} is another vendor's build, which does not run on {release.platform}.",
            "Use the vendor's own wheel: from its index, as a pinned `file`, or from "
            "`daliforge build-dali`.",
        )
