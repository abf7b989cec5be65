"""Wheels for ROCm, from clang and for a PPU stand-in. tests/runs.py runs their own tests."""

import json
import shutil
import zipfile

import pytest
from emulator.node import amd_node
from support import ROOT, daliforge, run
from tiny import Tiny, manifest_of
from tiny import dali_wheel as tiny_dali
from vendor_support import headers_of

from daliforge.patching.operations import apply_series
from daliforge.patching.series import load_series
from daliforge.project.config import load_project
from daliforge.project.variants import declared_variants
from daliforge.toolchain.cuda import pinned_toolkit
from daliforge.wheel.audit import audit
from daliforge.wheel.elf import read_elf


def native_in(wheels):
    (native,) = wheels.glob("*+dali.*.whl")
    return native


def member(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(ending)]
        return archive.read(name)


def vendor_index(wheel, folder):
    project = folder / "nvidia-dali-cuda120"
    project.mkdir(parents=True)
    (project / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    (project / wheel.name).symlink_to(wheel)
    return {"DALIFORGE_PPU_INDEX": folder.as_uri()}


def test_the_rocm_wheel_has_amd_code_and_says_that_it_has_no_pipeline(builds, tmp_path):
    native = native_in(builds.rocm_wheels())
    (tmp_path / "native.so").write_bytes(member(native, ".so"))
    assert native.name.startswith("daliforge_ops_rocm7-")
    assert "libamdhip64.so.7" in read_elf(tmp_path / "native.so").needed
    assert audit(native).cubins == ("gfx942", "gfx950")

    script = "from daliforge_ops import fn; fn.augment(None)"
    said = builds.amd_env(native.parent).run("-c", script, env=amd_node(), status=1).stderr
    assert "ROCm" in said.rpartition("Error: ")[2]
    assert "pipeline" in said.rpartition("Error: ")[2]


def test_clang_compiles_with_its_patches_by_a_flag_or_a_setting(builds):
    by_flag = native_in(builds.example_wheels())
    (by_setting,) = builds.wheelhouse().glob("*_cuda12-*+dali.2.4.0-*")
    for native in (by_flag, by_setting):
        assert b"clang version 22" in member(native, "_plugin.so")
        assert [one["status"] for one in manifest_of(native)["patches"]] == ["applied", "applied"]
    report = audit(by_flag)
    assert (report.cubins, report.ptx) == ((90,), (90,))


def test_the_ppu_wheel_has_its_architecture_and_does_not_fetch_nvidias_dali(builds):
    native = native_in(builds.ppu_wheels())
    assert b"Requires-Dist: nvidia" not in member(native, "METADATA")
    assert audit(native).cubins == (80,)


def test_a_ppu_wheel_is_built_against_the_vendors_dali_and_locks_it(ppu_sdk, dali_wheel, tmp_path):
    tiny = Tiny.create(tmp_path).with_kernel()
    tiny.configure(platforms={"ppu-cuda12": {"dali": ["1.53.0"]}}, pins=[])
    nvidias = vendor_index(dali_wheel("cuda12", "1.53.0"), tmp_path / "nvidia")
    (refused,) = tiny.build(env={"PPU_SDK": ppu_sdk, **nvidias}, status=1)
    assert "another vendor's build" in refused["error"]

    vendors = tiny_dali(tmp_path / "wheels", release=("cuda12", "1.53.0"))
    env = {"PPU_SDK": ppu_sdk, **vendor_index(vendors, tmp_path / "vendor")}
    sha256 = manifest_of(tiny.build(env=env)[0]["wheel"])["dali"]["sha256"]
    lock = tiny.root / "daliforge.lock"
    assert sha256 in lock.read_text()
    calls = (ppu_sdk / "calls").read_text().splitlines()
    call = next(line for line in calls if f"{tiny.root}/src/kernel.cu" in line)
    assert "-Xcompiler=-fno-delayed-template-parsing" in call

    lock.write_text(lock.read_text().replace(sha256, "0" * 64))
    assert f"has sha256 {sha256}, but {lock} expects" in tiny.build(env=env, status=1)[0]["error"]


@pytest.mark.slow
def test_the_plugin_compiles_against_dali_1_22(tmp_path):
    """With the compiler and the patches of a ppu build."""
    pristine = headers_of("nvidia-dali-cuda120==1.22.0", "nvidia/dali")
    includes = [shutil.copytree(pristine, tmp_path / "include")]
    project = load_project(ROOT)
    folders = project.patch_folders("ppu", *project.vendor("ppu").data.toolchain.patches)
    apply_series(includes[0], load_series(folders), "1.22.0")
    includes += pinned_toolkit(12).root.glob("targets/*/include")
    macros = ["_GLIBCXX_USE_CXX11_ABI=0", "DALIFORGE_CUDA=1", "DALIFORGE_DALI_VERSION=12200"]
    options = [*(f"-isystem{folder}" for folder in includes), *(f"-D{macro}" for macro in macros)]
    sources = [ROOT / "cpp/kit/plugin.cc", *ROOT.glob("cpp/operators/*/plugin.cc")]
    options += ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/cpp/include", f"-I{ROOT}/cpp/operators"]
    run("g++", "-std=c++17", "-fsyntax-only", *options, *sources)


def test_t_heads_whole_table_is_declared():
    variants = [one for one in declared_variants(load_project(ROOT)) if one.vendor.name == "ppu"]
    assert sorted({(one.dali.distribution, one.dali.version, one.arch) for one in variants}) == [
        ("nvidia-dali-cuda110", "1.22.0", (80,)),
        ("nvidia-dali-cuda120", "1.44.0", (80,)),
        ("nvidia-dali-cuda120", "1.50.0", (80,)),
        ("nvidia-dali-cuda120", "1.53.0", (80,)),
        ("nvidia-dali-cuda130", "1.53.0", (80,)),
    ]


def test_a_projects_own_vendor_is_skipped_without_its_sdk_and_fails_by_name(small_project, ppu_sdk):
    (small_project / "patches" / "acme").mkdir()
    (small_project / "patches" / "acme" / "vendor.toml").write_text(
        'detect = { sdk-env = ["ACME_SDK"] }\n'
        'toolchain = { root = "{sdk}/CUDA_SDK", arch = [80] }\n'
        'releases = { cuda13 = ["1.53.0"] }\n'
    )
    settings = small_project / "pyproject.toml"
    head = settings.read_text().partition("[tool.daliforge.platforms]")[0]
    platforms = "".join(f'{name}-cuda13 = {{ dali = ["1.53.0"] }}\n' for name in ("acme", "ppu"))
    settings.write_text(f"{head}[tool.daliforge.platforms]\n{platforms}")

    done = daliforge("build", "--json", cwd=small_project, env={"PPU_SDK": ppu_sdk}, status=1)
    acme, ppu, _ = json.loads(done.stdout)
    assert (acme["status"], ppu["status"]) == ("skipped", "skipped")
    assert "ACME_SDK" in acme["error"]
    assert "is CUDA 12.9.86, and ppu-cuda13 needs CUDA 13" in ppu["error"]
    done = daliforge("build", "--only", "acme-cuda13", "--json", cwd=small_project, status=1)
    assert json.loads(done.stdout)[0]["status"] == "failed"
