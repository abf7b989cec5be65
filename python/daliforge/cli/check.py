"""`daliforge check`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from daliforge.builder.check import Outcome, check_variant, variants_to_check
from daliforge.builder.kit.declarations import require_same
from daliforge.builder.request import Request
from daliforge.builder.sources import require_cmake_lists
from daliforge.cli.matrix import current_project
from daliforge.cli.output import JsonFlag, OnlyOption, print_json, print_table, say
from daliforge.support.paths import require_cache


def command(
    dali: Annotated[
        str | None,
        typer.Option(
            metavar="RANGE", help='A range such as ">=1.34,<3". Default: the declared releases.'
        ),
    ] = None,
    only: OnlyOption = None,
    json: JsonFlag = False,
) -> None:
    """Find out which DALI releases the project compiles against. Nothing is packaged."""
    project = current_project()
    variants = variants_to_check(project, dali, only or ())
    require_cache()
    require_cmake_lists(project)
    request, outcomes = Request(project, out=Path()), []
    for variant in variants:
        say(f"[{variant.target}] compiling")
        outcomes.append(check_variant(request, variant, named=bool(only)))
    if json:
        print_json([_document(outcome) for outcome in outcomes])
    else:
        _print(outcomes)
    require_same({one.target: one.operators for one in outcomes if one.status == "passed"})
    statuses = {outcome.status for outcome in outcomes}
    if "failed" in statuses or "passed" not in statuses:
        raise typer.Exit(1)


def _document(outcome: Outcome) -> dict[str, str | None]:
    return {
        "platform": outcome.platform,
        "dali": outcome.dali,
        "status": outcome.status,
        "error": str(outcome.error) if outcome.error else None,
        "log": str(outcome.log),
    }


def _print(outcomes: list[Outcome]) -> None:
    """Print a table with each run's first error, and then each distinct run's errors in full."""
    errors = [str(one.error or "") for one in outcomes]
    rows = zip(outcomes, errors, strict=True)
    print_table(
        ("platform", "dali", "status", "first error"),
        ((one.platform, one.dali, one.status, error.partition("\n")[0]) for one, error in rows),
    )
    for error in dict.fromkeys(filter(None, errors)):
        alike = [one for one in outcomes if str(one.error) == error]
        text = "\n".join([error, *(f"Log: {one.log}" for one in alike if one.status == "failed")])
        print(f"\n{', '.join(one.target for one in alike)}:\n{textwrap.indent(text, '    ')}")
