"""Time an edit to the template's operator, up to its result, in two kinds of editable install.

The peer is a plain scikit-build-core editable install of the same CMake project, with
`editable.rebuild` and the same compilers, flags and architecture. It only imports its module, and
has no shim to check the installation, which favours it.

Usage: python benchmarks/editable.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

from daliforge import backend
from daliforge.builder.inputs import gather
from daliforge.builder.local.choice import choose_build
from daliforge.builder.scikit_build import scikit_build_project
from daliforge.scaffold.new import create_project
from daliforge.support.process import run

ROUNDS = 3
OURS = "import numpy, my_ops; assert my_ops.brighten(numpy.zeros((1, 1, 3), 'uint8'), 5).max() == 5"
PEER = "import numpy; from {module} import _native"
UV = (sys.executable, "-m", "uv")


def environment(folder: Path, *requirements: str | Path) -> Path:
    python = folder / "bin" / "python"
    run([*UV, "venv", "--python", sys.executable, folder])
    run([*UV, "pip", "install", "--python", python, "--no-deps", "numpy", *requirements])
    return python


def install_peer(scratch: Path) -> tuple[list[str | Path], dict[str, str]]:
    """The command that imports its module, and the variables with which it finds CMake."""
    chosen, folder = choose_build(scratch, None, editable=True), scratch / "peer"
    inputs = gather(chosen.request, chosen.variant, lambda _: None, sys.stderr)
    document = scikit_build_project(inputs, folder)
    document["tool"]["scikit-build"]["editable"] = {"rebuild": True, "verbose": False}
    folder.mkdir()
    (folder / "pyproject.toml").write_text(tomlkit.dumps(document))
    env = os.environ | {"PATH": f"{inputs.tools.cmake.parent}:{os.environ['PATH']}"}
    hook = "import scikit_build_core.build as backend; backend.build_editable('dist')"
    run(
        [sys.executable, "-c", hook],
        cwd=folder,
        env=env | {"PYTHONPATH": str(inputs.tools.backend)},
    )
    python = environment(folder / "env", *folder.glob("dist/*.whl"))
    return [python, "-c", PEER.format(module=chosen.variant.module(chosen.request.project))], env


def main(scratch: Path) -> None:
    create_project(scratch / "my-ops")
    os.chdir(scratch / "my-ops")
    wheel = scratch / backend.build_editable(str(scratch))
    ours: list[str | Path] = [environment(scratch / "env", wheel), "-c", OURS]
    peer, env = install_peer(scratch)
    (source,) = Path("cpp").glob("brighten*.cu")
    times: dict[str, list[float]] = {"daliforge": [], "scikit-build-core": []}
    for number in range(ROUNDS + 1):
        if number:  # The first round only writes byte code.
            with source.open("a") as file:
                file.write(f"int edit_{number} = {number};\n")
        for name, command in zip(times, (ours, peer), strict=True):
            started = time.perf_counter()
            subprocess.run(command, cwd=scratch, env=env, check=True, capture_output=True)
            times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.2f} s after an edit, {times[name][0]:.2f} s without one")
    print(
        f"daliforge / scikit-build-core: {medians['daliforge'] / medians['scikit-build-core']:.2f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
