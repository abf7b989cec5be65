"""A rebuild misses no change, and gives the same bytes when nothing changed."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
from support import PYTHON_TAG, run
from tiny import DALI, dali_wheel, manifest_of, sha256

from daliforge.project.choose import running_python
from daliforge.toolchain.cuda import pinned_toolkit

RULE = """\
[[patch]]
why = "A test"
files = "dali/term.h"
line = "#define FROM_DALI 0"
replace = "#define FROM_DALI 16"
"""


def test_every_kind_of_change_reaches_the_compiler(tiny, tmp_path):
    tiny.with_kernel()
    assert tiny.value() == 0
    assert tiny.build()[0]["status"] == "up to date"

    tiny.edit("src/module.cc", "/* source */ 0", "/* source */ 1")
    assert tiny.value() == 1
    tiny.edit("src/header.h", "0", "2")
    assert tiny.value() == 3
    tiny.configure(cxx_flags=["-DFROM_FLAG=4"], device_flags=["-DFROM_DEVICE_FLAG=8"])
    assert tiny.value() == 15

    tiny.write("patches/nvidia/series.toml", RULE)
    (patched,) = tiny.build()
    assert tiny.value(patched) == 31
    (patch,) = manifest_of(patched["wheel"])["patches"]
    assert (patch["status"], len(patch["sha256"])) == ("applied", 64)
    tiny.edit("patches/nvidia/series.toml", "16", "32")
    assert tiny.value() == 47
    pristine = (tiny.cache / "trees").glob("?" * 20 + "/include/dali/term.h")
    assert {header.read_text() for header in pristine} == {"#define FROM_DALI 0\n"}

    (tiny.root / "patches/nvidia/series.toml").unlink()
    other = dali_wheel(tmp_path / "other", term=64)
    tiny.pin.update(file=str(other), sha256={os.uname().machine: sha256(other)})
    tiny.configure()
    assert tiny.value() == 79
    assert tiny.build()[0]["status"] == "up to date"


def test_changes_that_ninja_cannot_see_are_not_missed(tiny, tmp_path):
    outside = tmp_path / "outside.h"
    outside.write_text("#define FROM_HEADER 1\n")
    tiny.write("src/header.h", f'#include "{outside}"\n')
    tiny.configure(cmake_defines={"TERM": "+2"})
    assert tiny.value() == 3

    tiny.edit(outside, "1", "4")
    assert tiny.value() == 6
    tiny.configure(cmake_defines={})  # CMake's cache would keep the old value
    assert tiny.value() == 4
    tiny.write("src/dali/term.h", "#define FROM_DALI 8\n")  # hides DALI's header
    assert tiny.value() == 12


def test_host_only_code_in_a_device_source_is_not_missed(tiny):
    """`nvcc -E` shows only the device's view of a file, which a compiler cache must not trust."""
    tiny.with_kernel()
    host_only = '#ifndef __CUDA_ARCH__\n#include "host.h"\n#endif\n#ifndef FROM_DEVICE_FLAG'
    tiny.edit("src/kernel.cu", "#ifndef FROM_DEVICE_FLAG", host_only)
    for term in (1, 2):
        tiny.write("src/host.h", f"#define FROM_DEVICE_FLAG {term}\n")
        assert tiny.value() == term


@pytest.mark.parametrize(("compiler", "header"), [("nvcc", "device.h"), ("clang", "table.txt")])
def test_a_header_that_only_device_code_reads_is_not_missed(tiny, compiler, header):
    tiny.with_kernel()
    tiny.edit(
        "src/kernel.cu", "*out = 1;", f'\n#ifdef __CUDA_ARCH__\n#include "{header}"\n#endif\n'
    )
    hashes = []
    for term in (1, 2, 1):
        tiny.write(f"src/{header}", f"*out = {term};\n")
        hashes.append(sha256(Path(tiny.build("--compiler", compiler)[0]["wheel"])))
    assert hashes[0] == hashes[2] != hashes[1]


def test_a_generator_that_no_rule_depends_on_is_not_missed(tiny):
    rule = "add_custom_command(OUTPUT made.h COMMAND sh ${CMAKE_SOURCE_DIR}/make.sh > made.h)"
    uses = "target_sources(_native PRIVATE made.h)\ninclude_directories(${CMAKE_BINARY_DIR})"
    tiny.edit("CMakeLists.txt", "target_compile", f"{rule}\n{uses}\ntarget_compile")
    tiny.write("src/header.h", '#include "made.h"\n')
    for term in (1, 2):
        tiny.write("make.sh", f'echo "#define FROM_HEADER {term}"\n')
        assert tiny.value() == term


