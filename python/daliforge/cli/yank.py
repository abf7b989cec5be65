"""`daliforge yank`."""

from typing import Annotated

import typer

from daliforge.cli.output import say
from daliforge.errors import UsageError
from daliforge.release.index.yank import yank


def command(
    index: Annotated[str, typer.Argument(help="The folder that `index --out` wrote.")],
    requirement: Annotated[
        str, typer.Argument(help="A release, such as my-ops==1.2.0, or one wheel's file name.")
    ],
    reason: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The reason, which installers show to their users."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Restore what was yanked.")] = False,
) -> None:
    """Withdraw a release from a static index. Only an exact pin then installs it."""
    if not undo and not (reason and reason.strip()):
        raise UsageError("--reason is missing.", "Say why, since installers show that to users.")
    names = yank(index, requirement, None if undo else reason)
    for name in names:
        say(f"{'restored' if undo else 'yanked'} {name}")
    print(f"{'Restored' if undo else 'Yanked'} {len(names)} wheel{'s' * (len(names) != 1)}.")
