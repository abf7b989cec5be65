"""Explain a build's failure by its first error, or by all of them."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daliforge.builder.inputs import Inputs
from daliforge.builder.linked import explain_undefined
from daliforge.builder.local.hook.compiler_errors import Folders, errors_in
from daliforge.builder.local.hook.known_errors import known_fix
from daliforge.builder.scikit_build import source_folder
from daliforge.errors import DaliforgeError
from daliforge.project.values import CUDA_LIBRARIES
from daliforge.support.paths import cache_root
from daliforge.support.process import CommandError
from daliforge.toolchain.tools import SHARED_CPP

FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded")
NEARLY_FULL = 16 << 20
MISSING_HEADER = re.compile(r"error: (.+): No such file|error: '(.+)' file not found")
# Libraries that a few of DALI's headers include, by the start of the header's name.
CONDA_PACKAGES = {
    "opencv2/": "libopencv",
    "libav": "ffmpeg",
    "libswscale/": "ffmpeg",
    "tiff": "libtiff",
    "jpeglib.h": "libjpeg-turbo",
    "lmdb.h": "lmdb",
    "fitsio.h": "cfitsio",
}


def first_error(output: str) -> str:
    return errors_in(output)[0]


def foreign_folders(inputs: Inputs) -> list[Path]:
    """Where the code is that a project uses but did not write. It may be inside the project."""
    return [cache_root(), *(inputs.tools.cpp / part for part in SHARED_CPP)]


@contextmanager
def compile_errors_explained(inputs: Inputs, work: Path, *, every: bool = False) -> Iterator[None]:
    try:
        yield
    except CommandError as error:
        raise compile_failure(error.output, inputs, work, every=every) from error


def compile_failure(
    output: str, inputs: Inputs, work: Path, *, every: bool = False
) -> DaliforgeError:
    """An error that points at the user's files, by their full paths."""
    if full := FULL_DISK.search(output):
        return DaliforgeError(
            f"The compiler could not write: {full[0]}.",
            "Free some space, or name other folders in DALIFORGE_CACHE and TMPDIR.",
        )
    root = inputs.request.project.root
    for folder, shown in ((inputs.tree.include,) * 2, (source_folder(inputs, work), root)):
        for form in (str(folder), os.path.relpath(folder, work / "build")):
            output = re.sub(rf"(?<![\w./]){re.escape(form)}/", lambda _: f"{shown}/", output)  # noqa: B023
    errors = errors_in(output, Folders(work / "build", root, foreign_folders(inputs)))
    errors = errors if every else errors[:1]
    message = "\n".join(errors)
    # CMake ignores a failed write, and later fails on the empty file with an unrelated error.
    if (free := shutil.disk_usage(work).free) < NEARLY_FULL:
        fix = (
            f"The cache's disk has {free >> 10} KiB left. Free some space, or set DALIFORGE_CACHE."
        )
        return DaliforgeError(message, fix)
    explain_undefined(inputs, work / "build", output)
    fixes = dict.fromkeys(_fix(error, inputs) for error in errors)
    return DaliforgeError(message, "\n".join(filter(None, fixes)))


def _fix(message: str, inputs: Inputs) -> str:
    if fix := known_fix(message):
        return fix
    if "Unsupported gpu architecture" in message:
        return (
            f"Leave it out of --arch or `arch`, or do not build {inputs.variant.platform} for it."
        )
    if re.search(r'ARCHITECTURES is set to "native"', message):
        return "A wheel must not depend on this machine's GPU. Declare its architectures in `arch`."
    if "can not be used when making a shared object" in message:
        return (
            "Compile that library with -fPIC (POSITION_INDEPENDENT_CODE in CMake), or link to its "
            "shared form, which the wheel then bundles."
        )
    found = MISSING_HEADER.search(message)
    header = next(filter(None, found.groups())) if found else ""
    for name in set(CUDA_LIBRARIES) - set(inputs.request.project.settings.cuda_libraries):
        if header.startswith(name) or re.search(
            rf"(CUDA::|-l|undefined reference to .){name}", message
        ):
            return f'Add "{name}" to tool.daliforge.cuda-libraries, and link to its CUDA:: target.'
    for start, package in CONDA_PACKAGES.items():
        if header.startswith(start):
            return f'Add "{package}" to tool.daliforge.libraries, and use it with find_package().'
    if "undefined reference to" in message:
        return "Add the source file or the library that defines it to the target in CMakeLists.txt."
    if re.search(r"Could NOT find|package configuration file", message, re.IGNORECASE):
        return "If conda-forge has that package, add its name there to tool.daliforge.libraries."
    return ""