def test_an_sdk_behind_a_link_and_a_library_named_by_a_flag_are_not_missed(tiny, tmp_path):
    """With the machine's own linker, which may be too old to list what it read."""
    link = tmp_path / "the current release"
    tiny.write("src/header.h", '#include <sdk.h>\nextern "C" int extra();\n')
    tiny.configure(cxx_flags=["-isystem", str(link)], cmake_defines={"TERM": "+extra()"})
    flags = f'target_link_directories(_native PRIVATE "{tmp_path}")\n'
    flags += "target_link_libraries(_native PRIVATE extra)"
    tiny.edit("CMakeLists.txt", "target_compile", f"{flags}\ntarget_compile")
    for term in (1, 2):
        tiny.write(tmp_path / f"{term}/sdk.h", f"#define FROM_HEADER {term}\n")
    for release, extra in ((1, 10), (2, 10), (2, 20)):
        link.unlink(missing_ok=True)
        link.symlink_to(str(release))
        tiny.write(tmp_path / "extra.c", f"int extra(void) {{ return {extra}; }}\n")
        run("sh", "-c", "gcc -c -fPIC extra.c && ar rcD libextra.a extra.o", cwd=tmp_path)
        assert tiny.value(tiny.build("--host-compiler", "g++")[0]) == release + extra
    assert tiny.build("--host-compiler", "g++")[0]["status"] == "up to date"


def test_a_script_that_is_made_executable_runs(tiny):
    tiny.write("term.sh", "#!/bin/sh\nprintf +5\n")
    script = "execute_process(COMMAND ${CMAKE_SOURCE_DIR}/term.sh OUTPUT_VARIABLE TERM)"
    tiny.edit("CMakeLists.txt", "target_compile", f"{script}\ntarget_compile")
    assert tiny.value() == 0
    (tiny.root / "term.sh").chmod(0o755)
    assert tiny.value() == 5


def test_wheels_left_from_earlier_builds_are_named(tiny):
    def warnings(*flags):
        lines = tiny.run("build", *flags).stderr.splitlines()
        return [line for line in lines if line.startswith("warning: ")]

    other = "3.10" if running_python() != "3.10" else "3.12"
    (earlier,) = tiny.build("--python", other)
    assert warnings() == []
    tiny.edit("src/header.h", "0", "2")
    (warning,) = warnings()
    assert f"{earlier['wheel']} was built from earlier sources" in warning

    Path(earlier["wheel"]).unlink()
    assert warnings("--arch", "80") == []
    (warning,) = warnings()
    assert ".override." in warning and "pip may prefer it" in warning


def test_a_header_that_changes_during_a_build_is_not_missed(tiny, tmp_path):
    outside = tmp_path / "outside.h"
    outside.write_text("#define FROM_HEADER 1\n")
    (tmp_path / "later.h").write_text("#define FROM_HEADER 2\n")
    tiny.write("src/header.h", f'#include "{outside}"\n')
    copy = f'cp -p "{tmp_path}/later.h" "{outside}"'
    late = f"add_custom_command(TARGET _native POST_BUILD COMMAND {copy})"
    tiny.edit("CMakeLists.txt", "target_compile", f"{late}\ntarget_compile")
    assert [tiny.value(), tiny.value()] == [1, 2]


def test_usual_project_files_do_no_harm(tiny):
    """A licence named by its file, a script, and the build's own output saved in the project."""
    tiny.write("legal/terms.txt", "Terms")
    metadata = {"license": {"file": "legal/terms.txt"}, "scripts": {"tiny": "tiny_ops:main"}}
    tiny.configure(metadata=metadata)
    for _ in range(2):
        command = ("sh", "-c", '"$0" -m daliforge build >output.txt 2>&1', sys.executable)
        run(*command, cwd=tiny.root, env=tiny.env)
    assert "up to date" in (tiny.root / "output.txt").read_text()
    with zipfile.ZipFile(next(tiny.out.glob("*-any.whl"))) as shim:
        assert shim.read("tiny_ops-1.0.dist-info/licenses/legal/terms.txt") == b"Terms"
        assert b"tiny = tiny_ops:main" in shim.read("tiny_ops-1.0.dist-info/entry_points.txt")


def test_flags_stay_text_and_the_shells_flags_stay_out(tiny):
    tiny.with_kernel()
    text = "a b;$HOME `id` $(id) 'c' $<0:x>"
    tiny.configure(cxx_flags=[f'-DFROM_FLAG=(sizeof("{text}") - 1)'])
    (result,) = tiny.build(env={"CXXFLAGS": "-DFROM_DALI=oops", "NVCC_APPEND_FLAGS": "--oops"})
    assert tiny.value(result) == len(text)
    assert "Ignoring CXXFLAGS, NVCC_APPEND_FLAGS" in Path(result["log"]).read_text()


