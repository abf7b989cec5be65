"""Declarations that are refused, and how a build gets the others from the compiled code."""

import json
import re
import sys

import pytest
from builds import host_compiler
from support import ROOT, daliforge, run
from tiny import DALI, Tiny

from daliforge.builder.kit.declarations import read_operators, require_same
from daliforge.builder.kit.wrappers import add_wrappers
from daliforge.errors import UsageError

FIELDS = 'Input<float, 2> image{"image", "In."}; Output<float, 2> output{"out", "Out."};'
ELEMENT = "DALIFORGE_HOST_DEVICE float Element(int y, int x) const { return image(y, x); }"


def declaration(members):
    start = "#include <daliforge/operator.h>\nusing namespace daliforge;"
    return f'{start}\nstruct Op {{\n{members}\n}};\nDALIFORGE_OPERATOR(Op, "Help.");\n'


def field(name, role="argument", **changes):
    plain = {"help": "", "types": ["float32"], "extent": 1, "required": True, "default": None}
    flags = dict.fromkeys(("per_sample", "list", "private"), False)
    return {"role": role, "name": name, **plain, **flags, **changes}


IN, OUT = field("x", "input"), field("y", "output")


def operator(*more, name="Op", fields=(IN, OUT)):
    flags = {"in_pipeline": True, "private": False, "random": False}
    place = {"file": "./cpp/op.cu", "line": 7}
    return {"name": name, "help": "", **flags, **place, "fields": [*fields, *more]}


def read(folder, *operators):
    (folder / "declared.json").write_text(json.dumps(operators))
    return read_operators(folder, folder)


