"""Compile one variant with scikit-build-core, in a work folder that its Pythons share."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import tomli_w

from daliforge.builder.cmake import all_defines, cmake_module, compiler_defines
from daliforge.builder.external_deps import Outside, changed, outside_files
from daliforge.builder.inputs import Inputs
from daliforge.builder.sources import COMPILED_SUFFIXES, Sources, mirror
from daliforge.support.files import key_of
from daliforge.support.paths import cache_root
from daliforge.support.process import run

BUILD_WHEEL = "import scikit_build_core.build as backend; backend.build_wheel('dist')"

# A wheel's bytes follow from the project and the pins, so the shell's own flags stay out.
SCRUBBED = frozenset(
    """CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CUDACXX CUDAHOSTCXX CUDAFLAGS CUDAARCHS HIPCXX
    HIPFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH GCC_EXEC_PREFIX
    COMPILER_PATH CONDA_BUILD_SYSROOT PYTHONHOME""".split()  # noqa: SIM905
)
SCRUBBED_PREFIXES = ("CMAKE_", "SKBUILD_", "NVCC_")
KEPT = ("CMAKE_BUILD_PARALLEL_LEVEL",)


@dataclass(frozen=True)
class Workspace:
    folder: Path
    lock: int
    """The backend inherits this lock, so it outlasts a killed daliforge until the compilers end."""


def work_folder(inputs: Inputs) -> Path:
    variant = inputs.variant
    key = key_of(inputs.request.project.root, variant.overrides)[:10]
    return cache_root() / "work" / f"{variant.target}-{key}"


@contextmanager
def workspace(folder: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[Workspace]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield Workspace(folder, lock.fileno())


def scikit_build_project(inputs: Inputs, work: Path) -> dict[str, Any]:
    """The generated pyproject.toml: scikit-build-core cannot vary a project's name by itself."""
    return {
        "build-system": {
            "requires": ["scikit-build-core"],
            "build-backend": "scikit_build_core.build",
        },
        "project": inputs.request.project_table(inputs.variant),
        "tool": {
            "scikit-build": {
                "build-dir": "build",
                "install": {"strip": True},
                "wheel": {"packages": []},
                "cmake": {
                    "source-dir": "src",
                    "args": ["-GNinja"],
                    "define": all_defines(inputs, work),
                },
            }
        },
    }


def build_environment(inputs: Inputs, sources: Sources) -> dict[str, str]:
    tools = inputs.tools
    env = {name: value for name, value in os.environ.items() if not _scrubbed(name)}
    env.setdefault("CCACHE_DIR", str(cache_root() / "ccache"))
    return {
        **env,
        "PYTHONPATH": str(tools.backend),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "CMAKE_EXECUTABLE": str(tools.cmake),
        "SOURCE_DATE_EPOCH": "315532800",
        # Relative paths and the compiler's pins, not its time, let machines share a store.
        "CCACHE_BASEDIR": str(cache_root()),
        "CCACHE_COMPILERCHECK": "string:" + _beyond_dependency_files(inputs, sources),
        # ccache must go by the files that were read: `nvcc -E` leaves out the host's code.
        "CCACHE_DEPEND": "1",
        "CCACHE_DIRECT": "1",
        **inputs.toolchain.env,
    }


def compile_wheel(
    inputs: Inputs, sources: Sources, work: Workspace, log: TextIO
) -> tuple[Path, Outside]:
    """The backend's raw wheel, and the files from outside the project that went into it."""
    folder = work.folder
    configuration = _configuration(inputs, sources)
    outside_changed = _prepare(configuration, sources, folder)
    document = tomli_w.dumps(scikit_build_project(inputs, folder))
    (folder / "pyproject.toml").write_text(document, encoding="utf-8")
    started_ns = (folder / "pyproject.toml").stat().st_ctime_ns
    if ignored := sorted(filter(_scrubbed, os.environ)):
        print(f"Ignoring {', '.join(ignored)}; flags belong in [tool.daliforge].", file=log)
    # -S keeps the interpreter's own packages, and their CMake hooks, out of the build.
    command = [str(inputs.python.executable), "-S", "-c", BUILD_WHEEL]
    env = build_environment(inputs, sources)
    if outside_changed:  # ccache cannot see that a link to a folder of headers leads elsewhere.
        env["CCACHE_RECACHE"] = "1"
    run(command, log=log, cwd=folder, env=env, pass_fds=[work.lock])
    outside = outside_files(inputs, folder / "build", started_ns)
    (folder / "sound").write_text(configuration + "\n" + outside.dumps())
    return next((folder / "dist").glob("*.whl")), outside


def _prepare(configuration: str, sources: Sources, folder: Path) -> bool:
    """Keep the build folder only if its last build ended well, and Ninja can see what changed.

    Returns whether a file outside the project has changed since the last good build.
    """
    sound = folder / "sound"
    earlier, _, outside = (sound.read_text() if sound.exists() else "").partition("\n")
    outside_changed = changed(outside)
    reusable = earlier == configuration and not outside_changed
    sound.write_text(f"\n{outside}")
    for name in ("dist",) if reusable else ("dist", "build"):
        shutil.rmtree(folder / name, ignore_errors=True)
    mirror(sources, folder / "src")
    return bool(outside) and outside_changed


def _configuration(inputs: Inputs, sources: Sources) -> str:
    """What Ninja cannot see, such as CMake's cached values, or a generator that no rule names."""
    project = inputs.request.project
    package = os.path.relpath(project.package_dir, project.root) + "/"
    scripts = {
        name: sha256
        for name, sha256 in sources.hashes.items()
        if not name.endswith((*COMPILED_SUFFIXES, ".md", ".rst", "pyproject.toml"))
        and not (name.startswith(package) and name.endswith(".py"))
    }
    module = [path.read_text() for path in sorted(cmake_module().glob("*.cmake"))]
    unseen = _beyond_dependency_files(inputs, sources)
    return key_of(compiler_defines(inputs), unseen, scripts, module)


def _beyond_dependency_files(inputs: Inputs, sources: Sources) -> str:
    """The compilers themselves, and the files' names, since a new header may hide an old one.

    clang, which is also behind HIP and vendors' nvcc, lists only the files that its host pass read.
    Under it, any header's contents count.
    """
    toolchain = inputs.toolchain
    seen = [key_of(toolchain.manifest(), toolchain.installed_programs()), sources.includable]
    if "DALIFORGE_NVIDIA_NVCC" in toolchain.defines:
        return key_of(*seen)
    return key_of(*seen, sources.included())


def _scrubbed(name: str) -> bool:
    return name in SCRUBBED or (name.startswith(SCRUBBED_PREFIXES) and name not in KEPT)
