"""`daliforge audit`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.output import JsonFlag, print_json
from daliforge.project.config import find_project
from daliforge.release.pinned_dali import libraries_for, libraries_in
from daliforge.release.wheels import find_wheels
from daliforge.wheel.audit import Report, audit
from daliforge.wheel.contents import Contents


def command(
    wheels: Annotated[
        list[Path], typer.Argument(metavar="WHEEL...", help="Wheels, or folders of them.")
    ],
    dali: Annotated[
        Path | None,
        typer.Option(
            metavar="WHEEL|DIR",
            help="The DALI to check symbols against. Default: the one that each wheel pins.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check wheels' GPU code, linking, tags and requirements."""
    paths = [wheel for path in wheels for wheel in find_wheels(path)]
    libraries = libraries_in(dali) if dali else _pinned_libraries
    reports = [audit(path, libraries) for path in paths]
    if as_json:
        print_json([{**asdict(report), "wheel": str(report.wheel)} for report in reports])
    else:
        print("\n\n".join(map(_describe, reports)))
    if any(report.problems for report in reports):
        raise typer.Exit(1)


def _pinned_libraries(contents: Contents) -> Path:
    return libraries_for(find_project(Path.cwd()), contents)


def _describe(report: Report) -> str:
    code = [
        ("platform", report.manylinux or "no native code for manylinux"),
        ("cubins", ", ".join(map(str, report.cubins)) or "none"),
        ("ptx", ", ".join(map(str, report.ptx)) or "none"),
    ]
    rows = [
        # A wheel that could not be read may well have native code.
        *(code if report.manylinux or not report.problems else ()),
        *(("note", note) for note in report.notes),
        *(("PROBLEM", problem) for problem in report.problems),
    ]
    verdict = "FAILED" if report.problems else "ok"
    lines = [f"{report.wheel}: {verdict}", *(f"  {key:<9}{text}" for key, text in rows)]
    # Escape control characters, so that text from a wheel cannot control the terminal.
    return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)
