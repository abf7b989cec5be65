"""Wheels for aarch64, built on x86-64 and tested under QEMU."""

import json
import platform
import shutil
import zipfile
from pathlib import Path

import pytest
from builds import borrowing_cache
from quick_python import add_quick_start
from support import PYTHON_TAG, ROOT, daliforge, run
from tiny import manifest_of, sha256

from daliforge.errors import UsageError
from daliforge.project.choose import Overrides, choose_for_processors, running_python
from daliforge.project.config import load_project
from daliforge.toolchain.python import conda_python
from daliforge.wheel.elf import read_elf

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-builds need x86-64")
ONE_ARCHITECTURE = """
[[tool.daliforge.pins]]
platform = "cuda{}"
dali = "2.4.0"
arch.aarch64 = [90]
"""
# The project's code is compiled anew in each folder. test_real_wheels.py does that for the kit's.
UNCACHED = 'set_property(TARGET operators PROPERTY CUDA_COMPILER_LAUNCHER "")\n'


def chosen(only, processors, overrides=None, said=None):
    say = ([] if said is None else said).append
    overrides = overrides or Overrides()
    return choose_for_processors(load_project(ROOT), only, ["3.11"], overrides, processors, say)


def test_what_cannot_be_cross_built_is_named_and_left_out():
    said = []
    variants = chosen(["cuda11", "cuda13-dali2*"], ["x86_64,aarch64"], said=said)
    assert [one.label for one in variants] == [
        "cuda11-dali1.34.0-cp311",
        "cuda13-dali2.4.0-cp311",
        "cuda13-dali2.4.0-cp311-aarch64",
    ]
    (line,) = said
    assert line.startswith("[cuda11-dali1.34.0] is left out for aarch64: only NVIDIA's CUDA 12")


@pytest.mark.parametrize(
    ("only", "processor", "overrides", "message"),
    [
        (["cuda13", "cuda11"], "aarch64", None, "cuda11-dali1.34.0 cannot be built for aarch64"),
        (["ppu-cuda12"], "aarch64", None, "only NVIDIA's CUDA 12 and later"),
        (["rocm6"], "aarch64", None, "only NVIDIA's CUDA 12 and later"),
        (["cuda13"], "aarch64", Overrides(compiler="clang"), "only the pinned nvcc and gcc"),
        (["cuda13"], "aarch64", Overrides(host_compiler="g++"), "only the pinned nvcc and gcc"),
        ([], "arm64", None, "Did you mean 'aarch64'"),
    ],
)
def test_asking_for_only_that_is_an_error(only, processor, overrides, message):
    with pytest.raises(UsageError, match=message):
        chosen(only, [processor], overrides)


def test_the_setting_gives_each_processor_its_own_architectures(small_project):
    settings = small_project / "pyproject.toml"
    both = '[tool.daliforge]\nprocessors = ["x86_64", "aarch64"]\n'
    settings.write_text(settings.read_text().replace("[tool.daliforge]\n", both))
    listed = daliforge("matrix", "--json", "--only=cuda12-*-cp312", cwd=small_project).stdout
    arch = {one["processor"]: one["arch"] for one in json.loads(listed)}
    assert (arch["x86_64"][0], arch["aarch64"][0]) == (50, 70)  # As in DALI's own wheels.


@pytest.fixture(scope="module")
def project(demo_wheelhouse, tmp_path_factory):
    """The template, whose wheelhouse has cuda13 for both processors."""
    root = tmp_path_factory.mktemp("arm")
    folder = shutil.copytree(demo_wheelhouse.parent, root / "demo-ops")
    with (folder / "pyproject.toml").open("a") as settings:
        settings.writelines(map(ONE_ARCHITECTURE.format, (12, 13)))
    with (folder / "CMakeLists.txt").open("a") as cmake:
        cmake.write(UNCACHED)
    daliforge("toolchain", "install", "cuda12", cwd=folder)
    with pytest.MonkeyPatch.context() as patch:  # No other test needs these 3 GB.
        patch.setenv("DALIFORGE_CACHE", str(borrowing_cache(root / "cache")))
        done = daliforge("build", "--only=cuda13", "--processor=aarch64", cwd=folder)
        assert "warning" not in done.stderr
        if not (python := conda_python(running_python(), cpu="aarch64")).is_symlink():
            add_quick_start(python)  # One that is borrowed from the real cache stays as it is.
        yield folder
    shutil.rmtree(root)


