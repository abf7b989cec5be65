"""Every test in the tree is run: none hides in a folder that pytest skips."""

import sys

import pytest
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
