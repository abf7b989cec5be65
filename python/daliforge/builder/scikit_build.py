"""Compile one variant with scikit-build-core, from the project's own folder and from scratch."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import tomlkit

from daliforge.builder import detection
from daliforge.builder.cmake import all_defines, as_arguments
from daliforge.builder.inputs import Inputs
from daliforge.builder.local.hook import headers
from daliforge.support.files import hold, key_of
from daliforge.support.paths import UNFIT_FOR_CMAKE, cache_root
from daliforge.support.process import Command, CommandError, run

BUILD_WHEEL = "import scikit_build_core.build as backend; backend.build_wheel('dist')"

# A wheel must depend only on the project and the pins, so flags in the environment are ignored.
SCRUBBED = frozenset(
    """CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CUDACXX CUDAHOSTCXX CUDAFLAGS CUDAARCHS HIPCXX
    HIPFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH GCC_EXEC_PREFIX
    COMPILER_PATH CONDA_BUILD_SYSROOT PYTHONHOME CCACHE_NODIRECT CCACHE_NODEPEND ASMFLAGS FFLAGS
    CCC_OVERRIDE_OPTIONS""".split()  # noqa: SIM905
)
SCRUBBED_PREFIXES = ("CMAKE_", "SKBUILD_", "NVCC_", "HIPCC_")
KEPT = ("CMAKE_BUILD_PARALLEL_LEVEL",)
# What FetchContent downloaded, and its own record of that, in the build folder.
DOWNLOADS = ("_deps/*-src", "_deps/*-subbuild", "CMakeFiles/fc-*")
DIRECT_HIT = re.compile(r"^# (.+)\n(?:\w+\n)*?direct_cache_hit$", re.MULTILINE)


@dataclass(frozen=True)
class Workspace:
    folder: Path
    lock: int
    """The backend inherits this lock, so it outlasts a killed daliforge until the compilers end."""

    @property
    def build(self) -> Path:
        return self.folder / "build"


def work_folder(inputs: Inputs) -> Path:
    request, variant = inputs.request, inputs.variant
    key = key_of(request.project.root, variant.processor, variant.overrides, request.build_type)[
        :10
    ]
    return cache_root() / "work" / f"{variant.target}-{key}"


@contextmanager
def workspace(folder: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[Workspace]:
    if folder.is_relative_to(cache_root()):
        hold(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield Workspace(folder, lock.fileno())


def source_folder(inputs: Inputs, work: Path) -> Path:
    """The project's root, or a link to it if CMake or nvcc cannot take that path."""
    root = inputs.request.project.root
    return work / "source" if UNFIT_FOR_CMAKE.search(str(root)) else root


def scikit_build_project(inputs: Inputs, work: Path) -> dict[str, Any]:
    """The generated pyproject.toml: scikit-build-core cannot vary a project's name by itself."""
    request, source = inputs.request, source_folder(inputs, work)
    return {
        "build-system": {
            "requires": ["scikit-build-core"],
            "build-backend": "scikit_build_core.build",
        },
        "project": request.project_table(inputs.variant),
        "tool": {
            "scikit-build": {
                "build-dir": "build",
                "install": {"strip": request.strips},
                "wheel": {"packages": []},
                "cmake": {
                    "source-dir": str(source),
                    "build-type": request.build_type,
                    "args": ["-GNinja"],
                    "define": all_defines(inputs, source, work / "build"),
                },
            }
        },
    }


def build_environment(inputs: Inputs) -> dict[str, str]:
    tools, root = inputs.tools, inputs.request.project.root
    env = {name: value for name, value in os.environ.items() if not _scrubbed(name)}
    if "CCACHE_DIR" not in env:
        hold(store := cache_root() / "ccache")
        env["CCACHE_DIR"] = str(store)
    holds_cache = cache_root().is_relative_to(root)
    return {
        **env,
        "PYTHONPATH": str(tools.backend),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        # Without byte code, scikit-build-core takes a second to start.
        "PYTHONDONTWRITEBYTECODE": "",
        "CMAKE_EXECUTABLE": str(tools.cmake),
        "SOURCE_DATE_EPOCH": "315532800",
        # With relative paths, and the compiler's pins in place of its mtime, machines can share a
        # cache.
        "CCACHE_BASEDIR": str(root if holds_cache else cache_root()),
        "CCACHE_COMPILERCHECK": "string:" + inputs.toolchain.identity(),
        # ccache must hash the files that were read, because `nvcc -E` leaves out host-only code.
        "CCACHE_DEPEND": "1",
        "CCACHE_DIRECT": "1",
    }


