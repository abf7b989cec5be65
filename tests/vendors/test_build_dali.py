"""`daliforge build-dali` with real git, CMake, make and nvcc, on the small tree in mini/."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from types import SimpleNamespace

import pytest
from support import PYTHON_TAG, Env, daliforge, run
from vendor_support import differences, git, snapshot

from daliforge.wheel.audit import audit

PPU = ("build-dali", "--vendor", "ppu", "--dali", "1.44.0", "--cuda", "12")
PROJECT = {
    "pyproject.toml": '[project]\nname = "probe"\nversion = "1"\n[tool.daliforge]\n'
    'package = "probe"\nplatforms.ppu-cuda12 = { dali = ["1.44.0"] }\n',
    "probe/__init__.py": "",
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.26)\nproject(probe LANGUAGES CXX)\n"
    "find_package(Daliforge CONFIG REQUIRED)\ndaliforge_add_module(module.cc)\n",
    "module.cc": '#include "dali/core/answer.h"\nstatic_assert(dali::kHeaderAnswer == 7);\n',
}


def make_project(folder):
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def stages(done, state):
    lines = done.stderr.splitlines()
    return [line[1:].partition("]")[0] for line in lines if line.endswith(f"] {state}")]


def kill_while_compiling(arguments, project, env):
    stall = project.parent / "stalled"
    process = subprocess.Popen(
        [sys.executable, "-m", "daliforge", *map(str, arguments)],
        cwd=project,
        env={**os.environ, **env, "STALL": str(stall)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    while not stall.exists():
        assert process.poll() is None, process.stderr.read().decode()
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


@pytest.fixture(scope="module")
def whole_sdk(tmp_path_factory, ppu_sdk):
    """With CUDA's libraries, and its own builds of two libraries that DALI_deps builds too."""
    sdk = shutil.copytree(ppu_sdk, tmp_path_factory.mktemp("whole") / "PPU_SDK")
    static = ("cufft", "nppc", "nppicc", "nppig", "nvjpeg", "cusolver")
    files = [f"lib64/lib{name}_static.a" for name in static] + ["lib64/libculibos.a"]
    files += ["lib64/libanswer.so.1", "lib64/libinner.so.3"]
    for name in (*files, *(f"include/{name}.h" for name in ("cufft", "npp", "nvjpeg", "nvml"))):
        (sdk / "CUDA_SDK" / name).parent.mkdir(exist_ok=True)
        (sdk / "CUDA_SDK" / name).write_text("!<arch>\n")
    return sdk


@pytest.fixture(scope="module")
def built(tmp_path_factory, repositories, whole_sdk):
    """A build from git URLs that was killed with an object half written, and then resumed."""
    root = tmp_path_factory.mktemp("from-git")
    project, work, env = (
        make_project(root / "a project"),
        root / "work",
        {"PPU_SDK": str(whole_sdk)},
    )
    dali, deps = ((repositories / name).as_uri() for name in ("DALI", "DALI_deps"))
    arguments = (*PPU, "--source", dali, "--deps-source", deps, "--work", work, "-j1")
    kill_while_compiling(arguments, project, env)
    left = SimpleNamespace(
        wheels=list(project.rglob("*.whl")),
        objects={path.name: path.stat() for path in work.glob("build/**/dali/*.o")},
    )
    done = daliforge(*arguments, cwd=project, env=env)
    wheel = project / done.stdout.strip()
    return SimpleNamespace(
        project=project, work=work, env=env, arguments=arguments, left=left, done=done, wheel=wheel
    )


@pytest.fixture
def checkout(tmp_path, repositories):
    git(tmp_path, "clone", "-q", "--recursive", "-b", "v1.44.0", repositories / "DALI", "我的 DALI")
    return tmp_path / "我的 DALI"


def test_a_killed_build_resumes_where_it_was(built):
    assert built.left.wheels == []
    assert built.left.objects["kernel.cu.o"].st_size == 100
    assert stages(built.done, "running") == ["compile", "bundle"]
    (host,) = built.work.glob("build/**/host.cc.o")
    assert host.stat().st_mtime_ns == built.left.objects["host.cc.o"].st_mtime_ns


def test_a_finished_build_runs_no_stage_again(built):
    before = built.wheel.read_bytes()
    again = daliforge(*built.arguments, "--locked", cwd=built.project, env=built.env)
    done = ["fetch", "fetch-deps", "tools", "deps", "patch", "configure", "compile", "bundle"]
    assert stages(again, "already done") == done
    assert built.wheel.read_bytes() == before


