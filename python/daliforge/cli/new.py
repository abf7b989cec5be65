"""`daliforge new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from daliforge.scaffold.new import create_project


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder.")],
    name: Annotated[
        str | None, typer.Option(help="The distribution's name. Default: the folder's.")
    ] = None,
) -> None:
    """Start an operator project, with one tested CPU and GPU operator."""
    print(f"Created {create_project(folder, name)}. Next:\n")
    print(f"    cd {shlex.quote(str(folder))}")
    print('    pip install -e ".[test]"    # or: uv sync')
    print("    pytest                      # or: uv run pytest")
    print("    daliforge build             # the wheels to release")
