"""`daliforge cache`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from daliforge.builder.fill import fill_cache
from daliforge.builder.request import Request
from daliforge.cli.build import DebianMirror
from daliforge.cli.matrix import current_project
from daliforge.cli.output import JsonFlag, OnlyOption, ProcessorOption, print_json, print_table, say
from daliforge.errors import MissingSdkError
from daliforge.project.choose import Overrides, choose_for_processors
from daliforge.support import cache
from daliforge.support.network import Network
from daliforge.support.paths import cache_root, require_cache

command = typer.Typer(help="Show, fill or prune the cache.", no_args_is_help=True)


@command.command("list")
def list_entries(json: JsonFlag = False) -> None:
    """Show each entry of the cache, with its size and when it was last used."""
    entries = cache.entries()
    if json:
        print_json([_document(entry) for entry in entries])
        return
    rows = [
        (one.name, _size(one.size), f"{one.days_unused:.0f}", one.kept_for or "") for one in entries
    ]
    print_table(("entry", "size", "days unused", "kept for"), rows)
    print(f"{_size(sum(entry.size for entry in entries))} in {cache_root()}")


@command.command()
def fill(
    only: OnlyOption = None,
    processor: ProcessorOption = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="X.Y", help="Only for this Python. Default: all of the project's."),
    ] = None,
    arch: Annotated[str | None, typer.Option(help="As for `build`.")] = None,
    compiler: Annotated[str | None, typer.Option(help="As for `build`.")] = None,
    debian_mirror: DebianMirror = None,
    locked: Annotated[bool, typer.Option("--locked", help="Never write daliforge.lock.")] = False,
) -> None:
    """Download all that the project needs, so that `build --offline` works."""
    require_cache()
    network = Network(debian_mirror=debian_mirror)
    project = current_project(locked, network)
    request = Request(project, Path(), locked=locked, network=network)
    pythons = python or project.settings.python
    overrides = Overrides(arch, compiler)
    for variant in choose_for_processors(
        project, only or (), pythons, overrides, processor or (), say
    ):
        try:
            fill_cache(request, variant, sys.stderr)
        except MissingSdkError as error:
            if only:
                raise
            say(f"[{variant.label}] skipped: {error.cause}")
        else:
            print(f"{variant.label} can be built offline.")


@command.command()
def prune(
    older_than: Annotated[
        float, typer.Option(metavar="DAYS", min=0, help="Delete what was unused for this long.")
    ] = 30,
    everything: Annotated[bool, typer.Option("--all", help="The same as --older-than 0.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print, but delete nothing.")] = False,
) -> None:
    """Delete what has not been used lately. Running builds keep what they use."""
    freed = 0
    for entry in cache.entries():
        if not everything and entry.days_unused < older_than:
            continue
        if entry.kept_for:
            print(f"Kept {entry.name}, for {entry.kept_for}.")
        elif not cache.is_in_use(entry) if dry_run else cache.delete(entry):
            print(f"{'Would delete' if dry_run else 'Deleted'} {entry.name} ({_size(entry.size)}).")
            freed += entry.size
        else:
            print(f"Kept {entry.name}, which a running command is using.")
    print(f"{'Would free' if dry_run else 'Freed'} {_size(freed)}.")


def _document(entry: cache.CacheFolder) -> dict[str, object]:
    return {**vars(entry), "name": entry.name, "path": str(entry.path)}


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
