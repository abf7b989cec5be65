from pathlib import Path

import pytest
from emulator.node import host_compiler, nodes
from support import ROOT, run

from daliforge.project.choose import choose
from daliforge.project.config import load_project
from daliforge.toolchain.resolve import resolve


@pytest.fixture(scope="session")
def hip_compiler():
    """The command that compiles the rocm7 wheel, with all its flags but the architectures."""
    toolchain = resolve(*choose(load_project(ROOT), only=["rocm7"]))
    options = ("-xhip", "-std=c++17", "-O3", "-ffp-contract=off")
    return [toolchain.device_compiler, *toolchain.device_flags, *options]


@pytest.fixture(scope="session")
def build_program(hip_compiler, tmp_path_factory):
    def build(name, *architectures):
        program = tmp_path_factory.mktemp(name) / name
        source = Path(__file__).parent / "programs" / f"{name}.cu"
        targets = f"--offload-arch={','.join(architectures)}"
        run(*hip_compiler, targets, "-fwrapv", "-fPIC", "-c", source, "-o", f"{program}.o")
        run(host_compiler(), f"{program}.o", nodes() / "rocm7/libamdhip64.so.7", "-o", program)
        return program

    return build
