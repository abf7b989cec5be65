"""Find the DALI that a finished wheel was built for."""

import re
from dataclasses import replace
from pathlib import Path

from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.choose import running_python
from daliforge.project.config import Project
from daliforge.project.lock import Lock
from daliforge.project.values import PROCESSORS
from daliforge.project.variants import dali_release
from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.versions import is_dali
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.source.fetch import DaliWheel, fetch_dali
from daliforge.source.tree import pristine_tree
from daliforge.support.files import file_sha256
from daliforge.support.paths import cache_root
from daliforge.wheel.contents import DALI_DISTRIBUTION, Contents
from daliforge.wheel.naming import required_dali
from daliforge.wheel.reader import Wheel


def pinned_wheel(
    project: Project,
    platform: str,
    version: str,
    python: str,
    sha256: str = "",
    cpu: str | None = None,
) -> DaliWheel:
    """The verified wheel, from the cache or its index. The project's lock is left as it is."""
    # Both become names in the cache, and come from an untrusted wheel.
    if not re.fullmatch(r"\d+\.\d+\.\d+", version) or not re.fullmatch(r"[0-9a-f]*", sha256):
        raise DaliforgeError(f"DALI {version!r} with the hash {sha256!r} is not a release.")
    release = dali_release(project, platform, version, cpu)
    if sha256:
        hashes = {release.processor: sha256}
        release = replace(release, pin=release.pin.model_copy(update={"sha256": hashes}))
    return fetch_dali(release, Lock(cache_root() / "audit.lock"), python)


def linked_dali(project: Project, manifest: Manifest) -> DaliWheel:
    """The wheel that a native wheel was compiled against."""
    dali, python, cpu = manifest.dali, manifest.python, manifest.processor
    return pinned_wheel(project, manifest.platform, dali.version, python, dali.sha256, cpu)


def libraries_for(project: Project, contents: Contents) -> Path:
    """The folder with the libraries of the DALI that a wheel's manifest or requirement names."""
    cpu, *others = {library.elf.processor for library in contents.libraries}
    if others or cpu not in PROCESSORS:
        raise DaliforgeError("the wheel is for another processor.")
    if contents.manifest:
        return pristine_tree(linked_dali(project, contents.manifest)) / "lib"
    name, version = required_dali(contents) or ("", None)
    found = DALI_DISTRIBUTION.fullmatch(name)
    if not found or not version:
        raise DaliforgeError("the wheel does not require an exact DALI release.")
    wheel = pinned_wheel(project, f"cuda{found[1]}", version, running_python(), cpu=cpu)
    return pristine_tree(wheel) / "lib"


def libraries_in(path: Path) -> Path:
    """The folder with the libraries of `path`, which is a DALI wheel or has libdali.so."""
    if path.is_file() and path.suffix == ".whl" and is_dali(WheelName.parse(path.name).project):
        with Wheel(path):  # Refuses what is unsafe to unpack.
            return pristine_tree(DaliWheel(path, file_sha256(path))) / "lib"
    for folder in (path, path / "lib", path / "nvidia" / "dali"):
        if (folder / "libdali.so").is_file():
            return folder
    raise UsageError(
        f"{path} is neither a DALI wheel nor a folder with libdali.so.",
        "Name one of those in --dali.",
    )
