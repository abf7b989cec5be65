"""Build DALI's dependencies, then configure and compile DALI."""

import os
import shutil
import struct
from collections.abc import Iterable
from pathlib import Path

from daliforge.builder.dali_source.checkout import Checkout
from daliforge.builder.dali_source.job import Job
from daliforge.builder.dali_source.runner import Runner
from daliforge.builder.dali_source.toolkit import builds_codecs, nvjpeg2k

ROOT_HINTS = ("FFMPEG", "LIBSND", "LIBTAR", "CFITSIO")
# An ELF64 header's magic, and the offset, entry size and count of its section table.
ELF_HEADER = struct.Struct("<4s36xQ10xHH2x")


def build_deps(job: Job, deps: Checkout, runner: Runner) -> None:
    """The scripts patch their sources in place, so each attempt gets a fresh copy."""
    folder, prefix = job.work / "deps-build", job.prefix

    def start_afresh() -> None:
        for old in (folder, prefix):
            shutil.rmtree(old, ignore_errors=True)
        shutil.copytree(deps.folder, folder, symlinks=True)
        for name in ("bin", "include", "lib"):
            (prefix / name).mkdir(parents=True)

    runner.do(f"copy {deps.folder} to {folder}, and empty {prefix}", start_afresh)
    # Without HOST_INSTALL_PREFIX the scripts write to /usr/local, and they cross-compile unless the
    # compiler is named "gcc". The script is run directly, since its shebang line has the -e.
    env = {"HOST_INSTALL_PREFIX": str(prefix), "INSTALL_PREFIX": str(prefix)}
    env |= {"CC_COMP": "gcc", "CXX_COMP": "g++", **_search_paths(job)}
    runner.run([folder / "build_scripts" / "build_deps.sh"], cwd=folder, env=env)
    runner.do(["rm", "-rf", folder], lambda: shutil.rmtree(folder, ignore_errors=True))


def configure_command(job: Job, toolkit: Path, commit: str) -> list[str | Path]:
    defines = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CUDA_COMPILER": toolkit / "bin" / "nvcc",
        "CUDAToolkit_ROOT": toolkit,
        # DALI overwrites CMAKE_CUDA_ARCHITECTURES from this list.
        "CUDA_TARGET_ARCHS": ";".join(map(str, job.variant.arch)),
        "CMAKE_PREFIX_PATH": job.prefix,
        **{f"{name}_ROOT_DIR": job.prefix for name in ROOT_HINTS},
        "PYTHON_VERSIONS": ";".join(job.pythons),
        "PYTHON_STUBGEN_INTERPRETER": job.work / "tools" / "bin" / "python",
        "FORMAT_PYTHON_STUB_FILES": "OFF",
        "BUILD_TEST": "OFF",
        # nvImageCodec's JPEG extension is passed this variable, which DALI itself never sets.
        "BUILD_LIBJPEG_TURBO": "ON" if job.is_on("BUILD_JPEG_TURBO") else "OFF",
        **({"BUILD_NVJPEG2K": "OFF"} if drops_nvjpeg2k(job, toolkit) else {}),
        # CV-CUDA would link to stubs of an old glibc, which are Git LFS objects that we leave out.
        "ENABLE_COMPAT_OLD_GLIBC": "OFF",
        "GIT_SHA": commit,
    }
    folders: list[str | Path] = ["-S", job.work / "src", "-B", job.work / "build"]
    options = [f"-D{name}={value}" for name, value in defines.items()]
    return [_cmake(job), "-GUnix Makefiles", *folders, *options, *job.cmake_options]


def drops_nvjpeg2k(job: Job, toolkit: Path) -> bool:
    """Without the library, nvImageCodec skips its extension, which DALI then fails to link to."""
    return builds_codecs(job) and job.is_on("BUILD_NVJPEG2K") and not nvjpeg2k(job, toolkit)


def compile_dali(job: Job, toolkit: Path, runner: Runner) -> None:
    build = job.work / "build"
    runner.do("delete what an interrupted compiler left", lambda: _drop_unfinished(build))
    jobs = job.options.jobs or len(os.sched_getaffinity(0))
    command: list[str | Path] = [_cmake(job), "--build", build, "--parallel", str(jobs)]
    runner.run(command, env=build_environment(job, toolkit))


def build_environment(job: Job, toolkit: Path) -> dict[str, str]:
    """The environment for `make`, which is the only way to configure its nvImageCodec build."""
    nested = ["-DCMAKE_INSTALL_LIBDIR=lib64"]
    if len(job.variant.arch) == 1:  # DALI would split a list at its semicolons.
        nested.append(f"-DCUDA_TARGET_ARCHS={job.variant.arch[0]}")
    if library := nvjpeg2k(job, toolkit):  # nvImageCodec does not search the toolkit.
        nested.append(f"-DNVJPEG2K_LIBRARY={library}")
    if flags := job.variant.vendor.data.toolchain.host_flags:
        nested.append(f"-DCMAKE_CUDA_FLAGS=-Xcompiler={','.join(flags)}")
    paths = _search_paths(job, toolkit / "bin")
    if job.is_provisioned:  # The pinned CUDA 11 has only a shared runtime, and `make` imports DALI.
        paths["LD_LIBRARY_PATH"] = os.pathsep.join(
            [str(toolkit / "lib64"), paths["LD_LIBRARY_PATH"]]
        )
    return {
        **paths,
        "CUDACXX": str(toolkit / "bin" / "nvcc"),
        "EXTRA_CMAKE_OPTIONS": " ".join([*nested, os.getenv("EXTRA_CMAKE_OPTIONS", "")]).strip(),
    }


def _search_paths(job: Job, *programs: Path) -> dict[str, str]:
    """Search paths that put the private prefix wherever /usr/local would be searched."""
    prefix = job.prefix
    libraries = [prefix / "lib", prefix / "lib64"]
    paths: dict[str, Iterable[Path]] = {
        "PATH": [job.work / "bin", job.work / "tools" / "bin", *programs, prefix / "bin"],
        "CMAKE_PREFIX_PATH": [prefix],
        "CPATH": [prefix / "include"],
        "LIBRARY_PATH": libraries,
        "LD_LIBRARY_PATH": libraries,
        "PKG_CONFIG_PATH": [folder / "pkgconfig" for folder in libraries],
    }
    return {
        name: os.pathsep.join(filter(None, [*map(str, folders), os.getenv(name)]))
        for name, folders in paths.items()
    }


def _cmake(job: Job) -> Path:
    return job.work / "tools" / "bin" / "cmake"


def _drop_unfinished(build: Path) -> None:
    """Delete half-written objects and libraries, which make would treat as finished."""
    for path in build.rglob("*"):
        is_product = path.suffix in (".o", ".a", ".so") and not path.is_symlink()
        if is_product and path.is_file() and not _is_complete(path):
            path.unlink()


def _is_complete(path: Path) -> bool:
    """An ELF file ends with its section table. `ar` renames an archive into place when done."""
    with path.open("rb") as file:
        head = file.read(ELF_HEADER.size)
    if len(head) < ELF_HEADER.size or path.suffix == ".a":
        return head.startswith((b"!<arch>\n", b"!<thin>\n"))
    magic, offset, entry_size, count = ELF_HEADER.unpack(head)
    return bool(magic == b"\x7fELF" and offset + entry_size * count <= path.stat().st_size)
