"""A slip in a folder, a file or a flag is harmless, or gets its cause and its cure."""

import os
import shutil
import zipfile
from types import SimpleNamespace

import pytest
from support import daliforge

from daliforge.builder.first_error import compile_failure


def test_a_misnamed_patch_folder_stops_the_build_and_a_strangers_does_not(tiny):
    tiny.write("patches/zlib/0001.patch", "")
    tiny.write("patches/zlib/series", "0001.patch\n")
    tiny.write("patches/nvdia/series.toml", "")
    assert "Did you mean 'nvidia'?" in tiny.run("build", status=2).stderr
    assert not tiny.out.exists()
    shutil.rmtree(tiny.root / "patches/nvdia")
    assert tiny.value() == 0


@pytest.mark.parametrize(("folder", "out"), [("tiny_ops", "wheelhouse"), ("src", ".")])
def test_building_from_a_folder_of_the_project_gives_the_same_wheels(tiny, folder, out):
    tiny.with_kernel()
    tiny.build()
    for _ in range(2):
        daliforge("build", "--out", out, cwd=tiny.root / folder, env=tiny.env)
    here, there = (
        {wheel.name: wheel.read_bytes() for wheel in place.glob("*.whl")}
        for place in (tiny.out, tiny.root / folder / out)
    )
    assert len(here) == 2 and here == there


def test_neither_gitignore_nor_sources_hides_a_file_from_cmake(tiny):
    tiny.write(".gitignore", "build\\\r\n!\r\n[z-a]\r\nheader.h\r\n")
    tiny.configure(sources=["src/module.cc"])
    assert tiny.value() == 0
    (tiny.root / "src/launch.cc").unlink()
    assert "tool.daliforge.sources has no effect" in tiny.run("build", status=1).stderr
    assert tiny.build(status=1)[0]["error"].endswith("src/launch.cc")


def test_an_architecture_that_nvcc_lacks_gets_a_cure(tiny):
    tiny.with_kernel()
    error = tiny.build("--arch=50", status=1)[0]["error"]
    assert "'compute_50'" in error and "Leave it out of --arch" in error


def test_a_file_where_a_folder_is_wanted(tiny):
    said = tiny.run("build", "--out=CMakeLists.txt/wheels", status=2).stderr
    assert "CMakeLists.txt is not a folder.\nName another folder with --out." in said
    said = tiny.run("build", env={"DALIFORGE_CACHE": "CMakeLists.txt"}, status=2).stderr
    assert said.endswith("in DALIFORGE_CACHE.\n")


@pytest.mark.parametrize("name", ["~.cache:b", "$HOME/cache", "C:\\cache", "a;b"])
def test_a_cache_path_that_the_compilers_cannot_take(tiny, name):
    said = tiny.run("build", env={"DALIFORGE_CACHE": name}, status=2).stderr
    assert f"CMake and nvcc cannot work in {tiny.root / name}" in said


def test_a_misspelt_host_compiler_fails_and_is_not_skipped(tiny):
    (result,) = tiny.build("--host-compiler=g+++", status=2)
    assert result["status"] == "failed" and "g+++ is not installed" in result["error"]


def test_a_wrong_sdk_variable_is_named(tiny):
    tiny.configure(platforms={"ppu-cuda12": {"dali": ["1.53.0"]}})
    (result,) = tiny.build(env={"PPU_SDK": "/no/sdk"}, status=1)
    assert result["error"].startswith("PPU_SDK names /no/sdk, which is not a folder.")


def test_package_files_from_windows_are_named(tiny):
    init, data = tiny.root / "tiny_ops/__init__.py", "数据.txt"
    init.write_text("x = 1\n", encoding="utf-16")
    assert "Save it as UTF-8" in tiny.run("build", status=2).stderr
    init.write_text("x = 1\r\n", encoding="utf-8-sig")
    garbled = init.with_name(os.fsdecode(data.encode("gbk")))
    garbled.touch()
    assert "is not UTF-8, so it cannot go into a wheel" in tiny.run("build", status=2).stderr
    garbled.rename(init.with_name(data))
    tiny.build()
    with zipfile.ZipFile(next(tiny.out.glob("*-any.whl"))) as shim:
        assert f"tiny_ops/{data}" in shim.namelist()


def test_a_failure_on_a_nearly_full_disk_says_so(tmp_path, monkeypatch):
    """CMake's own message then names some file that it could not write, and not the disk."""
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=8192))
    project, tree = SimpleNamespace(root=tmp_path), SimpleNamespace(include=tmp_path)
    request, tools = SimpleNamespace(project=project), SimpleNamespace(cpp=tmp_path)
    inputs = SimpleNamespace(request=request, tree=tree, tools=tools)
    error = compile_failure("CMake Error: try_compile", inputs, tmp_path)
    assert error.cause == "CMake Error: try_compile"
    assert error.fix.startswith("The cache's disk has 8 KiB left.")
