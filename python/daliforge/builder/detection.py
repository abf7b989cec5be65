"""Have CMake detect a toolchain's compilers once, and start every clean build from the result.

Detection takes seconds, and depends only on the compilers. It runs in a project of our own, so that
no state of a user's project is carried from one build to the next.
"""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TextIO

from daliforge.builder.cmake import as_arguments, compiler_defines
from daliforge.builder.inputs import Inputs
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.support.process import Command, run

PROJECT = """\
cmake_minimum_required(VERSION 3.26)
project(detect LANGUAGES {languages})
find_package(Threads)
"""
# What detection leaves in CMake's cache, rather than in CMakeFiles/<version>.
RESULTS = re.compile(
    r"^CMAKE_(?:\w+:FILEPATH|(?:EXECUTABLE_FORMAT|PLATFORM_INFO_INITIALIZED|UNAME|HAVE_\w+)"
    r":INTERNAL)=.*\n",
    re.MULTILINE,
)


def seed(build: Path, inputs: Inputs, env: Mapping[str, str], log: TextIO) -> None:
    """Put the results in the new build folder `build`."""
    toolchain, defines = inputs.toolchain, compiler_defines(inputs)
    # The architectures do not change the results, but slow them down. HIP needs one.
    if "DALIFORGE_NVIDIA_NVCC" in defines:
        defines.pop("CMAKE_CUDA_ARCHITECTURES", None)
    if toolchain.language == "HIP":
        defines["CMAKE_HIP_ARCHITECTURES"] = str(inputs.variant.arch[0])
    languages = [one for one in ("C", "CXX", "CUDA", "HIP") if f"CMAKE_{one}_COMPILER" in defines]

    def detect(folder: Path) -> None:
        (folder / "CMakeLists.txt").write_text(PROJECT.format(languages=" ".join(languages)))
        command: Command = [inputs.tools.cmake, "-GNinja", "-S", folder, "-B", folder / "build"]
        run([*command, *as_arguments(defines)], log=log, env=env)

    # A toolchain file's contents are not in the key, and its paths may be relative to the project.
    if "CMAKE_TOOLCHAIN_FILE" in defines:
        return
    key = key_of(PROJECT, defines, toolchain.identity())
    detected = ensure_folder(cache_root() / "detected" / key, detect) / "build"
    (results,) = detected.glob("CMakeFiles/[0-9]*")
    (build / "CMakeFiles" / results.name).mkdir(parents=True)
    for file in results.glob("*.cmake"):
        shutil.copyfile(file, build / "CMakeFiles" / results.name / file.name)
    cache = (detected / "CMakeCache.txt").read_text(encoding="utf-8")
    (build / "CMakeCache.txt").write_text("".join(RESULTS.findall(cache)), encoding="utf-8")