def compile_wheel(inputs: Inputs, work: Workspace, log: TextIO) -> Path:
    """The backend's raw wheel."""
    env = _start_clean(inputs, work, log)
    document = tomlkit.dumps(scikit_build_project(inputs, work.folder))
    (work.folder / "pyproject.toml").write_text(document, encoding="utf-8")
    # -S keeps the interpreter's own packages, and their CMake hooks, out of the build.
    command = [str(inputs.python.executable), "-S", "-c", BUILD_WHEEL]
    run_build(inputs, command, work, env, log)
    return next((work.folder / "dist").glob("*.whl"))


def run_build(
    inputs: Inputs, command: Command, work: Workspace, env: dict[str, str], log: TextIO
) -> None:
    """Run `command`, and again if ccache gave it objects that a new header makes out of date."""
    ninja, build = inputs.tools.ninja, work.build
    build.mkdir(exist_ok=True)
    results = Path(env.get("CCACHE_STATSLOG") or build / "ccache.log")
    start, started = results.stat().st_size if results.exists() else 0, headers.mark(build)
    records = Path(build if inputs.request.editable else env["CCACHE_DIR"], headers.RECORDS)
    again: list[Path] = []

    def outdated() -> list[Path]:
        text = os.fsdecode(results.read_bytes()[start:]) if results.exists() else ""
        hits = {Path(name).name for name in DIRECT_HIT.findall(text)}
        return headers.outdated(
            ninja, build, records, started, lambda one, made: one.name in hits and made not in again
        )

    def attempt(words: Command, **variables: str) -> None:
        run(words, log=log, cwd=work.folder, env=env | variables, pass_fds=[work.lock])

    while True:
        try:
            attempt(command, CCACHE_STATSLOG=str(results))
        except CommandError:  # An outdated object may be the cause.
            if not (stale := outdated()):
                raise
        else:
            if not (stale := outdated()):
                return
        print("Compiling again what a new header may have changed.", file=log)
        for path in stale:
            path.unlink()
        attempt(ninja_command(inputs, build, stale), CCACHE_RECACHE="1")
        again += stale


def ninja_command(inputs: Inputs, build: Path, targets: Sequence[Path]) -> Command:
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL")
    names = [path.relative_to(build) for path in targets]
    return [inputs.tools.ninja, "-C", build, *(["-j", jobs] if jobs else []), *names]


def configure(inputs: Inputs, work: Workspace, log: TextIO) -> None:
    """Run only CMake's configure step, in which FetchContent downloads the dependencies."""
    env, source = _start_clean(inputs, work, log), source_folder(inputs, work.folder)
    command: Command = [inputs.tools.cmake, "-GNinja", "-S", source, "-B", work.build]
    defines = as_arguments(all_defines(inputs, source, work.build))
    run([*command, *defines], log=log, env=env, pass_fds=[work.lock])


def _start_clean(inputs: Inputs, work: Workspace, log: TextIO) -> dict[str, str]:
    """Empty the build folder, and return the build's environment."""
    patterns = DOWNLOADS if inputs.request.network.offline else ()
    _delete(work.build, {path for pattern in patterns for path in work.build.glob(pattern)})
    _delete(work.folder / "dist", set())
    if not (source := source_folder(inputs, work.folder)).exists():
        source.symlink_to(inputs.request.project.root)
    if ignored := sorted(filter(_scrubbed, os.environ)):
        print(f"Ignoring {', '.join(ignored)}; flags belong in [tool.daliforge].", file=log)
    env = build_environment(inputs)
    detection.seed(work.build, inputs, env, log)
    return env


def _delete(path: Path, kept: set[Path]) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    elif not any(one.is_relative_to(path) for one in kept):
        shutil.rmtree(path)
    elif path not in kept:
        for child in path.iterdir():
            _delete(child, kept)


def _scrubbed(name: str) -> bool:
    return name in SCRUBBED or (name.startswith(SCRUBBED_PREFIXES) and name not in KEPT)
