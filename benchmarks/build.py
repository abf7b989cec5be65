"""Time `daliforge build` against a plain `pip wheel` loop, for 3 CUDA majors and 3 Pythons.

Both sides start with the toolchains and DALI trees at hand and nothing compiled, and get the same
compilers, flags and architectures. The loop has no compiler cache. It is spared pip's build
isolation, the audit and the shim, all of which favours it.

Usage: python benchmarks/build.py [PROJECT]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import tomlkit

from daliforge.builder.inputs import Inputs, gather
from daliforge.builder.request import Request
from daliforge.builder.scikit_build import build_environment, scikit_build_project
from daliforge.project.choose import choose
from daliforge.project.config import find_project
from daliforge.support.paths import cache_root
from daliforge.support.process import run

TARGETS = ("cuda11-dali1.34.0", "cuda12-dali2.4.0", "cuda13-dali2.4.0")
PYTHONS = ("3.10", "3.11", "3.12")


@contextmanager
def timed(name: str, times: dict[str, float]) -> Iterator[None]:
    def processor_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, processor = time.perf_counter(), processor_seconds()
    yield
    times[name] = time.perf_counter() - wall
    print(
        f"{name}: {times[name]:.1f} s ({processor_seconds() - processor:.1f} s of CPU)", flush=True
    )


def pip_wheel(inputs: Inputs, folder: Path) -> None:
    inputs = replace(inputs, tools=replace(inputs.tools, launcher=None))
    folder.mkdir()
    (folder / "pyproject.toml").write_text(tomlkit.dumps(scikit_build_project(inputs, folder)))
    pip = [sys.executable, "-m", "pip", "--python", inputs.python.executable, "wheel"]
    options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", folder / "dist"]
    run([*pip, *options, folder], env=build_environment(inputs))


def main(root: Path, scratch: Path) -> None:
    request = Request(find_project(root), scratch / "wheelhouse")
    with Path(os.devnull).open("w") as log:
        variants = choose(request.project, TARGETS, PYTHONS)
        everything = [gather(request, variant, lambda _: None, log) for variant in variants]
    (scratch / "cache").mkdir()
    for name in ("conda", "dali", "toolchains", "trees"):
        (scratch / "cache" / name).symlink_to(cache_root() / name)
    env = {name: value for name, value in os.environ.items() if not name.startswith("CCACHE_")}
    env["DALIFORGE_CACHE"] = str(scratch / "cache")
    build = [sys.executable, "-m", "daliforge", "build", "--out", str(request.out)]
    build += [f"--only={target}" for target in TARGETS] + [f"--python={one}" for one in PYTHONS]

    print(f"{len(variants)} wheels of {request.project.metadata.name}, {os.cpu_count()} cores")
    times: dict[str, float] = {}
    with timed("daliforge build", times):
        subprocess.run(build, cwd=root, env=env, check=True, capture_output=True)
    again: dict[str, float] = {}
    for number in range(1, 4):
        with timed(f"unchanged, run {number}", again):
            subprocess.run(build, cwd=root, env=env, check=True, capture_output=True)
    with timed("pip wheel loop", times):
        for inputs in everything:
            pip_wheel(inputs, scratch / inputs.variant.id)
    print(f"daliforge / loop: {times['daliforge build'] / times['pip wheel loop']:.2f}")
    each = statistics.median(again.values()) / len(variants)
    print(f"rebuild with nothing changed: {each:.2f} s a variant (median)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent, Path(temporary))
