"""The pinned ROCm, an installed one, and the flag without which gfx950 gives wrong pixels."""

import re
import shutil
import zipfile

import pytest
from builds import borrowing_cache
from stand_in_hosts import write
from support import ROOT, daliforge, run
from tiny import Tiny

from daliforge.errors import DaliforgeError
from daliforge.project.choose import Overrides, choose
from daliforge.project.config import load_project
from daliforge.toolchain import conda, rocm
from daliforge.toolchain.base import pins
from daliforge.toolchain.hip import ARCH_FLAGS
from daliforge.toolchain.resolve import resolve
from daliforge.wheel.elf import read_elf

pytestmark = pytest.mark.slow
PACK = """\
__attribute__((global)) void Pack(unsigned short *out, const int *in) {
  auto byte = [](int value) { return value >>= 3, value < 0 ? 0 : value > 255 ? 255 : value; };
  *out = byte(in[0]) | byte(in[1]) << 8;
}
"""
OPTIONAL_HEADERS = """\
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>
#include <hip/hip_ext.h>
#include <hip/hip_fp16.h>
static_assert(HIP_VERSION_MAJOR == MAJOR);
__global__ void Widen(float *out, __half a, __hip_bfloat16 b) {
  *out = __half2float(a) + __bfloat162float(b) + warpSize;
}
"""


def toolchain_of(platform, **overrides):
    return resolve(*choose(load_project(ROOT), [platform], (), Overrides(**overrides)))


def assembly(compiler, flags, arch, source):
    options = ["-xhip", f"--offload-arch={arch}", "--offload-device-only", "-O2", "-S", "-o-"]
    return run(compiler, *flags, *options, source).stdout


@pytest.mark.parametrize("installed", [False, True])
def test_gfx950_code_avoids_the_doubtful_instruction(installed, tmp_path):
    toolkit = None
    if installed:
        pinned = rocm.pinned_rocm(7)
        toolkit = shutil.copytree(pinned.root, tmp_path / "rocm", symlinks=True)
        (toolkit / "llvm/bin").mkdir(parents=True)
        (toolkit / "llvm/bin/clang++").symlink_to(pinned.clang)
    toolchain, source = toolchain_of("rocm7", toolkit=toolkit), write(tmp_path / "a.cu", PACK)
    flags = [*toolchain.device_flags, "-nogpuinc"]
    assert "ashr_pk" not in assembly(toolchain.device_compiler, flags, "gfx950", source)
    without = [flag for flag in flags if flag not in ARCH_FLAGS["gfx950"]]
    assert "v_ashr_pk_u8_i32" in assembly(toolchain.device_compiler, without, "gfx950", source)


def test_a_project_that_drops_the_flag_is_refused(tmp_path):
    rocm.pinned_rocm(7)
    tiny = Tiny.create(tmp_path, borrowing_cache(tmp_path / "cache")).with_kernel()
    tiny.configure(platforms={"rocm7": {"dali": ["2.4.0"], "arch": ["gfx950"]}}, pins=[])
    tiny.write("src/kernel.cu", "")
    tiny.write("src/module.cc", "")
    drop = 'string(REGEX REPLACE "-Xclang [^ ]+" "" CMAKE_HIP_FLAGS "${CMAKE_HIP_FLAGS}")\n'
    tiny.edit("CMakeLists.txt", "daliforge_add_module", f"{drop}daliforge_add_module")
    (failed,) = tiny.build(env={"DALIFORGE_COMPILER_CACHE": "none"}, status=1)
    assert "kernel.cu was compiled for gfx950 without" in failed["error"]


@pytest.mark.parametrize(("major", "code_object"), [(6, 5), (7, 6)])
def test_each_major_has_its_headers_code_objects_and_runtime(major, code_object, tmp_path):
    toolchain = toolchain_of(f"rocm{major}")
    source = write(tmp_path / "a.cu", OPTIONAL_HEADERS.replace("= MAJOR", f"= {major}"))
    code = assembly(toolchain.device_compiler, toolchain.device_flags, "gfx1201", source)
    assert f".amdhsa_code_object_version {code_object}" in code
    assert re.search(r"v_add\w*_f32\w* .*0x42000000", code)  # A wave has 32.0 lanes.

    stub = read_elf(toolchain.root / "lib/libamdhip64.so")
    assert stub.soname == f"libamdhip64.so.{major}"
    assert {"hip_4.2", "hip_6.0"} <= stub.versions_defined
    assert ("hipMemcpyBatchAsync" in stub.exports) == (major == 7)


def test_headers_with_another_hash_are_refused(tmp_path):
    rocm.pinned_rocm(6)
    cache = borrowing_cache(tmp_path / "cache", "toolchains/[bcp]*")
    (links := tmp_path / "links").mkdir()
    with zipfile.ZipFile(links / "triton-3.4.0-py3-none-any.whl", "w") as archive:
        archive.writestr("triton-3.4.0.dist-info/METADATA", "Name: triton\nVersion: 3.4.0\n")
    env = {"DALIFORGE_CACHE": cache, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": links}
    said = daliforge("toolchain", "install", "rocm6", cwd=ROOT, env=env, status=1).stderr
    assert f"Expected sha256 {pins()['hip']['sha256']['triton==3.4.0']}" in said
    assert "--toolkit" in said
    assert not [path for path in cache.glob("toolchains/[hr]*") if path.is_dir()]


def test_a_conda_package_with_another_hash_is_refused(tmp_path):
    name, spec = "rocm-device-libs", ["rocm-device-libs==6.4.3"]
    with pytest.raises(DaliforgeError, match=name):
        conda.install("it", spec, tmp_path, alone=[name], hashes={name: "0" * 64})
    hashes = {name: pins()["conda-sha256"]["clang-22-hip"][name]}
    conda.install("it", spec, tmp_path, alone=[name], hashes=hashes)
    assert {one["name"]: one["sha256"] for one in conda.installed(tmp_path)} == hashes
