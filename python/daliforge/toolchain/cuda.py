"""Find the user's CUDA toolkit or a vendor's SDK, or provision the pinned toolkit."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from daliforge.errors import DaliforgeError, MissingSdkError, UsageError
from daliforge.project.values import processor
from daliforge.project.variants import Variant
from daliforge.runtime.contract.manifest import ToolchainPackage
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.network import OfflineError
from daliforge.support.paths import cache_root
from daliforge.support.pip import unpack_wheels
from daliforge.support.process import run
from daliforge.toolchain import conda, debian
from daliforge.toolchain.base import pins

# nvcc reads this file from its own folder. Debian's copy is a link into /etc, so it is replaced.
NVCC_PROFILE = """\
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64"
"""


@dataclass(frozen=True)
class CudaToolkit:
    root: Path
    version: str
    packages: tuple[ToolchainPackage, ...] = ()
    """Empty for a toolkit that the user installed."""
    bundled: tuple[Path, ...] = ()

    @property
    def nvcc(self) -> Path:
        return self.root / "bin" / "nvcc"


def installed_root(variant: Variant) -> Path | None:
    """The toolkit that the user named, or the vendor's SDK; None to use the pinned toolkit."""
    vendor = variant.vendor
    template = vendor.data.toolchain.root
    if variant.toolkit or not template:
        return variant.toolkit
    sdk = vendor.sdk()
    if sdk is None and "{sdk}" in template:
        detect = vendor.data.detect
        for variable in detect.sdk_env:
            if folder := os.environ.get(variable):
                raise MissingSdkError(
                    f"{variable} names {folder}, which is not a folder.",
                    f"Set it to the folder of the {vendor.title} SDK.",
                )
        raise MissingSdkError(
            f"The {vendor.title} SDK is not installed.",
            f"Install it, and give its folder in {next(iter(detect.sdk_env), '--toolkit')}.",
        )
    return Path(template.replace("{sdk}", str(sdk)))


def cuda_toolkit(variant: Variant, log: TextIO | None = None) -> CudaToolkit:
    root = installed_root(variant)
    if root is None:
        return pinned_toolkit(variant.major, log)
    # A wrong --toolkit is a usage error. An SDK for another CUDA major only counts as missing.
    error = UsageError if variant.toolkit else MissingSdkError
    if not (root / "bin" / "nvcc").is_file():
        raise error(f"{root} has no bin/nvcc.", "Name the folder of a CUDA toolkit.")
    toolkit = CudaToolkit(root, _version(root))
    if int(toolkit.version.split(".")[0]) != variant.major:
        raise error(
            f"{root} is CUDA {toolkit.version}, and {variant.platform} needs CUDA {variant.major}.",
            f"Install a CUDA {variant.major} toolkit or SDK, and name its folder.",
        )
    return toolkit


def pinned_root(major: int) -> Path:
    """Where the pinned toolkit is, or will be."""
    pin = pin_of(major)
    if "conda" in pin:
        return conda.prefix_of(pin["conda"])
    return cache_root() / "toolchains" / f"cuda-{pin['release']}-{key_of(pin, processor())[:8]}"


def pinned_toolkit(major: int, log: TextIO | None = None) -> CudaToolkit:
    pin = pin_of(major)
    try:
        if "conda" in pin:
            return conda_toolkit(conda.environment(pin["conda"], log))
        root = ensure_folder(pinned_root(major), lambda folder: _assemble(pin, folder, log))
        version = _version(root)
    except OfflineError:
        raise
    except DaliforgeError as error:
        raise DaliforgeError(error.cause, f"{error.fix}\n{_or_install(major)}".strip()) from error
    packages = [ToolchainPackage("nvidia-cuda-toolkit", version, "debian")]
    packages += [
        ToolchainPackage(name, at, "pypi") for name, at in (w.split("==") for w in pin["wheels"])
    ]
    return CudaToolkit(root, version, tuple(packages), tuple(root.glob("lib64/libcudart.so.*")))


def conda_toolkit(cuda: conda.Environment) -> CudaToolkit:
    return CudaToolkit(cuda.prefix, _version(cuda.prefix), cuda.packages)


def pin_of(major: int) -> dict[str, Any]:
    if str(major) not in pins()["nvcc"]:
        raise MissingSdkError(f"No toolchain is pinned for CUDA {major}.", _or_install(major))
    return dict(pins()["nvcc"][str(major)])


def _or_install(major: int) -> str:
    return f"Or install NVIDIA's CUDA {major} toolkit, and pass its folder as --toolkit."


def _version(root: Path) -> str:
    banner = run([root / "bin" / "nvcc", "--version"])
    found = re.search(r"\bV(\d+\.\d+\.\d+)", banner) or re.search(r"release (\d+\.\d+)", banner)
    if not found:
        raise DaliforgeError(f"{root / 'bin' / 'nvcc'} does not report its CUDA version:\n{banner}")
    return found[1]


def _assemble(pin: dict[str, Any], root: Path, log: TextIO | None) -> None:
    """Lay Debian's programs and NVIDIA's header wheels out as one classic toolkit."""
    parts = root / "parts"
    parts.mkdir()
    package = pin["debian"][processor()]
    debian.unpack(package["path"], package["sha256"], parts, log)
    unpack_wheels(pin["wheels"], parts / "wheels", log)

    private = parts / "usr" / "lib" / "nvidia-cuda-toolkit"
    shutil.copytree(private / "bin", root / "bin", ignore=shutil.ignore_patterns("g++", "gcc"))
    for program in ("cudafe++", "fatbinary", "nvlink", "ptxas", "bin2c"):
        (parts / "usr" / "bin" / program).rename(root / "bin" / program)
    (root / "bin" / "nvcc.profile").write_text(NVCC_PROFILE)
    shutil.copytree(private / "libdevice", root / "nvvm" / "libdevice")
    for include in sorted(parts.glob("wheels/nvidia/*/include")):
        shutil.copytree(include, root / "include", dirs_exist_ok=True)

    # The static runtime is only available in a 774 MB package. These linker scripts redirect its
    # names to the shared runtime, which each wheel then bundles.
    libraries = root / "lib64"
    libraries.mkdir()
    (runtime,) = parts.glob("wheels/nvidia/cuda_runtime/lib/libcudart.so.*")
    runtime.rename(libraries / runtime.name)
    for name in ("libcudart.so", "libcudart_static.a"):
        (libraries / name).write_text(f"INPUT({runtime.name})\n")
    # nvcc always links the device runtime, which only kernels that launch kernels use.
    (libraries / "libcudadevrt.a").write_text("!<arch>\n")
    shutil.rmtree(parts)
