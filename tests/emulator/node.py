"""A stand-in AMD node, whose HIP runtime is the emulator in hip/. docs/testing.md describes it."""

import functools
import json
import os
import shlex
from pathlib import Path

from stand_in_hosts import rocminfo, tool
from support import run

from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.toolchain import conda
from daliforge.toolchain.rocm import pinned_rocm

SOURCES = Path(__file__).parent / "hip"
GPUS = {"gfx90a": "MI250X", "gfx942": "MI300X", "gfx950": "MI355X"}
MAJORS = (6, 7)
# Integers wrap around and floats are never fused, as on the GPU.
FLAGS = "-std=c++20 -O2 -march=native -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math"
FLAGS += " -fno-exceptions -fPIC -Wall -Werror -D__HIP_PLATFORM_AMD__"


def host_compiler():
    return next(conda.environment("gcc-13").prefix.glob("bin/*-g++"))


@functools.cache
def nodes():
    """A folder with the library of each ROCm major, and the `rocminfo` of each GPU."""
    llvm = conda.environment("llvm-tools", specs=["llvm-tools-22==22.1.6"]).prefix
    flags = [*FLAGS.split(), f"-isystem{pinned_rocm(MAJORS[-1]).root}/include"]
    for name in ("objdump", "readelf"):
        command = shlex.quote(f"{llvm}/bin/llvm-{name}-22")
        flags.append(f"-DLLVM_{name.upper()}={json.dumps(command)}")
    sources = sorted(SOURCES.iterdir())

    def fill(folder):
        whole = "".join(f'#include "{one}"\n' for one in sources if one.suffix == ".cc")
        (folder / "all.cc").write_text(whole)
        run(host_compiler(), *flags, "-c", "all.cc", cwd=folder)
        for major in MAJORS:
            (library := folder / f"rocm{major}/libamdhip64.so.{major}").parent.mkdir()
            options = f"-shared -static-libstdc++ -static-libgcc -Wl,-soname,{library.name}"
            exports = f"-Wl,--version-script={SOURCES}/exports.map"
            run(host_compiler(), *options.split(), exports, "all.o", "-o", library, cwd=folder)
        for arch, name in GPUS.items():
            tool(folder / arch / "rocminfo", rocminfo((arch, f"AMD Instinct {name}")))

    processor = run(host_compiler(), "-march=native", "-Q", "--help=target").stdout
    key = key_of(flags, processor, [one.read_text() for one in (*sources, Path(__file__))])
    return ensure_folder(cache_root() / "test-data" / f"hip-emulator-{key}", fill)


def amd_node(arch="gfx942", major=7):
    """The environment variables that make this machine such a node."""
    folder = nodes()
    return {
        "LD_LIBRARY_PATH": str(folder / f"rocm{major}"),
        "PATH": f"{folder / arch}:{os.environ['PATH']}",
        "HIP_EMULATOR_ARCH": arch,
        "CUDA_VISIBLE_DEVICES": "0",  # HIP obeys it too.
    }
