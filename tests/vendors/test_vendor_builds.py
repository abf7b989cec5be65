"""The real operators, built for ROCm, with clang and for a PPU stand-in, run on the CPU."""

import json
import shutil
import uuid
import zipfile

import pytest
from support import ROOT, daliforge, run
from vendor_support import headers_of

from daliforge.patching.operations import apply_series
from daliforge.patching.series import load_series
from daliforge.project.config import load_project
from daliforge.project.variants import declared_variants
from daliforge.source.fetch import DaliWheel
from daliforge.source.tree import pristine_tree
from daliforge.support.paths import cache_root
from daliforge.toolchain.cuda import pinned_toolkit
from daliforge.toolchain.hip import pinned_rocm
from daliforge.wheel.audit import audit
from daliforge.wheel.elf import read_elf

PPU = "ppu-cuda12-dali1.53.0"


def build(project, out, *options, env=None):
    """The native wheel and the shim."""
    done = daliforge("build", *options, "--out", out, "--json", cwd=project, env=env)
    native, shim = (out / one["wheel"] for one in json.loads(done.stdout))
    return native, shim


def member(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(ending)]
        return archive.read(name)


def run_operator_tests(env, variables=None):
    done = env.run("-m", "daliforge_ops", "test", env=variables)
    assert " passed" in done.stdout


def vendor_index(folder, wheel, mark=b""):
    """An index with NVIDIA's wheel; with a `mark`, it is another file of the same name."""
    project = folder / "nvidia-dali-cuda120"
    project.mkdir(parents=True, exist_ok=True)
    (project / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    shutil.copyfile(wheel, project / wheel.name)
    if mark:
        with zipfile.ZipFile(project / wheel.name, "a") as archive:
            archive.comment = mark
    return folder.as_uri()


@pytest.fixture
def operators(tmp_path):
    """A copy of this project, for builds that write a lock file."""
    folder = tmp_path / "project"
    for name in ("cpp", "python/daliforge_ops"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("CMakeLists.txt", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_the_rocm_wheel_has_amd_code_and_runs_on_the_cpu(make_env, tmp_path):
    native, shim = build(ROOT, tmp_path, "--only", "rocm6", "--arch", "gfx90a")
    (tmp_path / "native.so").write_bytes(member(native, ".so"))
    assert native.name.startswith("daliforge_ops_rocm6-")
    assert "libamdhip64.so.6" in read_elf(tmp_path / "native.so").needed
    assert audit(native).cubins == ("gfx90a",)

    # conda-forge's runtime needs its own libstdc++, and NumPy would load the machine's first.
    root = pinned_rocm(6).root
    rocm = {"ROCM_PATH": root, "LD_PRELOAD": root / "lib" / "libstdc++.so.6"}
    env = make_env(f"{shim}[test]", native)
    run_operator_tests(env, rocm)
    said = env.run(
        "-c", "from daliforge_ops import fn; fn.augment(None)", env=rocm, status=1
    ).stderr
    assert "ROCm" in said.rpartition("Error: ")[2]
    assert "pipeline" in said.rpartition("Error: ")[2]


def test_the_clang_wheel_runs_on_the_cpu(make_env, tmp_path):
    options = ("--only", "cuda13-dali2.4.0", "--compiler", "clang", "--arch", "90")
    native, shim = build(ROOT, tmp_path, *options)
    manifest, report = json.loads(member(native, "manifest.json")), audit(native)
    assert b"clang version 22" in member(native, "_plugin.so")
    assert [patch["status"] for patch in manifest["patches"]] == ["applied", "applied"]
    assert (report.cubins, report.ptx) == ((90,), (90,))
    run_operator_tests(make_env(f"{shim}[test]", native))


def test_the_ppu_wheel_is_built_against_the_vendors_dali_and_locks_it(
    operators, ppu_sdk, dali_wheel, make_env, tmp_path
):
    with (operators / "cpp/operators/mix/gpu.cu").open("a") as source:  # Misses a warm ccache.
        source.write(f'static_assert(true, "{uuid.uuid4()}");\n')
    nvidias = dali_wheel("cuda12", "1.53.0")
    env = {"PPU_SDK": ppu_sdk, "DALIFORGE_PPU_INDEX": vendor_index(tmp_path / "index", nvidias)}
    refused = daliforge("build", "--only", PPU, cwd=operators, env=env, status=1)
    assert "another vendor's build" in refused.stderr

    vendor_index(tmp_path / "index", nvidias, b"Stands in for T-Head's build.")
    native, shim = build(operators, tmp_path, "--only", PPU, env=env)
    sha256 = json.loads(member(native, "manifest.json"))["dali"]["sha256"]
    lock = operators / "daliforge.lock"
    assert sha256 in lock.read_text()
    assert b"Requires-Dist: nvidia" not in member(native, "METADATA")
    assert audit(native).cubins == (80,)
    calls = [line for line in (ppu_sdk / "calls").read_text().splitlines() if "mix/gpu.cu" in line]
    assert "-Xcompiler=-fno-delayed-template-parsing" in calls[-1]
    run_operator_tests(make_env(f"{shim}[test]", native, "nvidia-dali-cuda120==1.53.0"))

    lock.write_text(lock.read_text().replace(sha256, "0" * 64))
    refused = daliforge("build", "--only", PPU, cwd=operators, env=env, status=1)
    assert f"has sha256 {sha256}, but {lock} expects" in refused.stderr
    stand_in = DaliWheel(cache_root() / "dali" / sha256 / nvidias.name, sha256)
    for folder in (pristine_tree(stand_in), stand_in.path.parent):  # Together a gigabyte.
        shutil.rmtree(folder)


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


def test_an_installed_rocm_of_another_major_is_refused(tmp_path):
    for name in ("llvm/bin/clang++", "include/hip/hip_version.h"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 1\n")
    options = ("--only", "rocm6", "--toolkit", tmp_path, "--out", tmp_path / "out")
    said = daliforge("build", *options, cwd=ROOT, status=2).stderr
    assert "is ROCm 7.1, and rocm6 needs ROCm 6" in said
