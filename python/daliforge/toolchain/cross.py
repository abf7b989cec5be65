"""What a build for aarch64 on an x86_64 machine needs beyond the cross gcc."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from daliforge.project.variants import Variant
from daliforge.runtime.contract.manifest import ToolchainPackage
from daliforge.support.files import key_of
from daliforge.toolchain import conda
from daliforge.toolchain.base import pins
from daliforge.toolchain.cuda import CudaToolkit, conda_toolkit, pin_of
from daliforge.toolchain.cuda_libraries import unpack_libraries


def cross_toolkit(variant: Variant, log: TextIO | None = None) -> CudaToolkit:
    """A copy of the pinned toolkit whose runtime libraries are the target processor's.

    The headers are the same on both processors.
    """
    pin = pin_of(variant.major)
    runtime = pin["cross-runtime"]

    def retarget(prefix: Path) -> None:
        target = prefix / "targets" / "x86_64-linux"
        shutil.rmtree(target / "lib")
        unpack_libraries(runtime, variant.processor, target, log, kinds=["lib"])
        for link in (prefix / "lib").glob("libcuda*"):
            link.unlink()
        # nvcc and CMake choose one of these names by the host compiler's target.
        for name in ("aarch64-linux", "sbsa-linux"):
            target.with_name(name).symlink_to(target.name)

    name = f"{pin['conda']}-{variant.processor}-{key_of(runtime)[:4]}"
    toolkit = conda_toolkit(
        conda.environment(name, log, specs=pins()["conda"][pin["conda"]], adjust=retarget)
    )
    replaced = [one for one in toolkit.packages if not one.name.startswith("cuda-cudart")]
    distribution, version = runtime.split("==")
    return replace(toolkit, packages=(*replaced, ToolchainPackage(distribution, version, "pypi")))


def cross_defines(variant: Variant) -> dict[str, str]:
    """The CMake variables that make a build a cross-build."""
    if not variant.is_cross:
        return {}
    return {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": variant.processor,
        # find_package() must not answer with this machine's own headers and libraries.
        "CMAKE_SYSTEM_IGNORE_PREFIX_PATH": "/;/usr;/usr/local",
    }
