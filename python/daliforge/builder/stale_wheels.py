"""Native wheels in the output folder that would be installed beside the new shim by mistake."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from daliforge.builder.native import Record
from daliforge.builder.request import Request
from daliforge.project.values import PROCESSORS
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import file_sha256
from daliforge.support.paths import cache_root


def stale_wheels(request: Request, stamp: str, made: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Each such wheel, other than those just `made`, with a warning that follows its name."""
    name = request.project.metadata.name.replace("-", "_")
    new = {_without_platform(wheel.name): wheel for wheel in made}
    for wheel in sorted({*request.out.glob(f"{name}_*-{request.shim_version}+*.whl")} - {*made}):
        own = _without_platform(wheel.name)
        if rival := new.get(own) or new.get(re.sub(r"\.override\.\w+", "", own)):
            yield wheel, f"is another build, and pip may prefer it to {rival.name}. Delete it."
        elif _is_outdated(wheel, stamp):
            yield (
                wheel,
                "was built from earlier sources than the shim. Build it again, or delete it.",
            )


def _without_platform(name: str) -> str:
    """The name with only the processor left of its platform tag."""
    parts = WheelName.parse(name)
    return str(parts._replace(platform="".join(filter(parts.is_for_processor, PROCESSORS))))


def _is_outdated(wheel: Path, stamp: str) -> bool:
    """Whether the sources have changed. That is unknown, so False, if another machine built it."""
    copies = (cache_root() / "work").glob(f"*/*/{wheel.name}")
    records = filter(None, (Record.read(copy.parent) for copy in copies))
    builds = [(record.project, record.sha256) for record in records]
    return bool(builds) and (stamp, file_sha256(wheel)) not in builds
