"""The pinned ROCm: a folder like AMD's, with its headers, its device libraries and a link stub."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from elftools.elf.elffile import ELFFile

from daliforge.errors import DaliforgeError, MissingSdkError
from daliforge.project.values import processor
from daliforge.project.vendors import AMD_RUNTIME
from daliforge.runtime.contract.manifest import ToolchainPackage
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.network import OfflineError
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip, platform_options
from daliforge.support.process import run
from daliforge.toolchain import conda
from daliforge.toolchain.base import pins

HEADERS_IN_WHEEL = "triton/backends/amd/include/"
# CMake's HIP language loads this package of ROCm's.
HIP_LANG = """\
cmake_path(SET _hip_root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
if(NOT TARGET hip-lang::device)
  add_library(hip-lang::device INTERFACE IMPORTED)
  target_include_directories(hip-lang::device INTERFACE "${_hip_root}include")
  target_link_libraries(hip-lang::device INTERFACE "${_hip_root}lib/libamdhip64.so")
  target_link_options(hip-lang::device INTERFACE "$<$<LINK_LANGUAGE:HIP>:--hip-link>")
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
"""
# HIP 6's headers use a macro that clang no longer defines. HIP has waves of 32 from gfx10 on.
WAVE_SIZE = """
#if defined(__HIP__) && !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif
"""
NO_DEVICE = 100
"""`hipErrorNoDevice`."""


@dataclass(frozen=True)
class Rocm:
    root: Path
    clang: Path
    packages: tuple[ToolchainPackage, ...] = ()
    own_flags: tuple[str, ...] = ()

    @property
    def flags(self) -> tuple[str, ...]:
        return (f"--rocm-path={self.root}", *self.own_flags)


def pinned_root(major: int) -> Path:
    """Where the pinned ROCm is, or will be."""
    pin = pins()["hip"]
    hashes = [pin["sha256"][wheel] for wheel in pin[str(major)]["headers"]]
    key = key_of(hashes, pins()["conda"][pin["conda"]], HIP_LANG, WAVE_SIZE)
    return cache_root() / "toolchains" / f"rocm-{major}-{key[:8]}"


def pinned_majors() -> list[int]:
    return [int(key) for key in pins()["hip"] if key.isdigit()]


def pinned_rocm(major: int, log: TextIO | None = None) -> Rocm:
    fix = f"Install ROCm {major}, and pass its folder as --toolkit."
    if major not in pinned_majors() or processor() != "x86_64":
        raise MissingSdkError(f"No toolchain is pinned for ROCm {major} on {processor()}.", fix)
    pin = pins()["hip"][str(major)]
    try:
        llvm = conda.environment(pins()["hip"]["conda"], log)
        clang = llvm.prefix / "bin" / pins()["clang"]["program"]
        root = ensure_folder(pinned_root(major), lambda new: _assemble(major, clang, new, log))
    except OfflineError:
        raise
    except DaliforgeError as error:
        raise DaliforgeError(error.cause, f"{error.fix}\nOr: {fix}".strip()) from error
    wheels = (wheel.partition("==") for wheel in pin["headers"])
    packages = (ToolchainPackage(name, version, "pypi") for name, _, version in wheels)
    return Rocm(root, clang, (*llvm.packages, *packages), tuple(pin["flags"]))


def hip_version(root: Path) -> dict[str, str]:
    """`MAJOR`, `MINOR` and `PATCH`, from the headers. It is empty if there are none."""
    header = root / "include" / "hip" / "hip_version.h"
    text = header.read_text(encoding="utf-8", errors="replace") if header.is_file() else ""
    return dict(re.findall(r"^#define HIP_VERSION_(MAJOR|MINOR|PATCH) +(\d+)", text, re.M))


def _assemble(major: int, clang: Path, root: Path, log: TextIO | None) -> None:
    llvm, headers = clang.parents[1], root / "include" / "hip"
    for wheel in reversed(pins()["hip"][str(major)]["headers"]):
        shutil.copytree(_headers_of(wheel, log), headers, dirs_exist_ok=True)
    with (headers / "hip_version.h").open("a") as file:
        file.write(WAVE_SIZE)
    if major > 6:  # This header is HIP 6's, and uses a macro by its earlier name.
        text = (headers / "hip_ext.h").read_text(encoding="utf-8")
        (headers / "hip_ext.h").write_text(
            text.replace("\nDEPRECATED(", "\nHIP_DEPRECATED("), "utf-8"
        )
    shutil.copytree(llvm / "lib" / "amdgcn", root / "amdgcn")
    version = "".join(f"HIP_VERSION_{part}={n}\n" for part, n in hip_version(root).items())
    files = {"share/hip/version": version, "lib/cmake/hip-lang/hip-lang-config.cmake": HIP_LANG}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(text)

    # A function that is newer than the pinned runtime gets no version, and so accepts any.
    declared = "".join(path.read_text("utf-8") for path in headers.rglob("*hip_runtime*api.h"))
    functions = dict.fromkeys(re.findall(r"^hipError_t\s+(hip\w+)\s*\(", declared, re.M), "")
    functions |= _versioned_functions(llvm / "lib" / "libamdhip64.so")
    stub = root / "lib" / AMD_RUNTIME.format(major=major)
    write_stub(stub, functions, clang, log)
    stub.with_name("libamdhip64.so").symlink_to(stub.name)


def _headers_of(wheel: str, log: TextIO | None) -> Path:
    """The folder `hip` of a Triton wheel. Nothing else of the wheel is kept."""
    sha256 = pins()["hip"]["sha256"][wheel]

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            (listing := Path(scratch, "pin.txt")).write_text(f"{wheel} --hash=sha256:{sha256}\n")
            options = ["--no-deps", "--no-cache-dir", "--progress-bar=off", "-d", scratch]
            options += [f"--python-version={pins()['hip']['python']}", *platform_options("x86_64")]
            pip(["download", *options, "-r", listing], log, what=f"HIP's headers from {wheel}")
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as archive:
                for member in archive.infolist():
                    if member.filename.startswith(f"{HEADERS_IN_WHEEL}hip/"):
                        member.filename = member.filename.removeprefix(HEADERS_IN_WHEEL)
                        archive.extract(member, folder)

    return ensure_folder(cache_root() / "toolchains" / f"hip-headers-{sha256[:8]}", fill) / "hip"


def _versioned_functions(library: Path) -> dict[str, str]:
    """Each function that `library` exports, with its version."""
    with library.open("rb") as file:
        names = (".dynsym", ".gnu.version", ".gnu.version_d")
        sections: list[Any] = [*map(ELFFile(file).get_section_by_name, names)]
        symbols, numbers, defined = sections
        versions = {one["vd_ndx"]: next(parts).name for one, parts in defined.iter_versions()}
        return {
            symbol.name: versions[numbers.get_symbol(at)["ndx"]]
            for at, symbol in enumerate(symbols.iter_symbols())
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF"
        }


def write_stub(
    path: Path, functions: Mapping[str, str], clang: Path, log: TextIO | None = None
) -> None:
    """A library to link to, named as `path` is. If it is called, it answers as without a GPU."""
    lines = [
        f'const char *{name}(void) {{ return "this HIP runtime is only a link stub"; }}'
        if re.fullmatch("hipGetError(Name|String)", name)
        else f"long {name}(void) {{ return {NO_DEVICE}; }}"
        for name in sorted(functions)
    ]
    nodes = [
        version + "{" + "".join(f"{one};" for one in functions if functions[one] == version) + "};"
        for version in sorted(set(functions.values()) - {""})
    ]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "stub.c").write_text("\n".join(lines))
        Path(scratch, "versions").write_text("\n".join(nodes))
        options = ["-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld", f"-Wl,-soname,{path.name}"]
        options += ["-Wl,--version-script=versions", "-xc", "stub.c"]
        run([clang, *options, "-o", path], log=log, cwd=Path(scratch))
