"""The CUDA toolkit that DALI is compiled with, and what DALI's CMake must find in it."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from daliforge.builder.dali_source.job import Job, upstream
from daliforge.builder.dali_source.tools import text_of
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.toolchain import cuda_libraries
from daliforge.toolchain.base import pins
from daliforge.toolchain.cuda import pinned_root
from daliforge.toolchain.resolve import resolve

DYNAMIC = "WITH_DYNAMIC_CUDA_TOOLKIT"


def provisioned_root(major: int) -> Path:
    """Where the pinned toolkit with the libraries' headers is, or will be."""
    key = key_of(pinned_root(major).name, pins()["dali-headers"], pins()["cuda-libraries"])
    return cache_root() / "toolchains" / f"cuda-{major}-for-dali-{key[:8]}"


def provision(job: Job, log: TextIO | None) -> Path:
    """Merge the pinned toolkit and libraries into one folder, since DALI looks only beside nvcc.

    nvJPEG is the only library that DALI's CMake looks for. For the others, the headers are enough.
    """

    def fill(root: Path) -> None:
        variant = replace(job.variant, compiler="nvcc", host_compiler="g++")
        toolchain = resolve(variant, log)
        libraries = cuda_libraries.provide(variant, toolchain, ["nvjpeg"], log)
        markers = shutil.ignore_patterns(".complete")
        shutil.copytree(toolchain.root, root, symlinks=True, ignore=markers, dirs_exist_ok=True)
        target = next(root.glob("targets/*"), root)
        lib = target / ("lib64" if target == root else "lib")
        for folder in libraries:
            for source, place in ((folder / "include", target / "include"), (folder / "lib", lib)):
                shutil.copytree(source, place, dirs_exist_ok=True)

    return ensure_folder(provisioned_root(job.variant.major), fill)


def runtime_requirements(job: Job) -> list[str]:
    """NVIDIA's wheels of the libraries that a DALI from the provisioned toolkit opens."""
    if not job.is_provisioned:
        return []
    names = ["cufft", "npp", *["nvjpeg"] * job.is_on("BUILD_NVJPEG")]
    return [one.requirement for one in cuda_libraries.required_libraries(job.variant, names)]


def find_in_toolkit(job: Job, toolkit: Path, pattern: str) -> Path | None:
    """A header or a library, in the places where DALI's CMake would find it."""
    if pattern.endswith(".h"):
        roots, folders = [toolkit], ["include", "targets/*/include"]
    else:
        roots, folders = [toolkit, job.prefix], ["lib*", "lib/*-linux-gnu", "targets/*/lib"]
    found = (path for root in roots for one in folders for path in root.glob(f"{one}/{pattern}"))
    return next(found, None)


def missing_files(job: Job, toolkit: Path, dali: Path | None) -> Iterator[str]:
    """Until DALI has been fetched, only what every release needs is looked for."""
    for name, need in upstream()["toolkit"].items():
        option, loaders = need.get("option"), need.get("dynamic", ())
        if dali:
            asked = text_of(dali / need.get("asked-in", "cmake/Dependencies.cmake"))
            is_wanted = need["word"] in asked.lower()
        else:
            is_wanted = not (job.options.source or option)
        is_loaded = loaders and job.is_on(DYNAMIC, False) and all(map(job.is_on, loaders))
        if not is_wanted or is_loaded or (option and not job.is_on(option)):
            continue
        pattern = need.get("pattern", name.replace("_static.a", "_static.*"))
        if not find_in_toolkit(job, toolkit, pattern):
            switch = f"-D{DYNAMIC}=ON" if loaders else option and f"-D{option}=OFF"
            other_way = f", or add --cmake-option={switch}" if switch else ""
            yield f"{toolkit} lacks {name}. Pass a complete CUDA toolkit as --toolkit{other_way}."
    if builds_codecs(job) and job.is_on("BUILD_NVJPEG2K", False) and not nvjpeg2k(job, toolkit):
        yield (
            f"BUILD_NVJPEG2K is on, but {toolkit} lacks libnvjpeg2k_static.a or nvjpeg2k.h, so "
            "the final link would fail. Install nvJPEG2000 there, or leave the option out."
        )


def builds_codecs(job: Job) -> bool:
    """Whether DALI's `make` builds nvImageCodec, to link it statically."""
    return job.is_on("BUILD_NVIMAGECODEC") and not job.is_on("WITH_DYNAMIC_NVIMGCODEC")


def nvjpeg2k(job: Job, toolkit: Path) -> Path | None:
    """nvJPEG2000's static library, if its header is there too."""
    header = find_in_toolkit(job, toolkit, "nvjpeg2k.h")
    return header and find_in_toolkit(job, toolkit, "libnvjpeg2k_static.a")
