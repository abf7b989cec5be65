"""The CUDA toolkit that DALI is compiled with, and what DALI's CMake must find in it."""

from collections.abc import Iterator
from pathlib import Path

from daliforge.builder.dali_source.job import Job, upstream
from daliforge.builder.dali_source.tools import text_of

DYNAMIC = "WITH_DYNAMIC_CUDA_TOOLKIT"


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
            yield f"{toolkit} lacks {name}. Pass a whole CUDA toolkit as --toolkit{other_way}."
    if builds_codecs(job) and job.is_on("BUILD_NVJPEG2K", False) and not nvjpeg2k(job, toolkit):
        yield (
            f"BUILD_NVJPEG2K is on, but {toolkit} lacks libnvjpeg2k_static.a or nvjpeg2k.h, so "
            "the last link would fail. Install nvJPEG2000 there, or leave the option out."
        )


def builds_codecs(job: Job) -> bool:
    """Whether DALI's `make` builds nvImageCodec, to link it statically."""
    return job.is_on("BUILD_NVIMAGECODEC") and not job.is_on("WITH_DYNAMIC_NVIMGCODEC")


def nvjpeg2k(job: Job, toolkit: Path) -> Path | None:
    """nvJPEG2000's static library, if its header is there too."""
    header = find_in_toolkit(job, toolkit, "nvjpeg2k.h")
    return header and find_in_toolkit(job, toolkit, "libnvjpeg2k_static.a")
