"""The host compiler: conda-forge's gcc over glibc 2.17, which gives manylinux without Docker."""

import shutil
from pathlib import Path
from typing import TextIO

from packaging.version import Version

from daliforge.errors import DaliforgeError, MissingSdkError, UsageError
from daliforge.project.variants import Variant
from daliforge.support.process import run
from daliforge.toolchain import conda
from daliforge.toolchain.base import HostCompiler


def gcc_for(cuda_version: str) -> str:
    """The pinned gcc that this CUDA release accepts."""
    return "gcc-13" if Version(cuda_version) >= Version("12.4") else "gcc-11"


def host_compiler(variant: Variant, pinned: str, log: TextIO | None = None) -> HostCompiler:
    """The compiler that the user or the vendor named, or the conda environment `pinned`."""
    if named := variant.host_compiler or variant.vendor.data.toolchain.host_compiler:
        # A missing compiler is a usage error if the user named it, and a missing SDK otherwise.
        return _installed(named, UsageError if variant.host_compiler else MissingSdkError)
    gcc = conda.environment(f"gcc-{variant.processor}" if variant.is_cross else pinned, log)
    version = next(one.version for one in gcc.packages if one.name.startswith("gxx"))
    triple = f"{variant.processor}-conda-linux-gnu"
    libraries = gcc.prefix / (triple if variant.is_cross else "") / "lib"
    path = gcc.prefix / "bin" / f"{triple}-g++"
    return HostCompiler(path, f"GNU {version}", gcc.packages, (libraries,))


def _installed(name: str, error: type[DaliforgeError]) -> HostCompiler:
    found = shutil.which(name)
    if not found:
        raise error(
            f"The host compiler {name} is not installed.",
            "Install it, or remove the setting to use the pinned gcc.",
        )
    return HostCompiler(Path(found).absolute(), run([found, "--version"]).splitlines()[0])
