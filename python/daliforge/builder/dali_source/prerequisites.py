"""Find everything that would stop the build before it starts, so that all is reported at once."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from daliforge.builder.dali_source.job import Job, upstream
from daliforge.builder.dali_source.toolkit import missing_files
from daliforge.builder.dali_source.tools import text_of
from daliforge.builder.first_error import first_error
from daliforge.patching.dry_run import CONFLICTS
from daliforge.patching.operations import check_series
from daliforge.support.process import CommandError, run


def missing(job: Job, toolkit: Path | None, dali: Path | None, deps: Path | None) -> list[str]:
    """What is wrong, each with its fix. A tree that is None has not been fetched."""
    problems = [*_programs(job, deps), *_folders(job)]
    if toolkit:
        problems += missing_files(job, toolkit, dali)
    if dali:
        problems += _dali_tree(job, dali)
    if deps:
        problems += _empty_submodules(deps)
        if not (deps / "build_scripts" / "build_deps.sh").is_file():
            problems.append(
                f"{deps} has no build_scripts/build_deps.sh. Name a DALI_deps checkout."
            )
    return problems


def compiler_problems(job: Job, nvcc: Path) -> Iterator[str]:
    """Try each architecture here, because DALI silently drops one that nvcc rejects."""
    if "NVIDIA" not in run([nvcc, "--version"]):
        yield (
            f"{nvcc} does not name NVIDIA in its --version, and DALI's CMake refuses any other "
            "CUDA compiler."
        )
    if not shutil.which("g++"):
        return
    flags = [f"-Xcompiler={flag}" for flag in job.variant.vendor.data.toolchain.host_flags]
    host = [f"-ccbin={named}"] if (named := os.getenv("CUDAHOSTCXX")) else []
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "probe.cu").write_text("__global__ void probe() {}\n")
        for number, arch in enumerate(job.variant.arch):
            mode = [*host, "--dryrun"] if number else [*host, *flags]
            try:
                run([nvcc, f"-arch=sm_{arch}", *mode, "-c", "probe.cu"], cwd=Path(scratch))
            except CommandError as error:
                is_too_new = "unsupported GNU version" in error.output
                fix = "\nName an older g++ in both CXX and CUDAHOSTCXX." * is_too_new
                yield f"{nvcc} cannot compile for sm_{arch}: {first_error(error.output)}{fix}"


def _programs(job: Job, deps: Path | None) -> Iterator[str]:
    is_upstream = job.deps_source == upstream()["deps-repository"] and not job.options.source
    for name, need in upstream()["programs"].items():
        needed = need.get("processor", job.variant.processor) == job.variant.processor
        if script := need.get("script"):
            runs = (deps / "build_scripts" / script).exists() if deps else is_upstream
            needed = needed and runs and not job.options.deps_prefix
        if needed and not shutil.which(name):
            yield f"{name} is not installed (on Debian and Ubuntu: {need['package']})."


def _folders(job: Job) -> Iterator[str]:
    """DALI's build rules and the scripts of DALI_deps do not quote their paths."""
    for folder, flag in ((job.work, "--work"), (job.options.deps_prefix, "--deps-prefix")):
        if folder and re.search(r"[^\w/.+-]", str(folder)):
            yield (
                f"DALI cannot be built with {folder}: give {flag} a path without spaces or "
                "special characters."
            )


def _dali_tree(job: Job, dali: Path) -> Iterator[str]:
    if not (dali / "CMakeLists.txt").is_file():
        yield f"{dali} has no CMakeLists.txt. Name the top folder of a DALI checkout."
        return
    wanted, found = job.variant.dali.version, text_of(dali / "VERSION").strip()
    if found != wanted:
        yield f"{dali / 'VERSION'} says {found or 'nothing'}. Check out the tag v{wanted}."
    empty = list(_empty_submodules(dali))
    yield from empty
    series = () if empty else job.series
    for outcome in check_series(dali, series, wanted, job.history):
        if outcome.status == CONFLICTS:
            yield f"Patch {outcome.patch.name} conflicts: {outcome.detail}"


def _empty_submodules(tree: Path) -> Iterator[str]:
    for name in re.findall(r"^\s*path\s*=\s*(.*\S)", text_of(tree / ".gitmodules"), re.M):
        if not any((tree / name).glob("[!.]*")):
            yield (
                f"{tree / name} is empty. In the checkout, run: git submodule update --init "
                "--recursive"
            )
