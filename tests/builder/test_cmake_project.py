"""An operator project is an ordinary CMake project, in an ordinary git repository."""

import json
import shutil
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from tiny import Tiny, manifest_of, sha256
from vendor_support import git

from daliforge.builder.shim import shim_warnings
from daliforge.builder.sources import project_files
from daliforge.project.config import load_project

ORDINARY = """\
cmake_minimum_required(VERSION 3.26)
project(tiny LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 23)
find_package(Daliforge CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
include(FetchContent)
FetchContent_Declare(dependency URL "${ARCHIVE}")
FetchContent_MakeAvailable(dependency)

add_library(own SHARED src/own.cc)
set_target_properties(own PROPERTIES SOVERSION 1)
target_link_libraries(own PRIVATE dependency OpenMP::OpenMP_CXX)
daliforge_add_kernels(kernels src/kernel.cu src/device.cu)
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
daliforge_add_module(src/module.cc LINK kernels own)
target_compile_definitions(_native PRIVATE FROM_DEFINE=Own\\(\\))
"""
OWN = """\
#include <stdexcept>
#include <string>
extern "C" int three(void);
std::string Empty() { return {}; }
int Own() {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < 10; i++) sum += three();
  try { throw std::runtime_error(std::to_string(sum)); }
  catch (const std::exception &error) { return std::stoi(error.what()); }
}
"""
DEPENDENCY = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.1)\nproject(dependency C)\n"
    "add_library(dependency SHARED three.c)\n"
    "install(TARGETS dependency)\ninstall(FILES three.c DESTINATION include)\n",
    "three.c": "const char *file = __FILE__;\nint three(void) { return 3; }\n",
    "LICENSE": "The dependency's terms",
}


def shim_of(tiny):
    return zipfile.ZipFile(next(tiny.out.glob("*-any.whl")))


def make_ordinary(tiny, archive):
    tiny.write("CMakeLists.txt", ORDINARY)
    tiny.write("src/own.cc", OWN)
    # This DALI has the old C++ ABI, in which an empty string belongs to one copy of libstdc++.
    header = "#include <string>\nint Own();\nstd::string Empty();\n"
    tiny.write(
        "src/header.h", header + "#define FROM_HEADER (__cplusplus > 202002L) + Empty().size()\n"
    )
    tiny.write("src/device.cu", "__device__ int One() { return 1; }\n")
    tiny.edit("src/kernel.cu", "*out = 1;", "*out = One();")
    tiny.edit("src/kernel.cu", "namespace {", "__device__ int One();\nnamespace {")
    tiny.configure(cmake_defines={"ARCHIVE": str(archive)})


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "dependency").mkdir()
    for name, text in DEPENDENCY.items():
        (tmp_path / "dependency" / name).write_text(text)
    with tarfile.open(tmp_path / "dependency.tar", "w") as file:
        file.add(tmp_path / "dependency", "dependency")
    return tmp_path / "dependency.tar"


def test_shared_libraries_openmp_separable_code_and_fetched_dependencies(tiny, archive, tmp_path):
    make_ordinary(tiny, archive)
    done = tiny.run("build", "--json")
    result = json.loads(done.stdout)[0]
    assert tiny.value(result) == 31
    assert "leaves out what CMake installed to include, lib" in done.stderr
    assert "manylinux_2_17" in result["wheel"]
    bundled = {package["name"] for package in manifest_of(result["wheel"])["bundled"]}
    assert bundled == {"libown", "libdependency", "libgomp"}
    with zipfile.ZipFile(result["wheel"]) as wheel:
        licensed = {name.split("/")[3] for name in wheel.namelist() if "/bundled/" in name}
    assert licensed == {"libdependency", "libgomp"}

    # CMake cannot work in a path with these characters, so it gets a link.
    elsewhere = Tiny.create(tmp_path / "a=b;$c 项目", tiny.cache)
    make_ordinary(elsewhere, archive)
    assert sha256(Path(elsewhere.build()[0]["wheel"])) == sha256(Path(result["wheel"]))


def test_cmake_sees_git_the_environment_and_files_outside_anew_in_every_build(tiny, tmp_path):
    script = f"""
file(STRINGS "{tmp_path}/outside.txt" outside)
execute_process(COMMAND git describe --tags WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}}
                OUTPUT_VARIABLE tag OUTPUT_STRIP_TRAILING_WHITESPACE)
set(TERM "+${{outside}}+$ENV{{FEATURE}}+${{tag}}")
"""
    tiny.edit("CMakeLists.txt", "target_compile", f"{script}target_compile")
    git(tiny.root, "init")
    for term in (1, 2):
        git(tiny.root, "commit", "--allow-empty", "-mNext")
        git(tiny.root, "tag", f"{term}00")
        tiny.write(tmp_path / "outside.txt", f"{term}0\n")
        assert tiny.value(tiny.build(env={"FEATURE": str(term)})[0]) == 111 * term


