"""`daliforge patch`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from daliforge.cli.output import JsonFlag, print_json, say
from daliforge.patching import operations
from daliforge.patching.dry_run import CONFLICTS, Outcome
from daliforge.patching.refresh import Release, refresh_series
from daliforge.patching.series import Patch, named_series
from daliforge.project.config import find_project
from daliforge.source.headers import released_headers

command = typer.Typer(
    no_args_is_help=True, help="Check, apply, revert, print or refresh a vendor's patches."
)

Tree = Annotated[
    Path, typer.Argument(help="A checkout with its submodules, an unpacked wheel, or its headers.")
]
Vendor = Annotated[
    str, typer.Option("--vendor", metavar="NAME", help="A folder under patches/, such as ppu.")
]
Dali = Annotated[str, typer.Option("--dali", metavar="VERSION", help="The tree's DALI release.")]


@command.command()
def check(tree: Tree, vendor: Vendor, dali: Dali, json: JsonFlag = False) -> None:
    """Say what each patch would do, and change nothing. Exits 1 if one conflicts."""
    _report(operations.check_series(tree, _series(vendor), dali), json)


@command.command()
def apply(tree: Tree, vendor: Vendor, dali: Dali, json: JsonFlag = False) -> None:
    """Apply the whole series, or nothing if a patch conflicts. A second run changes nothing."""
    _report(operations.apply_series(tree, _series(vendor), dali), json)


@command.command()
def revert(tree: Tree, vendor: Vendor, dali: Dali, json: JsonFlag = False) -> None:
    """Revert the series. Other changes to the files are kept."""
    _report(operations.revert_series(tree, _series(vendor), dali), json)


@command.command()
def diff(tree: Tree, vendor: Vendor, dali: Dali) -> None:
    """Print the series as one unified diff, for `git apply` in the tree's top folder."""
    text = operations.series_diff(tree, _series(vendor), dali)
    sys.stdout.buffer.write(text)
    if not text:
        say("No patch of the series changes this tree.")


@command.command()
def refresh(
    vendor: Vendor,
    old: Annotated[
        str, typer.Option("--from", metavar="VERSION", help="The release the diffs apply to.")
    ],
    dali: Annotated[str, typer.Option(metavar="VERSION", help="The release to port them to.")],
    tree: Annotated[
        Path | None, typer.Argument(help="A tree of that release. Default: NVIDIA's headers.")
    ] = None,
    from_tree: Annotated[
        Path | None, typer.Option(help="A tree of the older release. Default: NVIDIA's headers.")
    ] = None,
    patch: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Refresh only this diff. Repeatable.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Port the series' diffs to a newer release. Exits 1 if one conflicts."""
    patches, project = _series(vendor), find_project(Path.cwd())
    before, after = (
        Release(version, folder)
        if folder
        else Release(version, released_headers(project, version), "pristine")
        for version, folder in ((old, from_tree), (dali, tree))
    )
    _report(list(refresh_series(patches, before, after, patch or ())), json)


def _series(vendor: str) -> tuple[Patch, ...]:
    patches = named_series(find_project(Path.cwd()), vendor)
    if not patches:
        say(f"There are no patches for {vendor}.")
    return patches


def _report(outcomes: Sequence[Outcome], json: bool) -> None:
    if json:
        print_json([_document(outcome) for outcome in outcomes])
    for outcome in () if json else outcomes:
        print(f"{outcome.patch.name}: {outcome.status}")
        if outcome.detail:
            print(indent(outcome.detail, "  "))
    if any(outcome.status == CONFLICTS for outcome in outcomes):
        raise typer.Exit(1)


def _document(outcome: Outcome) -> dict[str, str]:
    patch = outcome.patch
    about = {"name": patch.name, "why": patch.why, "sha256": patch.sha256}
    return about | {"status": outcome.status, "detail": outcome.detail}
