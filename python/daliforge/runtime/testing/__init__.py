"""`python -m <package> test`: run the project's tests against the installed wheel."""

import argparse
import importlib.util
import os
import shlex
from pathlib import Path

from ..contract.errors import DaliforgeError, UsageError
from ..contract.matrix import Matrix, read_matrix
from ..contract.report import write_report
from ..diagnose.fixes import pip_words
from ..loader import in_use
from .binding import bind
from .report import unfinished_report
from .target import PACKAGE_FOLDER


def main(argv: list[str]) -> int:
    """Exit status 0 if the tests passed, 2 if pytest's arguments are wrong, and else 1."""
    matrix = read_matrix()
    split = argv.index("--") if "--" in argv else len(argv)
    options = _parser(matrix).parse_args(argv[:split])
    # Whatever goes wrong from here on, an earlier run's pass must not remain.
    for output in filter(None, (options.report, options.junit)):
        _clear(output)
    _require_tests(matrix)
    from .recorder import Recorder  # It imports pytest.

    manifest = in_use().manifest
    wheel = bind(manifest.distribution, options.wheel) if options.report or options.wheel else None
    report = unfinished_report(manifest, wheel) if wheel and options.report else None
    if report:
        write_report(options.report, report)  # This failing report remains if the process dies.
    recorder, extra = Recorder(), argv[split + 1 :]
    status = _run_pytest(options, extra, recorder)
    if report:
        write_report(options.report, recorder.finish(report, status, extra))
    return status


def _parser(matrix: Matrix) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m {matrix.package} test",
        description="Run the operator tests against the installed wheel.",
        epilog="Arguments after -- go to pytest.",
    )
    add = parser.add_argument
    add("--require-gpu", action="store_true", help="fail if a device test is skipped")
    add("--report", type=Path, metavar="FILE", help="write the JSON report that `publish` reads")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add("--wheel", type=Path, metavar="FILE", help="the native wheel that was installed")
    return parser


def _clear(output: Path) -> None:
    """Remove an old output. A device or link, such as /dev/null, must stay, even for root."""
    if output.is_dir():
        raise UsageError(f"{output} is a folder.", "--report and --junit each name a file.")
    if output.is_file() and output.is_symlink():
        output.write_bytes(b"")
    elif output.is_file():
        output.unlink()


def _require_tests(matrix: Matrix) -> None:
    if not (PACKAGE_FOLDER / "tests").is_dir():
        raise DaliforgeError(
            f"{matrix.name} has no tests.", f"Put them in {matrix.package}/tests, and build again."
        )
    if importlib.util.find_spec("pytest") is None:
        command = shlex.join([*pip_words("install"), f"{matrix.name}[test]=={matrix.version}"])
        raise DaliforgeError("The tests need pytest.", f"Run:\n  {command}")


def _run_pytest(options: argparse.Namespace, extra: list[str], recorder: object) -> int:
    import pytest

    # No settings of the host's, or of a project in the current folder, may narrow the run.
    os.environ.pop("PYTEST_ADDOPTS", None)
    tests = str(PACKAGE_FOLDER / "tests")
    arguments = [tests, "-c", os.devnull, "--rootdir", tests, "--confcutdir", tests, "-ra"]
    arguments += ["-p", f"{__name__}.plugin", "-p", "no:cacheprovider"]
    arguments += ["--require-gpu"] * options.require_gpu
    arguments += [f"--junitxml={options.junit.absolute()}"] if options.junit else []
    status = pytest.main([*arguments, *extra], plugins=[recorder])
    codes: dict[int, int] = {pytest.ExitCode.OK: 0, pytest.ExitCode.USAGE_ERROR: 2}
    return codes.get(status, 1)
