"""Each shipped patch is needed: the real headers compile with the series, and not without it."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, run
from vendor_support import cutlass_headers, headers_of

from daliforge.patching.operations import apply_series, check_series, revert_series
from daliforge.patching.series import load_series
from daliforge.project.choose import Overrides, choose
from daliforge.project.config import load_project
from daliforge.source.fetch import DaliWheel
from daliforge.source.tree import pristine_tree
from daliforge.toolchain.cuda import pinned_toolkit
from daliforge.toolchain.resolve import resolve

PROBES = Path(__file__).parent / "probes"
SERIES = {name: load_series([ROOT / "patches" / name]) for name in ("clang", "gcc", "ppu", "rocm")}
# The first error without each patch.
ERRORS = {
    "clang/resampling-include": "undeclared identifier 'cuda_min'",
    "clang/slice-include": "undeclared identifier 'SampleNeedPad'",
    "rocm/hip-includes": "'cuda_runtime.h' file not found",
    "rocm/host-device": "no matching",
    "rocm/small-vector": "reference to __host__ function 'deallocate'",
    "rocm/vec": "no matching function for call to '__ldg'",
    "rocm/device-math": "reference to __host__ function",
}


@pytest.fixture(scope="module")
def headers(dali_wheel):
    def find(platform, version):
        wheel = dali_wheel(platform, version)
        return pristine_tree(DaliWheel(wheel, wheel.parent.name)) / "include"

    return find


@pytest.fixture(scope="module")
def compile_with(headers, tmp_path_factory):
    """Check the device side of a probe against DALI 2.4's headers with just these patches."""
    tree = shutil.copytree(headers("cuda13", "2.4.0"), tmp_path_factory.mktemp("dali") / "include")
    project = load_project(ROOT)

    def check(folder, patches, rocm="rocm7"):
        if folder == "rocm":
            toolchain = resolve(*choose(project, [rocm]))
            language = ["-xhip", "--offload-arch=gfx90a"]
        else:
            toolchain = resolve(
                *choose(project, ["cuda12-dali2.4.0"], (), Overrides(None, "clang"))
            )
            (root,) = toolchain.root.glob("targets/*")
            language = ["-xcuda", "--offload-arch=sm_80", f"--cuda-path={root}"]
        options = [*language, "--offload-device-only", "-fsyntax-only", "-std=c++20", f"-I{tree}"]
        compiler = [toolchain.device_compiler, *toolchain.device_flags, "-Wfatal-errors"]
        apply_series(tree, patches, "2.4.0")
        done = run(*compiler, *options, PROBES / f"{folder}.cu", status=None)
        revert_series(tree, patches, "2.4.0")
        return done

    return check


def test_no_shipped_patch_is_without_its_test():
    shipped = {patch.name for patch in load_series(sorted((ROOT / "patches").iterdir()))}
    # test_ppu_series.py pins both of T-Head's lines, and test_build_dali.py follows the flag.
    assert shipped == {*ERRORS, "gcc/constexpr-layout", "ppu/cutlass-guard", "ppu/host-flags"}


@pytest.mark.parametrize("compiler", ["clang", "rocm6", "rocm7"])
def test_the_headers_compile_with_the_whole_series(compile_with, compiler):
    folder = compiler.rstrip("67")
    done = compile_with(folder, SERIES[folder], rocm=compiler)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ERRORS)
def test_the_headers_do_not_compile_without_any_one_patch(compile_with, name):
    folder = name.partition("/")[0]
    done = compile_with(folder, [patch for patch in SERIES[folder] if patch.name != name])
    assert done.returncode != 0
    assert ERRORS[name] in done.stderr


def test_the_clang_series_fits_every_release_at_hand(headers):
    trees = {
        "1.22.0": headers_of("nvidia-dali-cuda120==1.22.0", "nvidia/dali"),
        "1.34.0": headers("cuda11", "1.34.0"),
        "1.53.0": headers("cuda12", "1.53.0"),
    }
    for version, tree in trees.items():
        assert {one.status for one in check_series(tree, SERIES["clang"], version)} == {"applies"}


def test_the_guard_turns_cutlass_wmma_off_for_the_ppu(ppu_sdk, tmp_path):
    include = tmp_path / "third_party" / "cutlass" / "include"
    shutil.copytree(cutlass_headers("3.5.1.0"), include)
    probe = Path(__file__).parent / "mini" / "DALI" / "dali" / "kernel.cu"
    nvcc = [ppu_sdk / "CUDA_SDK" / "bin" / "nvcc", "-arch=sm_80", f"-I{include}", "-E", probe]
    assert "The PPU has no WMMA" in run(*nvcc, status=1).stderr
    apply_series(tmp_path, SERIES["ppu"][:1], "1.44.0")
    run(*nvcc)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++-12"), reason="only g++ 12 shows the fault")
def test_dali_1_22_needs_its_constexpr_under_gcc_12(tmp_path):
    pristine = headers_of("nvidia-dali-cuda120==1.22.0", "nvidia/dali")
    include = shutil.copytree(pristine, tmp_path / "include")
    (cuda,) = pinned_toolkit(12).root.glob("targets/*/include")
    check = ["g++-12", "-std=c++17", "-fsyntax-only", "-xc++", f"-I{include}", f"-I{cuda}"]
    check.append(include / "dali" / "core" / "tensor_layout.h")
    assert "TensorLayout::set_size" in run(*check, status=1).stderr
    apply_series(include, SERIES["gcc"], "1.22.0")
    run(*check)
