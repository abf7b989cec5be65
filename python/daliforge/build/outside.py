"""Files that a build read from outside the project and the cache, such as an SDK's headers.

No setting names them, so Ninja is asked afterwards. The next build compares their contents.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from daliforge.build.inputs import Inputs
from daliforge.project.cache import file_sha256
from daliforge.project.paths import cache_root
from daliforge.project.process import run


@dataclass(frozen=True)
class Outside:
    hashes: Mapping[str, str]

    def dumps(self) -> str:
        return json.dumps(self.hashes)


def changed(dumped: str) -> bool:
    """Whether any file of `Outside.dumps()` differs now. An unreadable record counts as yes."""
    try:
        return any(file_sha256(Path(name)) != sha for name, sha in json.loads(dumped).items())
    except (OSError, ValueError):
        return True


def outside_files(inputs: Inputs, build: Path, started_ns: int) -> Outside:
    """Headers, sources, linked libraries and CMake scripts.

    A file that changed after `started_ns` gets no hash, since the compiler may have read it before.
    """
    ninja = [str(inputs.tools.ninja), "-C", str(build), "-t"]
    headers = run([*ninja, "deps"]).splitlines()
    names = {line.strip() for line in headers if line.startswith("    ")}
    names.update(run([*ninja, "inputs", "--no-shell-escape", "all", "build.ninja"]).splitlines())
    pinned = (cache_root(), inputs.tools.cmake.parents[1])
    paths = {Path(os.path.normpath(build / name)) for name in names}
    files = (path for path in sorted(paths) if not any(map(path.is_relative_to, pinned)))
    hashes = {path: file_sha256(path) for path in files if path.is_file()}
    return Outside(
        {
            str(path): sha if path.stat().st_ctime_ns < started_ns else ""
            for path, sha in hashes.items()
        }
    )