@pytest.mark.parametrize(
    ("message", "operators"),
    [
        ("'device' cannot be a field's name", [operator(field("device"))]),
        ("'lambda' cannot be a field's name", [operator(field("lambda"))]),
        ("'a-b' cannot be a field's name", [operator(field("a-b"))]),
        ("'' cannot be a field's name", [operator(field(""))]),
        ("'_kit' cannot be a field's name", [operator(field("_kit"))]),
        ("two fields named 'x'", [operator(field("x"))]),
        ("at least one output", [operator(fields=[IN])]),
        ("needs a first input", [operator(fields=[OUT])]),
        ("after an optional", [operator(field("a", "input", required=False), field("b", "input"))]),
        ("'load' cannot be an operator's", [operator(name="Load")]),
        ("'class' cannot be an operator's", [operator(name="Class")]),
        ("declare the operator to_rgb", [operator(name="ToRgb"), operator(name="ToRGB")]),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_line(tmp_path, message, operators):
    with pytest.raises(UsageError, match=f"{re.escape(str(tmp_path))}/cpp/op.cu:7.*{message}"):
        read(tmp_path, *operators)


@pytest.mark.parametrize(
    ("message", "other"),
    [
        ("the operator Op is present in b, but absent in c", []),
        ("the argument 'm' of Op is absent in b", [operator(field("n"), field("m"))]),
        ("the argument 'n' of Op is present in b, but absent in c", [operator()]),
        ("'default' of the argument 'n' of Op is .NaN. in b", [operator(field("n", default=[1]))]),
    ],
)
def test_the_difference_between_variants_is_named(tmp_path, message, other):
    a, b = (read(tmp_path, operator(field("n", default=[float("nan")]))) for _ in range(2))
    require_same({"a": a, "b": b})
    with pytest.raises(UsageError, match=message):
        require_same({"a": a, "b": b, "c": read(tmp_path, *other)})


def test_a_packages_own_functions_are_kept_and_the_rest_exported(tmp_path):
    operators = read(tmp_path, operator(), operator(name="Other"))
    package = tmp_path / "package"
    package.mkdir()
    (package / "_runtime").symlink_to(ROOT / "python" / "daliforge" / "runtime")
    (package / "__init__.py").write_text("def op(): pass")
    add_wrappers(operators, package)
    script = "from package import *; print(op.__module__, other.__module__, fn.op.__module__)"
    said = run(sys.executable, "-c", script, cwd=tmp_path).stdout
    assert said.split() == ["package", "package._operators", "package._operators.fn"]
    (package / "_operators" / "__init__.py").write_text("mine = True")
    with pytest.raises(UsageError, match="has its own _operators"):
        add_wrappers(operators, package)


@pytest.mark.slow
def test_a_field_that_only_one_variant_has_gives_no_shim(tmp_path):
    tiny = Tiny.create(tmp_path)
    tiny.write("patches/acme/vendor.toml", f'releases = {{ cuda13 = ["{DALI}"] }}\n')
    tiny.settings["platforms"]["acme-cuda13"] = {"dali": [DALI], "arch": [90]}
    tiny.configure(pins=[tiny.pin, {**tiny.pin, "platform": "acme-cuda13"}])
    tiny.write("acme-cuda13.json", json.dumps([operator()]))
    tiny.write("cuda13.json", json.dumps([operator(field("n"))]))
    copy = "file(GENERATE OUTPUT declared.json INPUT ${DALIFORGE_PLATFORM}.json)"
    tiny.edit("CMakeLists.txt", "target_compile", f"{copy}\ntarget_compile")
    said = tiny.run("build", status=2).stderr
    assert re.search("the argument 'n' of Op is .*absent in acme-cuda13", said)
    assert not list(tiny.out.glob("*-any.whl"))


NEEDS_LIBRARIES = """
#include <cuda.h>
#include <cstdlib>
#include <stdexcept>
const char *HelpFromLibrary();
int StartDriver() { return cuInit(0); }
int devices, status = cudaGetDeviceCount(&devices);
bool started = std::getenv("FAIL") ? throw std::runtime_error("no camera") : true;
"""


@pytest.mark.slow
def test_operators_are_described_with_their_libraries_but_without_a_driver(small_project):
    members = 'Text mode{"mode", HelpFromLibrary()};' + FIELDS + ELEMENT
    source = declaration(members).replace("struct Op", f"{NEEDS_LIBRARIES}struct Op")
    (small_project / "cpp" / "op.cc").write_text(source)
    (small_project / "cpp" / "far.cc").write_text('const char *far = "Far.";')
    near = "extern const char *far; const char *HelpFromLibrary() { return far; }"
    (small_project / "cpp" / "near.cc").write_text(near)
    cmake = small_project / "CMakeLists.txt"
    cmake.write_text(
        cmake.read_text().replace("cpp/brighten.cu", "cpp/op.cc LINK CUDA::cuda_driver")
        + "add_library(near SHARED cpp/near.cc)\nadd_library(far SHARED cpp/far.cc)\n"
        + "set_target_properties(far PROPERTIES LIBRARY_OUTPUT_DIRECTORY elsewhere)\n"
        + "target_link_libraries(near PRIVATE far)\ntarget_link_libraries(_native PRIVATE near)\n"
    )
    assert "_operators/fn.py" in daliforge("wrappers", cwd=small_project).stderr
    assert "mode: Far." in (small_project / "demo_ops" / "_operators" / "fn.py").read_text()
    assert "up to date" in daliforge("wrappers", cwd=small_project).stderr
    said = daliforge("wrappers", cwd=small_project, env={"FAIL": "1"}, status=1).stderr
    assert "no camera" in said and "Move that work into Setup or State" in said


MISTAKES = {
    "an operator needs a public Element": FIELDS,
    "Element must be const": FIELDS + ELEMENT.replace(" const", ""),
    "one index, or one for each axis": FIELDS + ELEMENT.replace("int x", "int x, int"),
    "Output member named `output`": FIELDS.replace("output{", "result{") + ELEMENT,
    "one index for each dimension": FIELDS + ELEMENT.replace("image(y, x)", "image(y + x)"),
    "one side for each dimension": FIELDS + ELEMENT + "void Setup() { output.Resize(1); }",
    "write `void Setup()`": FIELDS + ELEMENT + "void Setup(int) {}",
    "write `void Sample(Threads": FIELDS + "void Sample() const {}",
    "write `static void RunCpu(": FIELDS + "void RunCpu(Cpu &) {}",
    "keep containers in State": FIELDS + ELEMENT + "~Op() {}",
    "an element type is": FIELDS + ELEMENT + 'Input<char *> text{"text", ""};',
    "an argument is a bool": FIELDS + ELEMENT + 'Argument<char> d{"d", ""};',
    "as many values as its argument": FIELDS + ELEMENT + 'Argument<int, 3> d{"d", {1, 2}, ""};',
}


@pytest.fixture(scope="module")
def compiler():
    return *host_compiler(), "-fsyntax-only", '-DDALIFORGE_PACKAGE="p"'


@pytest.mark.slow
@pytest.mark.parametrize("message", MISTAKES)
def test_a_usual_mistake_is_one_short_compiler_error(compiler, tmp_path, message):
    (tmp_path / "op.cc").write_text(declaration(MISTAKES[message]))
    said = run(*compiler, tmp_path / "op.cc", status=1).stderr
    (error,) = re.findall("error: (.*)", said)
    assert error.startswith("static assertion failed: daliforge: ")
    assert message in error
    assert len(said.splitlines()) < 20
