"""The `daliforge` command."""

import importlib
import sys
from typing import Annotated

import typer

from daliforge import __version__
from daliforge.errors import DaliforgeError, from_os_error
from daliforge.support import passwords

# Each command is the module of its name, which defines `command`: a function or a `typer.Typer`.
COMMANDS = (
    "new",
    "matrix",
    "build",
    "check",
    "wrappers",
    "patch",
    "build-dali",
    "toolchain",
    "cache",
    "audit",
    "slim",
    "test",
    "bundle",
    "index",
    "yank",
    "publish",
    "ci",
)
CACHE_COMMANDS = frozenset(("build", "check", "build-dali", "toolchain", "cache", "test"))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"daliforge {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Build, test and publish NVIDIA DALI operator wheels for every CUDA major and vendor."""


def _application(arguments: list[str]) -> typer.Typer:
    """Only the command that was asked for is imported, which keeps start-up short."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS:
        command = importlib.import_module(f"daliforge.cli.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    try:
        if not CACHE_COMMANDS.isdisjoint(sys.argv[1:2]):
            passwords.remove_from_cache()
        _application(sys.argv[1:])(prog_name="daliforge")
    except (DaliforgeError, OSError) as error:
        failure = from_os_error(error) if isinstance(error, OSError) else error
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.exit_code)