def test_the_wheel_imports_in_a_clean_environment(built, repositories, tmp_path):
    assert built.wheel.name.startswith(
        f"nvidia_dali_cuda120-1.44.0+ppu-{PYTHON_TAG}-none-manylinux"
    )
    env = Env.create(tmp_path / "env")
    env.install(built.wheel)
    hidden = built.work.rename(tmp_path / "hidden")
    try:
        code = "import importlib.metadata as m, nvidia.dali as d; "
        said = env.run(
            "-c", code + "print(d.answer, d.__git_sha__, m.version('nvidia-dali-cuda120'))"
        )
    finally:
        hidden.rename(built.work)
    tagged = git(repositories / "DALI", "rev-parse", "v1.44.0^{commit}")
    assert said.stdout.split() == ["42", tagged, "1.44.0+ppu"]
    assert tagged in (built.project / "daliforge.lock").read_text()
    assert audit(built.wheel).cubins == (80,)
    assert run(env.root / "bin" / "tfrecord2idx").stdout == "indexed\n"


def test_the_wheel_has_stubs_and_our_libraries_but_no_test_programs(built):
    with zipfile.ZipFile(built.wheel) as wheel:
        names = {re.sub(r"-\w{8}\.so", ".so", name) for name in wheel.namelist()}
    wanted = {"__init__.pyi", ".libs/libanswer.so.1", ".libs/libinner.so.3"}
    assert {f"nvidia/dali/{name}" for name in wanted} <= names
    assert not [name for name in names if "/test/" in name]


def test_the_patched_flag_reaches_the_compiler(built, ppu_sdk):
    calls = (ppu_sdk / "calls").read_text().splitlines()
    calls = [line for line in calls if "kernel.cu" in line and str(built.work) in line]
    assert "-Wno-free-nonheap-object -fno-delayed-template-parsing --Wno" in calls[-1]


def test_the_wheel_feeds_build(built):
    done = daliforge("build", "--only", "ppu-cuda12", "--json", cwd=built.project, env=built.env)
    with zipfile.ZipFile(json.loads(done.stdout)[0]["wheel"]) as wheel:
        manifest = json.loads(wheel.read("probe_ppu_cuda12/manifest.json"))
    assert manifest["dali"]["file"] == built.wheel.name


def test_a_folder_is_built_as_it_is_and_left_alone(built, checkout, tmp_path):
    project = make_project(tmp_path / "project")
    shutil.copy(built.project / "daliforge.lock", project)
    arguments = (*PPU, "--source", checkout, "--deps-prefix", built.work / "prefix")
    arguments += ("--work", tmp_path / "work")
    host = checkout / "dali" / "host.cc"
    good = host.read_text()
    host.write_text(good + "int broken = nonsense;\n")
    failed = daliforge(*arguments, cwd=project, env=built.env, status=1)
    assert "The compile stage failed" in failed.stderr
    assert "host.cc:6:14: error" in failed.stderr

    host.write_text(good.replace("return answer", "return 1 + answer"))
    before = snapshot(checkout)
    done = daliforge(*arguments, cwd=project, env=built.env)
    assert differences(before, snapshot(checkout)) == []
    env = Env.create(tmp_path / "env")
    env.install(project / done.stdout.strip())
    assert env.run("-c", "import nvidia.dali as d; print(d.answer)").stdout == "43\n"
    assert "does not use this wheel" in done.stderr
    assert (project / "daliforge.lock").read_text() == (
        built.project / "daliforge.lock"
    ).read_text()


def test_a_second_run_sees_removed_files_new_libraries_and_the_shells_flags(
    built, checkout, tmp_path
):
    prefix = shutil.copytree(built.work / "prefix", tmp_path / "prefix", symlinks=True)
    arguments = (*PPU, "--source", checkout, "--deps-prefix", prefix, "--work", tmp_path / "work")

    def members():
        done = daliforge(*arguments, cwd=tmp_path, env=built.env)
        with zipfile.ZipFile(tmp_path / done.stdout.strip()) as wheel:
            return set(wheel.namelist())

    (checkout / "include/dali/gone.h").touch()
    first = members()
    (checkout / "include/dali/gone.h").unlink()
    second = members()
    assert first - second == {"nvidia/dali/include/dali/gone.h"}

    with (prefix / "lib/libinner.so.3").open("ab") as library:
        library.write(b"\0")
    (bundled,) = members() - second
    assert bundled.startswith("nvidia/dali/.libs/libinner-")

    env = built.env | {"CXXFLAGS": "-fno-such-flag"}
    assert "configure stage failed" in daliforge(*arguments, cwd=tmp_path, env=env, status=1).stderr


