"""Compile one variant with scikit-build-core, from the project's own folder and from scratch."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import tomli_w

from daliforge.builder import detection
from daliforge.builder.cmake import all_defines, as_arguments
from daliforge.builder.inputs import Inputs
from daliforge.builder.sources import Sources
from daliforge.support.files import hold, key_of
from daliforge.support.paths import UNFIT_FOR_CMAKE, cache_root
from daliforge.support.process import Command, run

BUILD_WHEEL = "import scikit_build_core.build as backend; backend.build_wheel('dist')"

# A wheel must depend only on the project and the pins, so flags in the environment are ignored.
SCRUBBED = frozenset(
    """CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CUDACXX CUDAHOSTCXX CUDAFLAGS CUDAARCHS HIPCXX
    HIPFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH GCC_EXEC_PREFIX
    COMPILER_PATH CONDA_BUILD_SYSROOT PYTHONHOME CCACHE_NODIRECT CCACHE_NODEPEND""".split()  # noqa: SIM905
)
SCRUBBED_PREFIXES = ("CMAKE_", "SKBUILD_", "NVCC_")
KEPT = ("CMAKE_BUILD_PARALLEL_LEVEL",)
# What FetchContent downloaded, and its own record of that, in the build folder.
DOWNLOADS = ("_deps/*-src", "_deps/*-subbuild", "CMakeFiles/fc-*")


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


def build_environment(inputs: Inputs, sources: Sources) -> dict[str, str]:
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
        "CCACHE_COMPILERCHECK": "string:" + key_of(inputs.toolchain.identity(), sources.headers),
        # ccache must hash the files that were read, because `nvcc -E` leaves out host-only code.
        "CCACHE_DEPEND": "1",
        "CCACHE_DIRECT": "1",
    }


def compile_wheel(inputs: Inputs, sources: Sources, work: Workspace, log: TextIO) -> Path:
    """The backend's raw wheel."""
    env = _start_clean(inputs, sources, work, log)
    document = tomli_w.dumps(scikit_build_project(inputs, work.folder))
    (work.folder / "pyproject.toml").write_text(document, encoding="utf-8")
    # -S keeps the interpreter's own packages, and their CMake hooks, out of the build.
    command = [str(inputs.python.executable), "-S", "-c", BUILD_WHEEL]
    run(command, log=log, cwd=work.folder, env=env, pass_fds=[work.lock])
    return next((work.folder / "dist").glob("*.whl"))


def configure(inputs: Inputs, sources: Sources, work: Workspace, log: TextIO) -> None:
    """Run only CMake's configure step, in which FetchContent downloads the dependencies."""
    env, source = _start_clean(inputs, sources, work, log), source_folder(inputs, work.folder)
    command: Command = [inputs.tools.cmake, "-GNinja", "-S", source, "-B", work.build]
    defines = as_arguments(all_defines(inputs, source, work.build))
    run([*command, *defines], log=log, env=env, pass_fds=[work.lock])


def _start_clean(inputs: Inputs, sources: Sources, work: Workspace, log: TextIO) -> dict[str, str]:
    """Empty the build folder, and return the build's environment."""
    patterns = DOWNLOADS if inputs.request.network.offline else ()
    _delete(work.build, {path for pattern in patterns for path in work.build.glob(pattern)})
    _delete(work.folder / "dist", set())
    if not (source := source_folder(inputs, work.folder)).exists():
        source.symlink_to(inputs.request.project.root)
    if ignored := sorted(filter(_scrubbed, os.environ)):
        print(f"Ignoring {', '.join(ignored)}; flags belong in [tool.daliforge].", file=log)
    env = build_environment(inputs, sources)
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
