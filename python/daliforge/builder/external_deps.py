"""Files that a build read from outside the project and the cache, such as an SDK's headers.

No setting names them, so Ninja is asked afterwards. The next build compares their contents.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from daliforge.builder.inputs import Inputs
from daliforge.support.files import file_sha256
from daliforge.support.paths import cache_root
from daliforge.support.process import run


@dataclass(frozen=True)
class Outside:
    hashes: Mapping[str, str]

    def dumps(self) -> str:
        return json.dumps(self.hashes)


def changed(dumped: str) -> bool:
    """Whether any file of `Outside.dumps()` differs now. An unreadable record counts as yes."""
    try:
        return any(_state(Path(name)) != sha for name, sha in json.loads(dumped).items())
    except (OSError, ValueError):
        return True


def outside_files(inputs: Inputs, build: Path, started_ns: int) -> Outside:
    """Headers, sources, linked libraries, CMake scripts, and the folders that are searched.

    A file that changed after `started_ns` gets no hash, since the compiler may have read it before.
    """
    ninja = [str(inputs.tools.ninja), "-C", str(build), "-t"]
    headers = run([*ninja, "deps"]).splitlines()
    names = {line.strip() for line in headers if line.startswith("    ")}
    names.update(run([*ninja, "inputs", "--no-shell-escape", "all", "build.ninja"]).splitlines())
    for command in run([*ninja, "commands"]).splitlines():
        names.update(_named_in(command))
    pinned = (cache_root(), inputs.tools.cmake.parents[1])
    paths = {Path(os.path.normpath(build / name)) for name in names}
    files = (path for path in sorted(paths) if not any(map(path.is_relative_to, pinned)))
    hashes = {path: _state(path) for path in files if path.is_file() or path.is_dir()}
    return Outside(
        {
            str(path): sha if path.is_dir() or path.stat().st_ctime_ns < started_ns else ""
            for path, sha in hashes.items()
        }
    )


def _state(path: Path) -> str:
    """A folder counts by where it leads: gcc names a system header with its links resolved."""
    return str(path.resolve()) if path.is_dir() else file_sha256(path)


def _named_in(command: str) -> Iterator[str]:
    """Search folders, and the linker's inputs, which it lists for Ninja only from binutils 2.41."""
    try:
        words = shlex.split(command)
    except ValueError:
        return
    text = re.sub(r"\n(-isystem|-idirafter|-L|-l)[\n=]", r"\n\1", "\n".join(words))
    yield from re.findall(r"^-(?:isystem|idirafter)(/.*)", text, re.M)
    for folder in re.findall(r"^-L(.+)", text, re.M):
        for name in re.findall(r"^-l(.+)", text, re.M):
            files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
            yield from (f"{folder}/{file}" for file in files)
    for options in re.findall(r"^-Wl,(.+)", text, re.M):
        yield from (part for part in re.split("[,=]", options) if part.startswith("/"))
