"""A HIP vendor is a vendor.toml. Hygon's is tested against a stand-in for its SDK."""

import json
import re
import zipfile

import pytest
from builds import borrowing_cache
from stand_in_dtk import write_dtk
from stand_in_hosts import rocminfo, tool, write
from support import ROOT, Env, daliforge
from tiny import Tiny, manifest_of

from daliforge.builder.matrix import shim_matrix
from daliforge.builder.request import Request
from daliforge.errors import MissingSdkError, UsageError
from daliforge.project.choose import Overrides, choose
from daliforge.project.config import load_project
from daliforge.project.variants import declared_variants
from daliforge.runtime.host.known import marked_vendor
from daliforge.toolchain.resolve import resolve
from daliforge.wheel.elf import read_elf

DCU = rocminfo(("gfx936", "BW"), maker="HYGON")
MODULE = """\
#include <Python.h>
int Launch(int *out);
PyMODINIT_FUNC PyInit__native() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native"};
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", Launch(nullptr));
  return module;
}
"""
# The kernel can call the function only if DALI's header is patched for HIP.
KERNEL = """\
#include <hip/hip_runtime_api.h>
#include "dali/core/host_dev.h"
DALI_HOST_DEV int Seven() { return 7; }
__global__ void Fill(int *out) { *out = Seven(); }
int Launch(int *out) { if (out) Fill<<<1, 1>>>(out); return Seven(); }
"""
LOAD = """\
from tiny_ops._runtime import native
print(native().value)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "hip" in line.split("/")[-1]})
"""
CUDA_ON_A_DCU = """\
releases = { cuda12 = ["2.4.0"] }
detect = { tool = "hy-smi" }
toolchain = { root = "/opt/dtk/cuda", arch = [75] }
"""


def project_with(folder, platforms, **vendors):
    tiny = Tiny.create(folder, cache=folder / "cache").with_kernel()
    tiny.configure(platforms={name: {"dali": ["2.4.0"]} for name in platforms}, pins=[])
    for name, text in vendors.items():
        tiny.write(f"patches/{name}/vendor.toml", text)
    return tiny


@pytest.mark.slow
def test_a_wheel_for_hygon_is_built_audited_selected_and_loaded(tmp_path):
    sdk = write_dtk(tmp_path / "dtk")
    tiny = project_with(tmp_path, ["hygon-rocm6", "rocm6"])
    borrowing_cache(tiny.cache)
    tiny.write("src/module.cc", MODULE)
    tiny.write("src/kernel.cu", KERNEL)
    (built,) = tiny.build(
        "--only=hygon", env={"ROCM_PATH": sdk, "DALIFORGE_COMPILER_CACHE": "none"}
    )
    assert "override" not in built["wheel"]
    calls = (sdk / "calls").read_text().splitlines()
    assert any(re.search("--gpu-max-threads-per-block=1024.*kernel.cu", call) for call in calls)

    (report,) = json.loads(tiny.run("audit", "--json", built["wheel"]).stdout)
    assert report["cubins"] == ["gfx906", "gfx926", "gfx928", "gfx936"]
    assert manifest_of(built["wheel"])["runtime_library"] == "libgalaxyhip.so.5"
    with zipfile.ZipFile(built["wheel"]) as archive:
        (module,) = (archive.extract(one, tmp_path) for one in archive.namelist() if ".so" in one)
    assert [one for one in read_elf(tmp_path / module).needed if "hip" in one] == [
        "libgalaxyhip.so.5"
    ]

    env = Env.create(tmp_path / "env")
    env.install("--no-index", *tiny.out.glob("*.whl"))
    tool(sdk / "bin/hy-smi", "HCU     Temp     AvgPwr\n0       41.0C    90.0W\n")
    tool(sdk / "bin/rocminfo", DCU)
    node = {"DTKROOT": sdk}
    for options in ((), ("--host", write(tmp_path / "paste", DCU))):
        chosen = json.loads(
            env.run("-m", "tiny_ops", "select", "--json", *options, env=node).stdout
        )
        assert chosen["variant"] == built["id"]
    loaded = env.run("-Werror", "-c", LOAD, env=node).stdout
    assert loaded.split() == ["7", str(sdk / "lib/libgalaxyhip.so.5")]
    assert "libgalaxyhip.so.5" in env.run("-c", LOAD, status=1).stderr


