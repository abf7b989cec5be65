"""`daliforge test`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.output import JsonFlag, OnlyOption, ProcessorOption, print_json, print_table, say
from daliforge.errors import UsageError
from daliforge.project.choose import processors_of
from daliforge.project.config import find_project
from daliforge.release.verify.target_tests import Options, Result, run_tests
from daliforge.release.verify.test_wheels import find_natives
from daliforge.support.paths import require_out


def command(
    wheelhouse: Annotated[Path, typer.Argument(help="The folder that `build` wrote.")],
    pytest_arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- PYTEST ARGS]", help="Passed on to pytest, such as -k crop."),
    ] = None,
    only: OnlyOption = None,
    processor: ProcessorOption = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Fail if a device test is skipped.")
    ] = False,
    reports: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for reports, JUnit files and logs.")
    ] = Path("reports"),
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Make the environments again, instead of reusing them.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Run each native wheel's tests in a clean environment."""
    require_out(reports, "--reports")
    cpus, project = processors_of(processor or ()), find_project(Path.cwd())
    natives = find_natives(wheelhouse, only or (), cpus)
    if require_gpu and any(native.is_foreign for native in natives):
        raise UsageError(
            "Wheels for another processor run under an emulator here, which has no GPU.",
            "Leave out --require-gpu, or run the tests on a machine with that processor.",
        )
    for cpu in {one.manifest.processor for one in find_natives(wheelhouse, only or ())} - {*cpus}:
        say(f"The wheels for {cpu} are left out. To test them too, pass --processor {cpu}.")
    results, options = [], Options(require_gpu, fresh, pytest_arguments or ())
    for native in natives:
        say(f"[{native.variant}] testing {native.path.name}")
        results.append(result := run_tests(native, project, reports, options))
        if result.error:
            say(f"{textwrap.indent(result.error, '    ')}\n    log: {result.log}")
    rows = [_row(result) for result in results]
    if json:
        print_json(rows)
    else:
        cells = (["-" if cell is None else cell for cell in row.values()] for row in rows)
        print_table(list(rows[0]), cells)
    if any(result.error for result in results):
        raise typer.Exit(1)


def _row(result: Result) -> dict[str, object]:
    report = result.report
    device = report.devices[0].name if report and report.devices else None
    counts = ("passed", "failed", "skipped")
    return {
        "variant": result.native.variant,
        "status": "failed" if result.error else "passed",
        **{count: getattr(report.tests, count) if report else None for count in counts},
        "device": f"emulated {report.processor}" if report and report.emulated else device,
        "report": str(result.report_path) if report else None,
    }
