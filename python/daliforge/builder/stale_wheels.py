"""Native wheels in the output folder that would be installed beside the new shim by mistake."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from daliforge.builder.request import Request
from daliforge.builder.sources import Sources
from daliforge.project.config import Project
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import file_sha256, key_of
from daliforge.support.paths import cache_root


def project_stamp(project: Project, sources: Sources) -> str:
    """What all of a project's variants are made from."""
    settings = project.settings
    flags = (settings.cxx_flags, settings.device_flags, settings.cmake_defines)
    return key_of(sources.hashes, sources.executable, flags)


def leftovers(
    request: Request, sources: Sources, made: Sequence[Path]
) -> Iterator[tuple[Path, str]]:
    """Each such wheel, other than those just `made`, with the rest of a sentence about it."""
    name = request.project.metadata.name.replace("-", "_")
    new = {_without_platform(wheel.name): wheel for wheel in made}
    stamp = project_stamp(request.project, sources)
    for wheel in sorted({*request.out.glob(f"{name}_*-{request.shim_version}+*.whl")} - {*made}):
        own = _without_platform(wheel.name)
        if rival := new.get(own) or new.get(re.sub(r"\.override\.\w+", "", own)):
            yield wheel, f"is another build, and pip may prefer it to {rival.name}. Delete it."
        elif _is_outdated(wheel, stamp):
            yield wheel, "is from earlier sources than the shim. Build it again, or delete it."


def _without_platform(name: str) -> str:
    return str(WheelName.parse(name)._replace(platform=""))


def _is_outdated(wheel: Path, stamp: str) -> bool:
    """Nothing is known of a wheel that another machine built."""
    builds = []
    for copy in (cache_root() / "work").glob(f"*/*/{wheel.name}"):
        with suppress(OSError, ValueError, KeyError):
            record = json.loads(copy.with_name("built.json").read_text())
            builds.append((record["project"], record["sha256"]))
    return bool(builds) and (stamp, file_sha256(wheel)) not in builds
