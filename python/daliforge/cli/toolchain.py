"""`daliforge toolchain`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.build import DebianMirror
from daliforge.cli.output import JsonFlag, OnlyOption, ProcessorOption, print_json, print_table, say
from daliforge.errors import MissingSdkError
from daliforge.project.choose import Overrides, choose_for_processors, declaring
from daliforge.project.config import find_project
from daliforge.support.network import Network
from daliforge.support.paths import require_cache
from daliforge.toolchain import cuda_libraries
from daliforge.toolchain.inventory import inventory
from daliforge.toolchain.resolve import resolve
from daliforge.toolchain.tools import build_tools

command = typer.Typer(help="List or provision the pinned compilers.", no_args_is_help=True)


@command.command("list")
def list_toolchains(json: JsonFlag = False) -> None:
    """Show each pinned toolchain, and whether it is in the cache."""
    entries = inventory()
    if json:
        print_json([{**vars(entry), "path": str(entry.path)} for entry in entries])
        return
    rows = ((one.name, one.source, one.path if one.installed else "-") for one in entries)
    print_table(("toolchain", "source", "installed at"), rows)


@command.command()
def install(
    platforms: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PLATFORM]...", help="For example, cuda12. Default: the project's."
        ),
    ] = None,
    only: OnlyOption = None,
    processor: ProcessorOption = None,
    compiler: Annotated[str | None, typer.Option(help="As for `build`.")] = None,
    debian_mirror: DebianMirror = None,
) -> None:
    """Download the compilers now instead of on first use, for example for a CI image."""
    named = [*(platforms or ()), *(only or ())]
    project = declaring(find_project(Path.cwd()), named)
    variants = choose_for_processors(
        project, named, project.settings.python, Overrides(compiler=compiler), processor or (), say
    )
    require_cache()
    build_tools(sys.stderr)
    rows, libraries = [], project.settings.cuda_libraries
    for (platform, _), variant in {(one.platform, one.processor): one for one in variants}.items():
        try:
            with Network(debian_mirror=debian_mirror).in_force():
                toolchain = resolve(variant, sys.stderr)
                cuda_libraries.provide(variant, toolchain, libraries, sys.stderr)
        except MissingSdkError as error:
            if named:
                raise
            say(f"[{platform}] skipped: {error.cause}")
        else:
            rows.append((platform, f"{toolchain.compiler} {toolchain.version}", toolchain.root))
    print_table(("platform", "compiler", "installed at"), rows)
