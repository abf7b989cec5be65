"""Find the first real error in a build's output."""

import os
import re
import shutil
from pathlib import Path

from daliforge.builder.inputs import Inputs
from daliforge.builder.sources import NAME_SOURCES, Sources, left_out
from daliforge.errors import DaliforgeError

COMPILER_ERROR = re.compile(
    r"(^|[\s:])(fatal |catastrophic )?error( #\d+(-D)?)? ?:|^\s*(nvcc|ptxas|nvlink) fatal"
    r"|undefined (reference to|symbol)|ld: cannot |multiple definition of"
)
CMAKE_ERROR = re.compile(r"^CMake Error")
FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded")
NEARLY_FULL = 16 << 20
MISSING_FILE = re.compile(
    r"error: (.+): No such file|error: '(.+)' file not found|Cannot find source file:\s+(.+)"
)
COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def first_error(output: str) -> str:
    """The compiler's first error with its source line, else CMake's, else the output's end."""
    lines = COLOUR.sub("", output).splitlines()
    for pattern, extra in ((COMPILER_ERROR, 2), (CMAKE_ERROR, 8)):
        for number, line in enumerate(lines):
            if pattern.search(line):
                quoted = [line]
                for following in lines[number + 1 : number + 1 + extra]:
                    if following and not following.startswith(" "):
                        break
                    quoted.append(following)
                return "\n".join(filter(str.strip, quoted))
    return "\n".join(lines[-8:])


def compile_failure(output: str, inputs: Inputs, sources: Sources, work: Path) -> DaliforgeError:
    """An error that points at the user's files, not at their mirror in the cache."""
    if full := FULL_DISK.search(output):
        return DaliforgeError(
            f"The compiler could not write: {full[0]}.",
            "Free some space, or name other folders in DALIFORGE_CACHE and TMPDIR.",
        )
    message = first_error(output)
    for folder, shown in ((work / "src", inputs.request.project.root), (inputs.tree.include,) * 2):
        for form in (str(folder), os.path.relpath(folder, work / "build")):
            message = message.replace(f"{form}/", f"{shown}/")
    # CMake passes over a write that failed, and then trips on the empty file.
    if (free := shutil.disk_usage(work).free) < NEARLY_FULL:
        fix = (
            f"The cache's disk has {free >> 10} KiB left. Free some space, or set DALIFORGE_CACHE."
        )
        return DaliforgeError(message, fix)
    return DaliforgeError(message, _fix(message, inputs, sources))


def _fix(message: str, inputs: Inputs, sources: Sources) -> str:
    if "Unsupported gpu architecture" in message:
        return (
            f"Leave it out of --arch or `arch`, or do not build {inputs.variant.platform} for it."
        )
    missing = MISSING_FILE.search(message)
    name = missing and next(filter(None, missing.groups())).removeprefix(f"{sources.root}/")
    if not (found := name and left_out(sources, name)):
        return ""
    if inputs.request.project.settings.sources is not None:
        return f"{found} is not among tool.daliforge.sources; add it."
    return f"{found} was left out of the build, as by .gitignore. {NAME_SOURCES}"
