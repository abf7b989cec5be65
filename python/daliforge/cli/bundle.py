"""`daliforge bundle`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.output import OnlyOption, ProcessorOption, say
from daliforge.project.choose import processors_of
from daliforge.project.config import find_project
from daliforge.project.values import PROCESSORS
from daliforge.release.verify.bundle import make_bundle
from daliforge.release.verify.test_wheels import find_natives


def command(
    wheelhouse: Annotated[Path, typer.Argument(help="The folder that `build` wrote.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The bundle's folder.")],
    only: OnlyOption = None,
    processor: ProcessorOption = None,
) -> None:
    """Make a folder that installs and tests wheels on an offline host."""
    natives = find_natives(wheelhouse, only or (), processors_of(processor or (), PROCESSORS))
    script = make_bundle(natives, find_project(Path.cwd()), out, say)
    say("Copy the folder to the host, and run this there:")
    print(shlex.join([str(script), "--require-gpu"]))
