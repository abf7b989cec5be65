"""Every test in the tree is run: none hides in a folder that pytest skips, or in an inner suite."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from inner import InnerRuns, checks_in
from support import ROOT, Env, run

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
    projects = [path.parent for path in TESTS.rglob("pyproject.toml")]
    files = [one for one in TESTS.rglob("test_*.py") if not any(map(one.is_relative_to, projects))]
    assert len(files) > 20
    assert [path for path in files if f"{path.relative_to(ROOT)}::" not in collected] == []


@pytest.mark.slow
def test_every_test_of_an_inner_suite_is_collected(collected):
    files = sorted(TESTS.rglob("check_*.py"))
    assert files and all(map(checks_in, files))
    assert [check for check in checks_in(*files) if f"{check}]" not in collected] == []


def test_a_test_is_slow_by_a_fixture_that_it_uses_indirectly():
    quick = collect("-m", "not slow", "tests/wheel/test_readers.py")
    assert "test_other_unsafe_members" in quick
    assert "test_fuzz_elf" not in quick  # gpu_library, toolchain, demo_wheelhouse


@pytest.mark.parametrize(
    ("source", "outcome", "reason"),
    [
        ("def test_one(): assert 1 == 2", pytest.fail.Exception, "assert 1 == 2"),
        ("import no_such_module\ndef test_one(): pass", pytest.fail.Exception, "did not run"),
        ("import os\ndef test_one(): os._exit(0)", pytest.fail.Exception, "did not run"),
        ("import pytest\ndef test_one(): pytest.skip('no GPU')", pytest.skip.Exception, "no GPU"),
    ],
)
def test_an_inner_test_that_did_not_pass_is_reported(
    source, outcome, reason, tmp_path, tmp_path_factory
):
    (tmp_path / "pytest.ini").write_text("[pytest]\npython_files = check_*.py\n")
    (tmp_path / "check_it.py").write_text(source)
    callspec = SimpleNamespace(params={"check": "check_it.py::test_one"})
    item = SimpleNamespace(path=tmp_path, originalname="test_it", callspec=callspec)
    item.session = SimpleNamespace(items=[item])
    with pytest.raises(outcome, match=reason):
        InnerRuns(tmp_path_factory).verify(item, Env(Path(sys.prefix)), tmp_path)
