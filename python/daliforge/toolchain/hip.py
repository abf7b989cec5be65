"""HIP as the device compiler: the pinned ROCm, an installed one, or another vendor's SDK."""

from pathlib import Path
from typing import TextIO

from daliforge.errors import MissingSdkError, UsageError
from daliforge.project.variants import Variant
from daliforge.project.vendors import AMD_RUNTIME
from daliforge.toolchain.base import Toolchain
from daliforge.toolchain.clang import host_flags
from daliforge.toolchain.cuda import installed_root
from daliforge.toolchain.gcc import host_compiler
from daliforge.toolchain.rocm import Rocm, hip_version, pinned_rocm

HOST_GCC = "gcc-13"
# CMake identifies the compiler by linking a program, and ROCm's libraries want a newer libstdc++
# than the host compiler's.
PROBE_FLAGS = ("-Wl,--allow-shlib-undefined", "-Wno-unused-command-line-argument")
CLANG_PLACES = ("llvm/bin/clang++", "lib/llvm/bin/clang++", "bin/amdclang++", "bin/clang++")
ARCH_FLAGS = {
    # To shift, clamp and pack two bytes, clang uses v_ashr_pk_u8_i32, and assumes that it clears
    # the upper half of its register. In AMD's manual it writes only the lower half, which gives
    # wrong pixels. Without the instruction the code is right either way. clang cannot limit the
    # flag to one architecture, so its pass for the host says that it ignores the feature.
    "gfx950": ("-Xclang", "-target-feature", "-Xclang", "-ashr-pk-insts"),
}


def provide(variant: Variant, log: TextIO | None = None) -> Toolchain:
    if root := installed_root(variant):
        rocm = _installed(root, variant)
    elif variant.vendor.data.toolchain.runtime in (None, AMD_RUNTIME):
        rocm = pinned_rocm(variant.major, log)
    else:
        raise UsageError(
            f"{variant.vendor.title} has a HIP runtime of its own, but no SDK to take it from.",
            "Set toolchain.root in its vendor.toml.",
        )
    host = host_compiler(variant, HOST_GCC, log)
    for_arch = (flag for arch in variant.arch for flag in ARCH_FLAGS.get(str(arch), ()))
    return Toolchain(
        compiler="hip",
        language="HIP",
        version=".".join(hip_version(rocm.root).values()),
        root=rocm.root,
        device_compiler=rocm.clang,
        host=host,
        packages=rocm.packages,
        device_flags=(*host_flags(host), *rocm.flags, *for_arch, *PROBE_FLAGS),
        defines={
            "CMAKE_HIP_COMPILER_ROCM_ROOT": str(rocm.root),
            "CMAKE_HIP_PLATFORM": "amd",
            # ROCm expects clang to link, but here gcc does, so CMake's checks must not link.
            "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
            "DALIFORGE_GPU_RUNTIME": str(variant.vendor.runtime_in(rocm.root, variant.major)),
        },
    )


def _installed(root: Path, variant: Variant) -> Rocm:
    # A wrong --toolkit is a usage error. An SDK for another major only counts as missing.
    error = UsageError if variant.toolkit else MissingSdkError
    vendor, version = variant.vendor, hip_version(root)
    fix = f"Name the folder of the {vendor.title} SDK."
    places = [program] if (program := vendor.data.toolchain.program) else CLANG_PLACES
    clang = next((root / place for place in places if (root / place).is_file()), None)
    if clang is None:
        raise error(f"{root} lacks HIP's compiler, {places[0]}.", fix)
    if "MAJOR" not in version:
        raise error(f"{root} lacks HIP's headers, such as include/hip/hip_version.h.", fix)
    major = int(version["MAJOR"])
    if not vendor.runtime_in(root, major):
        raise error(f"{root} lacks HIP's runtime, lib/{vendor.runtime(major)}.", fix)
    # ROCm's release number is not HIP's: ROCm 10 has HIP 7, and so builds rocm7.
    if major != variant.major:
        raise error(
            f"{root} has HIP {'.'.join(version.values())}, and {variant.platform} needs HIP "
            f"{variant.major}.",
            "A wheel is named after the major version of HIP that it links to, so declare and "
            f"build {variant.platform.removesuffix(str(variant.major))}{major}.",
        )
    return Rocm(root, clang)
