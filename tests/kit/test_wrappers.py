"""The wrappers of a built project are what its compiled code declares."""

import ast
import json
import zipfile

import pytest

SPELLED = """
first: Any, second: Any, repeats: int, *, aliased: float=0.25, twin: float=3.0, assigned: int=8,
low: float=float('-inf'), high: float=1.4142135623730951, sharpen: bool=True,
alive: int=1152921504606846976, named: str="it's", pair: float | Sequence[float] | Any=(1.0, 0.1),
axes: Sequence[int]=(2,), dtype: object='bfloat16', width: int | None=None, stacked: bool=False,
device: Any=None, stream: Any=None
"""


@pytest.fixture(scope="module")
def env(builds):
    return builds.env_of(builds.kit_wheels("cuda13"))


def written(env, name):
    (path,) = env.root.glob(f"lib/*/site-packages/kit_ops/_operators/{name}")
    return path.read_text()


def functions(env, name):
    body = ast.parse(written(env, name)).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def test_the_wrappers_and_stubs_are_what_the_binary_declares(env):
    script = "import kit_ops._runtime as runtime; print(runtime.native().describe())"
    compiled = sorted(json.loads(env.run("-c", script).stdout), key=lambda one: one["name"])
    declared = json.loads(written(env, "declared.json"))
    names = [one.pop("function") for one in declared]
    assert declared == [
        {k: v for k, v in one.items() if k not in ("file", "line")} for one in compiled
    ]
    for module in ("__init__.py", "__init__.pyi", "fn.py", "fn.pyi"):
        found = functions(env, module)
        for name, operator in zip(names, compiled, strict=True):
            if module.startswith("fn") and not operator["in_pipeline"]:
                continue
            function = found.pop(name)
            given = function.args
            defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
            pairs = zip(given.args + given.kwonlyargs, defaults + given.kw_defaults, strict=True)
            options = ("seed", "key", "stacked", "device", "stream")
            fields = [one for one in operator["fields"] if not one["private"]]
            assert {one.arg: value is None for one, value in pairs if one.arg not in options} == {
                one["name"]: one["required"] for one in fields if one["role"] != "output"
            }
            help_text = " ".join(ast.get_docstring(function).split())
            assert all(f"{one['name']}: {one['help']}" in help_text for one in fields)
        assert not found


@pytest.mark.parametrize("module", ["__init__.py", "__init__.pyi"])
def test_every_spelling_gives_its_parameter(env, module):
    function = functions(env, module)["spelled_rgb8"]
    assert ast.unparse(function.args) == " ".join(SPELLED.split())
    help_text = ast.get_docstring(function)
    assert help_text.startswith("Computed help.") and "inner" not in help_text
    assert "Größe; {not} a // comment. (uint8 or float32 or bfloat16, 1-D)" in help_text


def test_every_spelling_can_be_called_and_a_private_operator_is_not_exported(env):
    script = """
import kit_ops, numpy
for one in (numpy.uint8([1]), numpy.float32([1])):
    print(kit_ops.spelled_rgb8(one, one, 5, twin=2, high=9).tolist())
print([hasattr(one, "spelled_part") for one in (kit_ops, kit_ops.fn, kit_ops._operators)])
"""
    assert env.run("-c", script).stdout.splitlines() == [
        "[5.0, 0.25, 2.0, 8.0, 9.0, 1.0]",
        "[5.0, 0.25, 2.0, 8.0, 9.0, 4.0]",
        "[False, False, True]",
    ]


@pytest.mark.parametrize("platform", ["cuda11", "rocm7"])
def test_every_job_builds_the_same_shim(builds, platform):
    ours, theirs = (next(builds.kit_wheels(one).glob("*-any.whl")) for one in ("cuda13", platform))
    assert "kit_ops/_operators/declared.json" in zipfile.ZipFile(ours).namelist()
    assert ours.read_bytes() == theirs.read_bytes()
