"""`daliforge slim`."""

from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.output import say
from daliforge.errors import UsageError
from daliforge.project.values import parse_arch
from daliforge.support.paths import require_out
from daliforge.wheel.slim import slim


def command(
    wheel: Annotated[Path, typer.Argument(help="A DALI wheel.")],
    arch: Annotated[
        list[str], typer.Option(metavar="80,90", help="The GPU architectures to keep.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the slimmed wheel goes.")],
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="X.Y", help="A Python to keep. Repeatable. Default: all."),
    ] = None,
) -> None:
    """Shrink a DALI wheel by keeping only some GPU architectures and Python versions."""
    try:
        architectures = [parse_arch(word) for word in _words(arch)]
    except ValueError as error:
        raise UsageError(f"--arch {','.join(arch)}: {error}.") from None
    require_out(out)
    slimmed = slim(wheel, architectures, _words(python or []), out, say)
    before, after = wheel.stat().st_size, slimmed.stat().st_size
    say(f"{before / 1e6:.1f} MB to {after / 1e6:.1f} MB ({after / before:.1%})")
    print(slimmed)


def _words(values: list[str]) -> list[str]:
    return " ".join(values).replace(",", " ").replace(";", " ").split()