@pytest.mark.parametrize(
    ("absent", "major", "message"),
    [
        ("llvm/bin/clang++", 6, "lacks HIP's compiler, llvm/bin/clang++"),
        ("include/hip/hip_version.h", 6, "lacks HIP's headers"),
        ("lib/libgalaxyhip.so.5", 7, "lacks HIP's runtime, lib/libgalaxyhip.so.5"),
        (None, 7, "has HIP 7.2, and hygon-rocm6 needs HIP 6"),
    ],
)
def test_an_sdk_that_cannot_build_the_platform_says_why(absent, major, message, tmp_path):
    text = f"#define HIP_VERSION_MAJOR {major}\n#define HIP_VERSION_MINOR 2\n"
    for name in {"llvm/bin/clang++", "include/hip/hip_version.h", "lib/libgalaxyhip.so.5"}:
        if name != absent:
            write(tmp_path / name, text)
    project = load_project(ROOT)
    with pytest.raises(UsageError, match=re.escape(message)):
        resolve(*choose(project, ["hygon"], (), Overrides(toolkit=tmp_path)))
    with pytest.MonkeyPatch.context() as patch:  # An SDK that nobody named is only skipped.
        patch.setenv("DTKROOT", str(tmp_path))
        with pytest.raises(MissingSdkError, match=re.escape(message)):
            resolve(*choose(project, ["hygon"]))


def test_an_installed_rocm_of_another_major_is_refused(tmp_path):
    for name in ("llvm/bin/clang++", "include/hip/hip_version.h", "lib/libamdhip64.so.7"):
        write(tmp_path / name, "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 1\n")
    options = ("--only", "rocm6", "--toolkit", tmp_path, "--out", tmp_path / "out")
    said = daliforge("build", *options, cwd=ROOT, status=2).stderr
    assert "has HIP 7.1, and rocm6 needs HIP 6" in said and "declare and build rocm7" in said


def test_amds_folder_in_a_shared_variable_does_not_hide_the_sdk(tmp_path, monkeypatch):
    write(tmp_path / "rocm/lib/libamdhip64.so.6")
    write(tmp_path / "dtk/lib/libgalaxyhip.so.5")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    tiny = project_with(tmp_path, ["hygon-rocm6"], hygon=f'detect.sdk-default = ["{tmp_path}/dtk"]')
    assert load_project(tiny.root).vendor("hygon").sdk() == tmp_path / "dtk"


def test_a_runtime_of_its_own_needs_an_sdk(tmp_path):
    text = 'releases.rocm7 = ["2.4.0"]\ndali = { source = "headers", headers-from = "cuda13" }\n'
    text += 'toolchain = { compiler = "hip", runtime = "libacme.so.1", arch = ["gfx942"] }'
    project = load_project(project_with(tmp_path, ["acme-rocm7"], acme=text).root)
    with pytest.raises(UsageError, match="no SDK to take it from"):
        resolve(*choose(project))


@pytest.mark.parametrize("name", ["hygon", "dcu"])
def test_a_projects_own_file_for_the_same_hardware_takes_the_included_ones_place(name, tmp_path):
    project = load_project(project_with(tmp_path, [f"{name}-cuda12"], **{name: CUDA_ON_A_DCU}).root)
    (variant,) = choose(project)
    assert (variant.compiler, variant.dali.source, variant.arch) == ("nvcc", "vendor", (75,))
    vendors = shim_matrix(Request(project, tmp_path)).vendors
    assert [one for one in vendors if vendors[one].detect.tool == "hy-smi"] == [name]
    assert marked_vendor(DCU, vendors) == name
    assert vendors[name].runtime_library is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"rocm6": 2, "rocm7": 5, "rocm8": 5}),
        ('toolchain.arch = ["gfx908"]', {"rocm6": 1, "rocm7": 1, "rocm8": 1}),
        ('toolchain.arch.rocm8 = ["gfx908"]', {"rocm6": 2, "rocm7": 5, "rocm8": 1}),
    ],
)
def test_each_major_has_its_own_architectures(text, expected, tmp_path):
    tiny = project_with(tmp_path, expected, rocm=f'releases.rocm8 = ["2.4.0"]\n{text}')
    variants = declared_variants(load_project(tiny.root))
    assert {one.platform: len(one.arch) for one in variants} == expected
