"""Wheels of operators from the kit. tests/runs.py runs the tests that travel in them."""

import shutil
import sys

import pytest
from builds import EXAMPLE
from support import run


@pytest.fixture
def kit_env(builds):
    return lambda platform: builds.env_of(builds.kit_wheels(platform))


def package_in(env, name="kit_ops"):
    (package,) = env.root.glob(f"lib/*/site-packages/{name}")
    return package


def test_the_example_is_short_and_has_no_python():
    (source,) = (EXAMPLE / "cpp").iterdir()
    assert len(source.read_text().splitlines()) <= 35
    assert [path.read_text() for path in (EXAMPLE / "masked_ops").glob("*.py")] == [""]


def test_a_type_checker_sees_the_wrappers_and_help_needs_no_native_code(kit_env, tmp_path):
    env = kit_env("cuda13")
    (tmp_path / "use.py").write_text(
        "import kit_ops\n"
        "kit_ops.masked_crop(0, 0, (1, 2, 3, 4), fill=0.5)\n"
        "kit_ops.masked_crop(0, 0, (1, 2, 3, 4), fill='red')\n"
        "kit_ops.decode_runs(b'', oder='count-first')\n"
    )
    mypy = ("-m", "mypy", "--python-executable", env.python, "--follow-imports=silent", "use.py")
    errors = run(sys.executable, *mypy, cwd=tmp_path, status=1).stdout
    assert [line.split(":")[1] for line in errors.splitlines() if ": error" in line] == ["3", "4"]
    assert (package_in(env) / "_operators" / "fn.pyi").is_file()
    script = "import kit_ops, sys; help(kit_ops.fn.add_noise); print([*sys.modules])"
    said = env.run("-c", script).stdout
    assert 'Adds "normal" noise.' in said
    assert "values: Any shape. (float32 or float16)" in said
    assert "kit_ops_cuda13" not in said


def test_the_operators_are_in_dynamic_mode_unless_it_came_first(kit_env):
    load, dynamic = "kit_ops.load()", "import nvidia.dali.experimental.dynamic as ndd"
    use = "print(numpy.asarray(ndd.kit_ops.row_sums(numpy.int32([[1, 2], [3, 4]]))[0]))"
    env = kit_env("cuda13")
    done = env.run("-c", f"import kit_ops, numpy; {load}; {dynamic}; {use}")
    assert (done.stdout, "was imported before" in done.stderr) == ("[7 3]\n", False)
    late = env.run("-c", f"import kit_ops, numpy; {dynamic}; {load}; {use}", status=1).stderr
    assert "<string>:1: RuntimeWarning" in late
    assert "call kit_ops.load() before that import" in late


@pytest.mark.parametrize("platform", ["cuda11", "cuda13"])
def test_a_name_that_is_taken_is_an_exception(kit_env, platform, tmp_path):
    env = kit_env(platform)
    (plugin,) = package_in(env, f"kit_ops_{platform}").glob("*_plugin.so")
    script = """
import kit_ops, sys
from nvidia.dali import plugin_manager
plugin_manager.load_library(sys.argv[1])
try:
    kit_ops.load()
except ImportError as error:
    print(type(error).__name__, error)
"""
    other = shutil.copytree(plugin.parent, tmp_path / "other") / plugin.name
    said = env.run("-c", script, other).stdout
    assert said.startswith("LoadError")
    taken = said.partition("already registered ")[2].partition(".")[0].split(", ")
    assert {"kit_ops__AddNoise", "kit_ops__DecodeRuns", "kit_ops__Stretch"} <= set(taken)
    assert env.run("-c", script, plugin).stdout == ""  # The same file may be loaded twice.


def test_the_schemas_of_raw_operators_are_listed_too(ops_env):
    listed = package_in(ops_env("cuda11-dali1.34.0"), "daliforge_ops_cuda11") / "schemas.txt"
    assert {"daliforge_ops__Mix", "daliforge_ops__TakeFiles"} <= set(listed.read_text().split())
    assert "daliforge_ops__Apply" not in listed.read_text()
