"""HIP as the device compiler: the pinned clang and ROCm runtime, or an installed ROCm."""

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
from daliforge.toolchain import conda, debian
from daliforge.toolchain.base import Toolchain, pins
from daliforge.toolchain.clang import host_flags
from daliforge.toolchain.cuda import installed_root
from daliforge.toolchain.gcc import host_compiler

HOST_GCC = "gcc-13"
# CMake identifies the compiler by linking a program, and ROCm's libraries want a newer libstdc++
# than the host compiler's.
PROBE_FLAGS = ("-Wl,--allow-shlib-undefined", "-Wno-unused-command-line-argument")
CLANG_PLACES = ("llvm/bin/clang++", "lib/llvm/bin/clang++", "bin/amdclang++", "bin/clang++")


@dataclass(frozen=True)
class Rocm:
    root: Path
    clang: Path
    packages: tuple[ToolchainPackage, ...] = ()
    flags: tuple[str, ...] = ()


def provide(variant: Variant, log: TextIO | None = None) -> Toolchain:
    root = installed_root(variant)
    rocm = pinned_rocm(variant.major, log) if root is None else _installed(root, variant)
    host = host_compiler(variant, HOST_GCC, log)
    return Toolchain(
        compiler="hip",
        language="HIP",
        version=_version(rocm.root),
        root=rocm.root,
        device_compiler=rocm.clang,
        host=host,
        packages=rocm.packages,
        device_flags=(*host_flags(host), f"--rocm-path={rocm.root}", *rocm.flags, *PROBE_FLAGS),
        defines={
            "CMAKE_HIP_COMPILER_ROCM_ROOT": str(rocm.root),
            "CMAKE_HIP_PLATFORM": "amd",
            # ROCm expects clang to link, but here gcc does, so CMake's checks must not link.
            "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        },
    )


def pinned_rocm(major: int, log: TextIO | None = None) -> Rocm:
    fix = f"Install ROCm {major}, and pass its folder as --toolkit."
    pin = pins()["hip"].get(str(major))
    if pin is None or processor() not in pin["headers"]:
        raise MissingSdkError(f"No toolchain is pinned for ROCm {major} on {processor()}.", fix)
    folder = cache_root() / "toolchains" / f"hip-{major}-{key_of(pin, processor())[:8]}"
    try:
        headers = ensure_folder(folder, lambda new: _unpack_headers(pin, new, log))
    except OfflineError:
        raise
    except DaliforgeError as error:
        raise MissingSdkError(error.cause, f"{error.fix}\nOr: {fix}") from error
    runtime = conda.environment(
        pin["conda"],
        log,
        adjust=lambda prefix: shutil.copytree(headers / "usr", prefix, dirs_exist_ok=True),
    )
    return Rocm(
        root=runtime.prefix,
        clang=runtime.prefix / "bin" / pin["program"],
        packages=(
            *runtime.packages,
            ToolchainPackage("libamdhip64-dev", pin["headers"]["version"], "debian"),
        ),
        flags=(f"--rocm-device-lib-path={runtime.prefix / 'lib' / 'amdgcn' / 'bitcode'}",),
    )


def _unpack_headers(pin: dict[str, Any], folder: Path, log: TextIO | None) -> None:
    package = pin["headers"][processor()]
    debian.unpack(package["path"], package["sha256"], folder, log)
    shutil.rmtree(folder / "usr" / "lib")


def _installed(root: Path, variant: Variant) -> Rocm:
    # A wrong --toolkit is a usage error. An SDK of another ROCm major only counts as missing.
    error = UsageError if variant.toolkit else MissingSdkError
    clang = next((root / place for place in CLANG_PLACES if (root / place).is_file()), None)
    if clang is None or not (version := _version(root)):
        raise error(
            f"{root} lacks HIP's compiler or its headers.",
            "Name the folder that ROCm is installed in.",
        )
    if int(version.split(".")[0]) != variant.major:
        raise error(
            f"{root} is ROCm {version}, and {variant.platform} needs ROCm {variant.major}.",
            "A wheel is named after the ROCm major version that it links to, so declare that "
            "version.",
        )
    return Rocm(root, clang)


def _version(root: Path) -> str:
    header = root / "include" / "hip" / "hip_version.h"
    text = header.read_text(encoding="utf-8") if header.is_file() else ""
    return ".".join(re.findall(r"^#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text, re.M))