def test_nvjpeg2000_cvcuda_and_a_patch_with_a_twin(built, checkout, whole_sdk, tmp_path):
    """The SDK has nvJPEG2000, and `build` must know that the wheel's headers have the patch."""
    sdk = shutil.copytree(whole_sdk, tmp_path / "PPU_SDK")
    for name in ("lib64/libnvjpeg2k_static.a", "include/nvjpeg2k.h"):
        (sdk / "CUDA_SDK" / name).touch()
    project, header = make_project(tmp_path / "project"), "include/dali/twins.h"
    (checkout / header).write_text("0\n" * 9 + "1\n2\n3\n" * 2)
    (project / "patches/ppu").mkdir(parents=True)
    (project / "patches/ppu/series.toml").write_text('[[patch]]\nwhy = "A"\ndiff = "a.patch"\n')
    diff = f"--- a/{header}\n+++ b/{header}\n@@ -4,3 +4,3 @@\n 1\n-2\n+two\n 3\n"
    (project / "patches/ppu/a.patch").write_text(diff)
    arguments = (*PPU, "--source", checkout, "--deps-prefix", built.work / "prefix")
    arguments += ("--work", tmp_path / "work", "--cmake-option=-DBUILD_CVCUDA=ON")
    done = daliforge(*arguments, cwd=project, env={"PPU_SDK": sdk})
    assert (tmp_path / "work/build/nvimgcodec/lib64/libnvjpeg2k_ext_static.a").exists()
    with zipfile.ZipFile(project / done.stdout.strip()) as wheel:
        wheel.extractall(tmp_path / "wheel")
    assert list(tmp_path.glob("wheel/nvidia/dali/.libs/libcvcuda-*.so.0"))
    check = ("patch", "check", tmp_path / "wheel", "--vendor=ppu", "--dali=1.44.0")
    assert "ppu/a: already applied" in daliforge(*check, cwd=project).stdout


@pytest.mark.parametrize(
    ("options", "lacking"),
    [
        ([], "cufft nppc nppicc nppig culibos"),
        (["WITH_DYNAMIC_CUDA_TOOLKIT:BOOL=on"], ""),
        (["WITH_DYNAMIC_CUDA_TOOLKIT=1", "WITH_DYNAMIC_CUFFT=no"], "cufft culibos"),
        (
            ["WITH_DYNAMIC_CUDA_TOOLKIT=ON", "BUILD_CVCUDA=ON", "BUILD_NVJPEG2K=ON"],
            "cusolver nvjpeg2k",
        ),
    ],
)
def test_the_check_names_the_static_libraries_that_the_options_need(
    repositories, ppu_sdk, tmp_path, options, lacking
):
    flags = [f"--cmake-option=-D{option}" for option in (*options, "BUILD_NVJPEG=OFF")]
    arguments = (*PPU, "--source", repositories / "DALI", *flags, "--dry-run")
    said = daliforge(*arguments, cwd=tmp_path, env={"PPU_SDK": ppu_sdk}).stdout
    assert re.findall(r"lacks lib([a-z0-9]+)", said) == lacking.split()


def test_nvidias_dali_needs_no_toolkit(built, checkout, tmp_path):
    (checkout / "VERSION").write_text("2.4.0\n")
    arguments = ("build-dali", "--vendor=nvidia", "--dali=2.4.0", "--cuda=13", "--arch=90")
    arguments += ("--source", checkout, "--deps-prefix", built.work / "prefix")
    done = daliforge(*arguments, "--work", tmp_path / "work", cwd=tmp_path)
    assert "CV-CUDA's operators are left out" in done.stderr
    report = audit(tmp_path / done.stdout.strip())
    assert (report.cubins, report.problems) == ((90,), ())
    with zipfile.ZipFile(report.wheel) as wheel:
        metadata = wheel.read("nvidia_dali_cuda130-2.4.0+nvidia.dist-info/METADATA").decode()
    required = re.findall(r"^Requires-Dist: (nvidia-\w+)", metadata, re.M)
    assert required == ["nvidia-cufft", "nvidia-npp", "nvidia-nvjpeg"]


def test_an_old_release_gets_the_patch_that_a_new_gcc_needs(tmp_path):
    arguments = ("build-dali", "--vendor", "ppu", "--dali", "1.22.0", "--cuda", "11", "--dry-run")
    assert "--vendor gcc --dali 1.22.0" in daliforge(*arguments, cwd=tmp_path).stdout
    assert "--vendor gcc" not in daliforge(*PPU, "--dry-run", cwd=tmp_path).stdout


