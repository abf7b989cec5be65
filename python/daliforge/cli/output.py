"""Results go to standard output, progress to standard error. Users' text is never markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option(
        "--only", metavar="GLOB", help="Use only the variants whose id matches. Repeatable."
    ),
]
ProcessorOption = Annotated[
    list[str] | None,
    typer.Option(
        "--processor", metavar="x86_64|aarch64", help="Only wheels for this processor. Repeatable."
    ),
]


def say(message: str) -> None:
    """Report progress."""
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut or wrapped, so that file names can be copied."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
