"""Reading a declaration for its wrappers, and what the compiler says of the usual mistakes."""

import inspect
import re
import sys
import types

import pytest
from builds import host_compiler
from support import ROOT, daliforge, run

from daliforge.builder.kit.declarations import DeclarationError, operators_in
from daliforge.builder.kit.wrappers import add_wrappers, render
from daliforge.builder.operators import declared_operators
from daliforge.project.config import load_project

FIELDS = 'Input<float, 2> image{"image", "In."}; Output<float, 2> output{"out", "Out."};'
ELEMENT = "DALIFORGE_HOST_DEVICE float Element(int y, int x) const { return image(y, x); }"
AWKWARD = r'''
// DALIFORGE_OPERATOR(Commented, "No.");
#define TWICE(x) \
  DALIFORGE_OPERATOR(x, "No.")
struct RGBToGray8;
template <class T>
struct RGBToGray8 final {
 public:
  ::daliforge::Input<T, daliforge::kAnyRank> image = {"image", "Größe; {not} a // comment."};
  /* Argument<int> gone{"gone", "No."}; */
  const char *other = "Argument<int> fake{";
  char brace = '{';
  Output<T> &Result(Input<T> unused) { Argument<int> local{"local", "No."}; return output; }
  struct State { Text inner{"inner", "No."}; };
  Argument<float, 3> weights{"weights", {1, .5f, -2.5e-1}, "Ends in a backslash \\"};
  Argument<float> third{"third", 1.0f / 3, R"x(Raw """ \n)x"};
  Argument<std::int64_t> big{"big", 1'000'000, "Two " "parts."};
  Argument<int> whole{"whole", 7 / 2, "C++ truncates this."};
  Argument<int> octal{"octal", 010, "Eight."};
  PerSample<bool> flag{"flag", kConstant, "Not a literal."};
  Output<T> output{"gray", "Out."};
};
DALIFORGE_OPERATOR(RGBToGray8, "Says \"hi\"", uint8_t, daliforge::Half);
'''


def declaration(members, macro='DALIFORGE_OPERATOR(Op, "Help.");', head="struct Op"):
    start = "#include <daliforge/operator.h>\nusing namespace daliforge;"
    return f"{start}\n{head} {{\n{members}\n}};\n{macro}\n"


def read(folder, source, encoding="utf-8"):
    (folder / "op.cu").write_bytes(source.encode(encoding))
    return operators_in(folder / "op.cu")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_an_awkward_declaration_gives_the_right_function(tmp_path, encoding, newline):
    operators = read(tmp_path, AWKWARD.replace("\n", newline), encoding)
    module = types.ModuleType("wrappers")
    exec(
        render(operators)["__init__.py"].replace("from .._runtime", "from daliforge.runtime"),
        vars(module),
    )
    assert module.__all__ == ["rgb_to_gray8"]
    parameters = inspect.signature(module.rgb_to_gray8).parameters
    assert {name: one.default for name, one in parameters.items()} == {
        "image": inspect.Parameter.empty,
        "weights": (1.0, 0.5, -0.25),
        "third": 1 / 3,
        "big": 1_000_000,
        "whole": None,  # None leaves it to the compiled default.
        "octal": None,
        "flag": None,
        "stacked": False,
        "device": None,
        "stream": None,
    }
    for text in (
        'Says "hi"',
        "Größe; {not} a // comment. (uint8 or float16)",
        'Raw """ \\n',
        "backslash \\\n",
        "Two parts.",
    ):
        assert text in module.rgb_to_gray8.__doc__


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            declaration(FIELDS + 'Argument<int> n{kName, "Help."};'),
            "line 4: this Argument needs a name",
        ),
        (declaration(FIELDS + "Text mode;"), "this Text needs a name and a help text"),
        (declaration(FIELDS + 'Text t{"device", "Help."};'), "'device' cannot be a field's name"),
        (declaration(FIELDS + 'Text t{"lambda", "Help."};'), "'lambda' cannot be a field's name"),
        (declaration(FIELDS + 'Text t{"image", "Help."};'), "two fields named 'image'"),
        (declaration(FIELDS + 'Argument<double> d{"d", "Help."};'), "d cannot be of type double"),
        (declaration(FIELDS + 'Argument<int> n{"n", "text", "Help."};'), "default of n is not"),
        (
            declaration('Input<float> image{"image", "In."};'),
            "needs a first input .* and at least one output",
        ),
        (
            declaration(FIELDS + 'Input<int> a{"a", kOptional, "A."}; Input<int> b{"b", "B."};'),
            "required input after an optional",
        ),
        (declaration(FIELDS, head="struct Op : Base"), "does not define the struct Op, or .* base"),
        (declaration(FIELDS, "DALIFORGE_OPERATOR(Op, kHelp);"), "line 6: .* and a string literal"),
        (declaration(FIELDS, 'DALIFORGE_OPERATOR(Load, "");', "struct Load"), "'load' cannot be"),
    ],
    ids=lambda value: "" if "#include" in value else value,
)
def test_a_declaration_that_cannot_be_read_is_refused_with_its_line(tmp_path, source, message):
    with pytest.raises(DeclarationError, match=message):
        read(tmp_path, source)


def test_a_packages_own_functions_are_kept_and_the_rest_exported(tmp_path):
    second = declaration(FIELDS, 'DALIFORGE_OPERATOR(Other, "");', "struct Other")
    operators = read(tmp_path, declaration(FIELDS) + second)
    package = tmp_path / "package"
    package.mkdir()
    (package / "_runtime").symlink_to(ROOT / "python" / "daliforge" / "runtime")
    (package / "__init__.py").write_text("def op(): pass")
    add_wrappers(operators, package)
    script = "from package import *; print(op.__module__, other.__module__, fn.op.__module__)"
    said = run(sys.executable, "-c", script, cwd=tmp_path).stdout
    assert said.split() == ["package", "package._operators", "package._operators.fn"]
    (package / "_operators" / "__init__.py").write_text("mine = True")
    with pytest.raises(DeclarationError, match="has its own _operators"):
        add_wrappers(operators, package)


def test_only_the_projects_own_operators_count(small_project):
    names = {one.name for one in declared_operators(load_project(small_project))}
    (small_project / "vendored").mkdir()
    (small_project / "vendored" / "pyproject.toml").touch()
    read(small_project / "vendored", declaration(FIELDS))
    read(small_project / "cpp", declaration(FIELDS))
    assert {one.name for one in declared_operators(load_project(small_project))} == {*names, "Op"}
    assert "_operators/fn.py" in daliforge("wrappers", cwd=small_project).stderr
    assert "up to date" in daliforge("wrappers", cwd=small_project).stderr
    read(small_project, declaration(FIELDS))
    assert "declare the operator op" in daliforge("wrappers", cwd=small_project, status=2).stderr


MISTAKES = {
    "needs a public Element, Sample or RunCpu": FIELDS,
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
    "an argument is a bool": FIELDS + ELEMENT + 'Argument<double> d{"d", ""};',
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
