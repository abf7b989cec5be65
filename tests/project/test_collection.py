"""Every test in the tree is run: none hides in a folder that pytest skips."""

import sys

import pytest
import runs
from support import ROOT, run

TESTS = ROOT / "tests"


def collect(*arguments):
    options = ("--collect-only", "-q", "-p", "no:cacheprovider")
    return run(sys.executable, "-m", "pytest", *options, *arguments, cwd=ROOT).stdout


@pytest.fixture(scope="module")
def collected():
    return collect()


@pytest.mark.slow
def test_every_test_file_is_collected(collected):
    # The tests of a sample project travel in its wheels, and run there.
    projects = [path.parent for path in TESTS.rglob("pyproject.toml")] + [TESTS / "ops"]
    files = [one for one in TESTS.rglob("test_*.py") if not any(map(one.is_relative_to, projects))]
    assert len(files) > 20
    assert [path for path in files if f"{path.relative_to(ROOT)}::" not in collected] == []


def test_a_test_is_slow_by_a_fixture_that_it_uses_indirectly():
    quick = collect("-m", "not slow", "tests/wheel/test_readers.py")
    assert "test_other_unsafe_members" in quick
    assert "test_fuzz_elf" not in quick  # gpu_library, toolchain, demo_wheelhouse


@pytest.mark.parametrize(
    ("arguments", "chosen", "options"),
    [
        (["tests/wheel", "-k", "ops"], {"toolkit": ["tests/wheel"]}, ["-k", "ops"]),
        (["ppu", "tests/ops/a.py::b"], {"ops": ["tests/ops/a.py::b"], "ppu": []}, []),
        (["rocm6-gfx90a"], {"rocm6-gfx90a": []}, []),
        (["--quick"], {"toolkit": []}, ["-m", "not slow", "--quiet"]),
        (["tests", "-x"], {name: [] for name in runs.RUNS}, ["-x"]),
    ],
)
def test_the_arguments_of_ci_test_choose_the_runs(arguments, chosen, options, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert runs.select(arguments) == ({"mypy": [], **chosen}, options)


@pytest.mark.parametrize(
    ("statuses", "options", "fails"),
    [
        ((0, 0), [], False),
        ((0, 1), [], True),
        ((0, None), [], True),
        ((0, 5), [], True),
        ((0, 5), ["-ka"], False),
        ((5, 5), ["-ka"], True),
    ],
)
def test_ci_test_fails_if_any_run_does(statuses, options, fails, monkeypatch, tmp_path, capfd):
    """pytest's status 5 means that it found no test. None is an environment that cannot be made."""

    def ending_with(status):
        return lambda _: (["sh", "-c", f"echo output; exit {status:d}"], {})

    names = ("mypy", "first", "second")
    monkeypatch.setattr(
        runs, "RUNS", dict(zip(names, map(ending_with, (0, *statuses)), strict=True))
    )
    assert runs.main(options, tmp_path) == fails
    assert "#### first\noutput\n" in capfd.readouterr().out
