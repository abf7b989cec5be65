"""What `install` replaces, keeps and repairs in an environment that is already in use."""

import json
import shutil

import pytest
from stand_in_hosts import nvidia_smi
from stand_in_nodes import CODEC, KERNEL, VERSION, wheel
from support import daliforge, run, uv

from daliforge.release.index.update import add_to_index

pytestmark = pytest.mark.slow
BOTH = pytest.mark.parametrize("node", ["uv", "pip"], indirect=True)


@BOTH
def test_a_rebuilt_wheel_replaces_the_installed_one(node):
    node.start_with(13)
    assert "Kept daliforge-ops-cuda13" in node.install()
    node.native(kernel="other bytes")
    assert "Installed daliforge-ops-cuda13" in node.install(index=node.wheels)
    assert node.kernel == "other bytes"
    add_to_index([node.native(kernel="build 2", build=2)], node.site)
    assert "Kept nvidia-dali-cuda130" in node.install()
    assert node.kernel == "build 2"


def test_an_earlier_build_replaces_a_later_one_only_if_that_was_yanked(node, tmp_path):
    later = node.native(kernel="build 2", build=2)
    node.install(index=node.wheels)
    assert "The installed build, 2, is later" in node.install()
    assert "could not look for a rebuild" in node.install(index=tmp_path / "unmounted")
    assert node.kernel == "build 2"
    add_to_index([later], node.site)
    daliforge("yank", node.site, later.name, "--reason", "wrong colours")
    assert "was yanked: wrong colours" in node.install()
    assert node.kernel == "first"


def test_a_yanked_release_is_not_called_missing(node):
    daliforge("yank", node.site, f"daliforge-ops=={VERSION}", "--reason", "wrong colours")
    output = node.install(status=1)
    assert "was yanked: wrong colours" in output
    assert f"daliforge-ops {VERSION} was yanked from" in output
    assert "Build one" not in output


def test_dali_is_not_changed_under_another_project_unless_asked(node):
    node.start_with(13)
    node.env.install("--no-deps", node.native(project="other"))
    refusal = node.install(variant="cuda12", status=1)
    assert "a different DALI from the one that other-ops uses" in refusal
    assert node.faults() == []
    (node.packages / "nvidia/dali/libdali_core.so").unlink()
    assert "other-ops" not in node.install()
    output = node.install("--break-other-projects", variant="cuda12")
    assert "Run the `install` command of other-ops" in output
    assert "Installed nvidia-dali-cuda120" in output


def test_condas_dali_is_another_build_and_stays(node):
    node.start_with(13)
    (dist_info,) = node.packages.glob("nvidia_dali_*.dist-info")
    (dist_info / "INSTALLER").unlink()
    (dist_info / "INSTALLER").write_text("conda\n")
    for library in node.packages.glob("nvidia/dali/*.so"):
        library.rename(node.env.root / "lib" / library.name)
    report = json.loads(node.shim("doctor", "--json", status=1))
    assert [fault["kind"] for fault in report["faults"]] == ["other-build"]
    assert "conda's build" in report["faults"][0]["cause"]
    assert report["command"] is None
    for variant in (None, "cuda13", "cuda12"):
        assert "Remove it with conda" in node.install(variant=variant, status=1)
    assert (node.packages / "nvidia/dali/__init__.py").exists()


@BOTH
def test_the_libraries_that_dali_loads_are_checked_and_repaired(node):
    node.start_with(13)
    twin = next(node.wheels.glob("*codec_cu12*"))
    node.env.install(twin)
    assert node.faults() == ["two-libraries"]
    uv("pip", "uninstall", "--python", node.env.python, "nvidia-nvimgcodec-cu12")
    assert node.faults() == ["damaged-library"]
    assert "Kept nvidia-dali-cuda130" in node.install()
    assert (node.packages / CODEC).read_text() == "13"


def test_doctors_command_repairs_the_libraries_too(node):
    node.start_with(13)
    node.env.install(next(node.wheels.glob("*codec_cu12*")))
    command = json.loads(node.shim("doctor", "--json", status=1))["command"]
    run("sh", "-c", command, env=node.settings)
    assert (node.faults(), (node.packages / CODEC).read_text()) == ([], "13")
    uv("pip", "uninstall", "--python", node.env.python, "nvidia-nvimgcodec-cu13")
    assert node.faults() == ["no-library"]


def test_a_native_wheels_runtime_libraries_come_from_the_usual_index(node):
    add_to_index([node.native(build=1, requires=["nvidia-cufft>=12,<13"])], node.site)
    assert "nvidia-cufft" in node.install(status=1)
    assert node.faults() == ["not-installed"]
    add_to_index([wheel(node.wheels, "nvidia-cufft", "12.1", {"nvidia/fft.so": ""})], node.usual)
    node.install()
    assert (node.packages / "nvidia/fft.so").exists()


@BOTH
def test_a_copy_outside_the_environment_is_not_called_removed(node, tmp_path):
    outside = tmp_path / "system"
    uv("pip", "install", "--no-deps", "--target", outside, node.dalis[12])
    (node.packages / "system.pth").write_text(f"{outside}\n")
    output = node.install()
    assert f"nvidia-dali-cuda120 in {outside} is outside this environment" in output
    assert "Removed" not in output
    assert node.faults() == []


@BOTH
def test_files_that_a_killed_installer_left_half_written_are_replaced(node):
    node.start_with(13)
    for dist_info in node.packages.glob("*cu*13*.dist-info"):
        for name in ("RECORD", "INSTALLER"):
            (dist_info / name).unlink()
    (node.packages / KERNEL).unlink()
    (node.packages / KERNEL).write_text("fir")
    shutil.rmtree(node.packages / "nvidia/nvimgcodec")
    node.install()
    assert (node.faults(), node.kernel) == ([], "first")


def test_the_pytorch_in_a_hosts_text_decides_the_cuda_major(node, tmp_path):
    text = nvidia_smi("580.65.06", "13.0", "NVIDIA L4") + "CUDA used to build PyTorch: 12.8\n"
    (tmp_path / "node.txt").write_text(text)
    host = ("--host", tmp_path / "node.txt")
    assert json.loads(node.shim("select", *host, "--json"))["variant"].startswith("cuda12-")
    assert "install daliforge-ops-cuda12" in node.install(*host, "--dry-run", variant=None)