def test_other_pythons_and_marked_names(tiny):
    tiny.with_kernel()
    other = "3.10" if running_python() != "3.10" else "3.12"
    tag = f"cp{other.replace('.', '')}"
    flags = ["--python", other, "--python", running_python(), "--dev", "7", "--build-number", "2"]
    wheels = {Path(result["wheel"]).name: result["wheel"] for result in tiny.build(*flags)}
    start = f"tiny_ops_cuda13-1.0.dev7+dali.{DALI}-2-"
    assert {name.removeprefix(start).partition("-")[0] for name in wheels} == {tag, PYTHON_TAG}
    for name, wheel in wheels.items():
        digits = name.removeprefix(f"{start}cp").partition("-")[0]
        assert f"_native.cpython-{digits}-" in manifest_of(wheel)["module"]
    assert (tiny.out / "tiny_ops-1.0.dev7-2-py3-none-any.whl").exists()

    (overridden,) = tiny.build("--arch", "sm_80")
    manifest = manifest_of(overridden["wheel"])
    assert f"+dali.{DALI}.override." in overridden["wheel"]
    assert manifest["overrides"] == {"--arch": "80"}
    assert manifest["architectures"] == {"cubins": [80], "ptx": [80]}


def test_another_python_compiles_only_the_module_again(tiny, tmp_path):
    libraries = (
        "daliforge_add_kernels(kernels src/kernel.cu src/host.cc)\n"
        "daliforge_add_module(src/module.cc LINK kernels)"
    )
    tiny.write("src/host.cc", "int Host() { return 0; }\n")
    tiny.edit("CMakeLists.txt", "daliforge_add_module(src/module.cc src/launch.cc)", libraries)
    tiny.build()
    other = "3.10" if running_python() != "3.10" else "3.12"
    tiny.build("--python", other, env={"CCACHE_STATSLOG": str(tmp_path / "stats")})
    entries = [entry.splitlines() for entry in (tmp_path / "stats").read_text().split("# ")[1:]]
    reused = {Path(source).name: "direct_cache_hit" in counters for source, *counters in entries}
    assert [reused[name] for name in ("kernel.cu", "host.cc", "module.cc")] == [True, True, False]


def test_a_failed_variant_shows_its_first_error_and_the_others_go_on(tiny):
    tiny.write("patches/acme/vendor.toml", f'releases = {{ cuda13 = ["{DALI}"] }}\n')
    tiny.write("patches/acme/series.toml", RULE.replace("16", "no_such_name"))
    tiny.settings["platforms"]["acme-cuda13"] = {"dali": [DALI], "arch": [90]}
    tiny.settings["platforms"]["ppu-cuda12"] = {"dali": ["1.53.0"]}
    tiny.configure(pins=[tiny.pin, {**tiny.pin, "platform": "acme-cuda13"}])

    done = tiny.run("build", status=1)
    rows = {line.split()[0].partition("-dali")[0]: line for line in done.stdout.splitlines()}
    assert "built" in rows["cuda13"] and " MB " in rows["cuda13"]
    assert "skipped" in rows["ppu-cuda12"] and "SDK is not installed" in rows["ppu-cuda12"]
    assert "failed" in rows["acme-cuda13"]
    assert "error: 'no_such_name' was not declared" in done.stderr
    assert "no_such_name" in Path(rows["acme-cuda13"].partition("see ")[2]).read_text()
    assert sorted(path.name.partition("-")[0] for path in tiny.out.iterdir()) == [
        "tiny_ops",
        "tiny_ops_cuda13",
    ]

    assert tiny.build("--only", "ppu-*", status=1)[0]["status"] == "failed"
    tiny.edit("src/module.cc", "/* source */ 0", "oops")
    (result,) = tiny.build("--only", "cuda13", status=1)
    assert result["error"].startswith(f"{tiny.root}/src/module.cc:8:")


def test_an_installed_toolkit_is_used_checked_and_marked(tiny):
    tiny.with_kernel()
    toolkit = pinned_toolkit(13).root
    (result,) = tiny.build("--toolkit", toolkit)
    manifest = manifest_of(result["wheel"])
    assert manifest["overrides"] == {"--toolkit": "installed"}
    assert not any("cuda" in package["name"] for package in manifest["toolchain"]["packages"])

    (result,) = tiny.build("--toolkit", Path(sys.prefix), status=2)
    assert "has no bin/nvcc" in result["error"]
    tiny.configure(platforms={"cuda12": {"dali": ["2.4.0"], "toolkit": str(toolkit)}})
    (result,) = tiny.build(status=2)
    assert "is CUDA 13.0" in result["error"] and "needs CUDA 12" in result["error"]


def test_there_is_no_shim_without_a_variant(tiny):
    tiny.configure(platforms={"ppu-cuda12": {"dali": ["1.53.0"]}})
    assert "every variant was skipped" in tiny.run("build", status=1).stderr
    assert not list(tiny.out.glob("*"))


def test_every_shim_gets_its_entry_points(tiny):
    tiny.build()
    with zipfile.ZipFile(next(tiny.out.glob("*-any.whl"))) as shim:
        assert "import plugin_path" in shim.read("tiny_ops/__init__.py").decode()
        assert "tiny_ops/__main__.py" in shim.namelist()