def arm_wheel(folder, major=13):
    (wheel,) = folder.glob(f"demo_ops_cuda{major}-*-{PYTHON_TAG}-manylinux_2_*_aarch64.whl")
    return wheel


def processors_in(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".so" in name]
        return {
            Path(one).name: read_elf(Path(archive.extract(one, folder))).processor for one in names
        }


def test_the_template_passes_its_tests_under_the_emulator(project, demo_wheelhouse):
    done = daliforge("test", "wheelhouse", "--processor=aarch64", "--json", cwd=project)
    assert "The wheels for x86_64 are left out" in done.stderr
    (row,) = json.loads(done.stdout)
    assert (row["passed"], row["failed"], row["device"]) == (5, 0, "emulated aarch64")
    report = json.loads(Path(row["report"]).read_text())
    assert (report["processor"], report["emulated"]) == ("aarch64", True)

    gate = ("--repository-url=http://127.0.0.1:9/", "--require-report", row["report"])
    refusal = daliforge("publish", "wheelhouse", *gate, cwd=project, status=1).stderr
    assert "is from an emulated run" in refusal
    flags = ("--processor=aarch64", "--require-gpu")
    assert "has no GPU" in daliforge("test", "wheelhouse", *flags, cwd=project, status=2).stderr


def test_both_cuda_majors_pass_the_audit_and_another_folder_gives_the_same_bytes(project, tmp_path):
    elsewhere = shutil.copytree(project, tmp_path / "我的 项目", ignore=lambda *_: ["wheelhouse"])
    daliforge("build", "--processor=aarch64", cwd=elsewhere, env={"PYTHONHASHSEED": "1"})
    wheels = [arm_wheel(elsewhere / "wheelhouse", major) for major in (12, 13)]
    assert sha256(wheels[1]) == sha256(arm_wheel(project / "wheelhouse"))
    for report in json.loads(daliforge("audit", "--json", *wheels).stdout):
        assert (report["cubins"], report["problems"], report["notes"]) == ([90], [], [])
    module = f"_native.cpython-{PYTHON_TAG[2:]}-aarch64-linux-gnu.so"
    for wheel in wheels:
        assert manifest_of(wheel)["dali"]["file"].endswith("_aarch64.whl")
        expected = dict.fromkeys([module, "libdemo_ops_plugin.so"], "aarch64")
        assert processors_in(wheel, tmp_path) == expected


def test_a_bundle_and_an_index_carry_both_processors(project, tmp_path):
    daliforge("bundle", "wheelhouse", "--out", tmp_path / "bundle", cwd=project)
    document = json.loads((tmp_path / "bundle/bundle.json").read_text())
    assert sorted(one["processor"] for one in document["variants"]) == ["aarch64", "x86_64"]
    for variant in document["variants"]:
        native = [name for name in variant["wheels"] if not name.endswith("-any.whl")]
        assert any("nvidia_dali" in name for name in native)
        assert all(name.endswith(f"_{variant['processor']}.whl") for name in native)
    document["variants"] = [one for one in document["variants"] if one["processor"] == "aarch64"]
    (tmp_path / "bundle/bundle.json").write_text(json.dumps(document))
    assert "no wheel for x86_64" in run(tmp_path / "bundle/run", status=2).stderr
    shutil.rmtree(tmp_path / "bundle")

    daliforge("index", "wheelhouse", "--out", tmp_path / "index", cwd=project)
    (page,) = (tmp_path / "index").rglob("demo-ops-cuda13/index.html")
    assert "_aarch64.whl" in page.read_text() and "_x86_64.whl" in page.read_text()
