"""A build that would not run on other machines is refused, with the file at fault."""

import zipfile

import pytest
from tiny import manifest_of

from daliforge.builder.portability import NATIVE
from daliforge.wheel.elf import read_elf

MODULE = "daliforge_add_module(src/module.cc src/kernel.cu)"
TWICE = "__global__ void Twice(int *p) { *p *= 2; }\nvoid twice() { Twice<<<1, 1>>>(0); }\n"


def with_library(tiny, cmake):
    """The module calls `twice` in the target `sparse`, which `cmake` makes."""
    tiny.with_kernel().write("src/sparse.cu", TWICE)
    tiny.write("src/header.h", "void twice();\n#define FROM_HEADER (Launch(0) ? twice(), 0 : 0)\n")
    tiny.write("CMakeLists.txt", (tiny.root / "CMakeLists.txt").read_text() + cmake)
    tiny.edit("CMakeLists.txt", MODULE, MODULE.replace(")", " LINK sparse)"))


def library(kind, architectures, more=""):
    properties = f'CUDA_ARCHITECTURES "{architectures}" {more}'
    target = f"add_library(sparse {kind} src/sparse.cu)\n"
    return f"{target}set_target_properties(sparse PROPERTIES {properties})\n"


@pytest.mark.parametrize("kind", ["SHARED", "STATIC"])
def test_a_linked_library_without_a_declared_architecture(tiny, kind):
    with_library(tiny, library(kind, "80-real"))
    (result,) = tiny.build(status=1)
    assert f"{tiny.root}/src/sparse.cu has no code for sm_90" in result["error"]
    assert not list(tiny.out.glob("*cuda13*"))


def test_separable_code_without_a_declared_architecture(tiny):
    with_library(tiny, library("STATIC", "80-real", "CUDA_SEPARABLE_COMPILATION ON"))
    assert "sparse.cu has no code for sm_90" in tiny.build(status=1)[0]["error"]


def test_a_library_with_only_ptx_or_without_it_ships_with_a_true_manifest(tiny):
    with_library(tiny, library("SHARED", "80-virtual"))
    assert "On sm_90, code in tiny_ops_cuda13.libs/libsparse" in tiny.run("build").stderr
    tiny.edit("CMakeLists.txt", "80-virtual", "90-real")
    assert "not on later GPUs, because code in libsparse.so has no PTX" in tiny.run("build").stderr
    (wheel,) = tiny.out.glob("*cuda13*")
    assert manifest_of(wheel)["architectures"] == {"cubins": [90], "ptx": []}


def test_an_assembly_file_leaves_the_stack_as_it_is_unless_it_asks(tiny, tmp_path):
    tiny.write("src/data.S", ".data\n.byte 1\n")
    module = "daliforge_add_module("
    tiny.edit("CMakeLists.txt", module, f"enable_language(ASM)\n{module}src/data.S ")
    with zipfile.ZipFile(tiny.build()[0]["wheel"]) as wheel:
        (name,) = (name for name in wheel.namelist() if "_native" in name)
        assert not read_elf(tmp_path / wheel.extract(name, tmp_path)).executable_stack
    tiny.write("src/data.S", '.section .note.GNU-stack,"x",%progbits\n')
    assert "data.S needs an executable stack" in tiny.build(status=1)[0]["error"]


def test_a_flag_for_this_machines_processor_however_it_arrives(tiny):
    def refusal(**options):
        return tiny.build(status=1, **options)[0]["error"]

    tiny.with_kernel().configure(device_flags=["-Xcompiler=-O2,-march=native"])
    assert "-march=native would tie the wheel" in refusal()
    tiny.configure(device_flags=[], cxx_flags=["-mtune=generic", "-DNOTE=-march=native"])
    tiny.write("flags.txt", "-march=native")
    own = "set_property(SOURCE src/module.cc PROPERTY COMPILE_OPTIONS $ENV{OWN})\n"
    tiny.edit("CMakeLists.txt", MODULE, own + MODULE)
    assert refusal(env={"OWN": f"@{tiny.root}/flags.txt"}).count("src/module.cc") == 1
    (result,) = tiny.build(env={"CXXFLAGS": "-march=native"})
    assert tiny.value(result) == 0


@pytest.mark.parametrize(
    ("flags", "is_native"),
    [
        *((one, True) for one in ("-mcpu=native+sve", "-arch native", "--offload-arch=native")),
        *((one, True) for one in ("--gpu-architecture=native", "-xHost")),
        *((one, False) for one in ("-march=x86-64-v3", "-mtune=native", "-o _native.so")),
    ],
)
def test_the_spellings_of_such_a_flag(flags, is_native):
    assert bool(NATIVE.search(flags)) == is_native


def test_a_wheel_that_fails_does_not_reach_the_wheelhouse(tiny):
    leak = "target_link_options(_native PRIVATE -Wl,-rpath,/opt/leak)\n"
    tiny.edit("CMakeLists.txt", "target_compile", f"{leak}target_compile")
    assert "RPATH '/opt/leak'" in tiny.build(status=1)[0]["error"]
    assert not list(tiny.out.glob("*cuda13*"))