def test_a_vendors_relative_repository_starts_at_the_project(checkout, tmp_path):
    project = make_project(tmp_path / "project")
    (project / "patches/ppu").mkdir(parents=True)
    (project / "patches/ppu/vendor.toml").write_text(f'dali.repository = "../{checkout.name}"\n')
    assert f"cp -a '{checkout}'" in daliforge(*PPU, "--dry-run", cwd=project / "probe").stdout


def test_all_missing_prerequisites_are_listed_before_anything_runs(
    checkout, repositories, tmp_path
):
    git(checkout, "submodule", "deinit", "--all")
    (checkout / "VERSION").write_text("1.45.0dev\n")
    deps = shutil.copytree(repositories / "DALI_deps", tmp_path / "DALI_deps")
    (deps / "build_scripts" / "build_libtar.sh").touch()
    (tmp_path / "bin").mkdir()
    work = tmp_path / "my work"
    arguments = (*PPU, "--source", checkout, "--work", work)
    said = daliforge(*arguments, cwd=tmp_path, env={"PATH": tmp_path / "bin"}, status=1).stderr
    for program in ("git", "make", "g++", "autoreconf"):
        assert f"- {program} is not installed" in said
    for problem in ("PPU_SDK", "cutlass is empty", "says 1.45.0dev", "give --work a path"):
        assert problem in said
    assert "nasm" not in said
    assert not (work / "done").exists()


def test_a_compiler_that_cannot_do_the_job_is_found_first(checkout, ppu_sdk, tmp_path):
    arguments = (*PPU, "--source", checkout, "--arch", "80,999", "--work", tmp_path / "work")
    arguments += ("--deps-prefix", tmp_path)
    said = daliforge(*arguments, cwd=tmp_path, env={"PPU_SDK": ppu_sdk}, status=1).stderr
    assert "cannot compile for sm_999" in said
    assert "sm_80" not in said


def test_a_dry_run_prints_the_procedure_and_touches_nothing(tmp_path):
    """PATH is empty, so that nothing could be run."""
    env = {"DALIFORGE_CACHE": tmp_path / "cache", "PATH": tmp_path / "none"}
    arguments = ("build-dali", "--vendor", "ppu", "--dali", "1.53.0", "--cuda", "13", "--dry-run")
    said = daliforge(*arguments, cwd=tmp_path, env=env).stdout
    in_order = (
        "fetch --depth=1 origin 55113c6cd54624aeebd7e3c0d93b4c4a68a34034",
        "submodule update --init --recursive",
        "HOST_INSTALL_PREFIX=",
        "build_scripts/build_deps.sh",
        "daliforge patch apply",
        "-DCMAKE_CUDA_COMPILER=/usr/local/PPU_SDK/CUDA_SDK/bin/nvcc",
        "-DCUDA_TARGET_ARCHS=80",
        "-DBUILD_BENCHMARK=OFF -DWITH_DYNAMIC_NVIMGCODEC=OFF -DBUILD_CVCUDA=OFF",
        "--build",
        "bdist_wheel",
        "nvidia_dali_cuda130-1.53.0+ppu",
    )
    for words in in_order:
        assert words in said
        said = said.partition(words)[2]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("--vendor", "rocm"), "pipeline does not exist on AMD ROCm"),
        (("--vendor", "pup"), "no vendor 'pup'"),
        (("--cuda", "10"), "no DALI for CUDA 10"),
        (("--source", "nowhere"), "neither a folder nor a git URL"),
        (("--work", "."), "contains other files"),
    ],
)
def test_bad_usage_is_explained(change, message, repositories, tmp_path):
    (tmp_path / "src").mkdir()
    arguments = (*PPU, "--source", repositories / "DALI", *change)
    assert message in daliforge(*arguments, cwd=tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["src"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--source=", "--source is empty"),
        ("--source=~.DALI", "~.DALI is neither a folder nor a git URL"),
        ("--deps-source=", "--deps-source is empty"),
        ("--cmake-option=BUILD_NVJPEG=OFF", "Write it as --cmake-option=-DNAME=VALUE"),
    ],
)
def test_a_value_that_cannot_be_meant_is_refused(tmp_path, flag, message):
    assert message in daliforge(*PPU, flag, "--dry-run", cwd=tmp_path, status=2).stderr