def test_an_undefined_symbol_and_a_library_without_pic_show_the_linkers_line(tiny):
    tiny.write(
        "src/header.h", "namespace mine { int Table(int); }\n#define FROM_HEADER mine::Table(1)\n"
    )
    assert "undefined reference to `mine::Table(int)'" in tiny.build(status=1)[0]["error"]

    tiny.write(
        "src/table.cc",
        "static thread_local int n;\nnamespace mine { int Table(int) { return ++n; } }\n",
    )
    library = (
        "add_library(table STATIC src/table.cc)\ntarget_link_libraries(_native PRIVATE table)\n"
    )
    library += "set_target_properties(table PROPERTIES POSITION_INDEPENDENT_CODE OFF)\n"
    tiny.edit("CMakeLists.txt", "target_compile", f"{library}target_compile")
    error = tiny.build(status=1)[0]["error"]
    assert "libtable.a(table.cc.o): relocation" in error and "with -fPIC (POSITION" in error


def test_a_file_that_every_variant_would_overwrite_is_refused(tiny):
    tiny.edit("CMakeLists.txt", "target_c", "install(FILES src/header.h DESTINATION .)\ntarget_c")
    assert "installs header.h, which every variant" in tiny.build(status=2)[0]["error"]


def test_a_debug_build_keeps_its_symbols(tiny):
    tiny.with_kernel()
    tiny.configure(cmake_defines={"CMAKE_BUILD_TYPE": "Debug"})
    with zipfile.ZipFile(tiny.build()[0]["wheel"]) as wheel:
        module = wheel.read(next(name for name in wheel.namelist() if name.endswith(".so")))
    assert b".debug_line" in module and bytes(tiny.root) not in module


def test_a_namespace_package_with_a_version_from_git_and_a_readme(tiny):
    shutil.rmtree(tiny.root / "tiny_ops")
    tiny.write("src/acme/ops/__init__.py", "import acme.ops\n")
    tiny.write("README.md", "# Über\n")
    tiny.configure(package="src/acme/ops", metadata={"readme": "README.md"})
    tiny.edit("pyproject.toml", 'version = "1.0"', 'dynamic = ["version"]')
    assert "the version is dynamic, but git reports none" in tiny.run("build", status=2).stderr
    for command in (["init"], ["add", "."], ["commit", "-mAll"], ["tag", "v3.1"]):
        git(tiny.root, *command)
    assert 'Set tool.daliforge.import-name = "acme.ops"' in tiny.run("build").stderr

    tiny.edit("pyproject.toml", "package =", 'import-name = "acme.ops"\npackage =')
    shutil.rmtree(tiny.out)
    native = zipfile.ZipFile(tiny.build()[0]["wheel"])
    assert "acme/ops/_runtime/matrix.json" in shim_of(tiny).namelist()
    assert "acme_ops_cuda13/manifest.json" in native.namelist()
    shim, its = (
        message_from_bytes(wheel.read(next(n for n in wheel.namelist() if "METADATA" in n)))
        for wheel in (shim_of(tiny), native)
    )
    assert (shim["Version"], its["Version"]) == ("3.2.dev0", "3.2.dev0+dali.2.9.0")
    assert shim.get_payload(decode=True).decode() == "# Über\n"
    assert shim["Requires-Python"] == its["Requires-Python"] == ">=3.10"


def test_the_shim_keeps_modes_and_leaves_ignored_files_out(tiny):
    tiny.write(".gitignore", "*.env\nlib/\n")
    tiny.write("tiny_ops/lib/helper.py", "")
    tiny.write("tiny_ops/secret.env", "")
    tiny.write("tiny_ops/tool.sh", "")
    (tiny.root / "tiny_ops/tool.sh").chmod(0o700)
    assert "lib/helper.py, which git ignores" in tiny.run("build").stderr
    assert shim_of(tiny).getinfo("tiny_ops/tool.sh").external_attr >> 16 & 0o777 == 0o755
    assert "tiny_ops/secret.env" not in shim_of(tiny).namelist()


@pytest.mark.parametrize("place", ["repository", "plain folder", "ignored folder"])
def test_a_projects_files_are_those_that_git_would_track(tmp_path, place):
    root = tmp_path / "project"
    files = {".gitignore": "\ufeff*.env\r\nlib/\r\n", "pkg/data/.gitignore": "*.bin\n!kept.env\n"}
    names = "pyproject.toml pkg/a.py pkg/a.py~ pkg/.hidden pkg/x.env pkg/lib/b.py pkg/lib/c.py"
    names += " pkg/data/big.bin pkg/data/kept.env pkg/__pycache__/a.pyc shared/linked.py"
    for name, text in (dict.fromkeys(names.split(), "") | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "pkg/link").symlink_to("../shared")
    expected = ["a.py", "data/kept.env", "link/linked.py"]
    if place == "repository":
        git(root, "init")
        git(root, "add", "--force", "pkg/lib/b.py", "pkg/.hidden")
        expected += ["lib/b.py", ".hidden"]
    elif place == "ignored folder":
        git(tmp_path, "init")
        (tmp_path / ".gitignore").write_text("*\n")
    assert project_files(root, root / "pkg") == sorted(expected)


def test_a_dependency_on_dali_itself_gets_a_warning(small_project):
    settings = small_project / "pyproject.toml"
    needs = 'dependencies = ["nvidia_dali_cuda120>=1.51", "nvidia-dali-tf-plugin-cuda120"]'
    settings.write_text(settings.read_text().replace("dependencies = []", needs))
    (warning,) = shim_warnings(load_project(small_project))
    assert "nvidia_dali_cuda120>=1.51, but each variant requires its own DALI" in warning
