"""`daliforge publish`."""

from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.index import WheelhouseArgument, WithDaliFlag, gather
from daliforge.cli.output import JsonFlag, print_json, say
from daliforge.release.publish.server import Server
from daliforge.release.publish.upload import publish
from daliforge.wheel.variants import variant_wheels


def command(
    wheelhouse: WheelhouseArgument,
    repository_url: Annotated[
        str,
        typer.Option(metavar="URL", envvar="TWINE_REPOSITORY_URL", help="The upload address."),
    ],
    require_report: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Publish only if each native wheel passed in one of these device reports. A "
            "folder means all the reports in it. Repeatable.",
        ),
    ] = None,
    index_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Where the server lists its files. Default: URL/simple or +simple."
        ),
    ] = None,
    tag: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Publish only if this git tag is the wheels' version."),
    ] = None,
    with_dali: WithDaliFlag = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, but upload nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Upload wheels to Artifactory, devpi, pypiserver or GitLab."""
    server = Server(repository_url, index_url)
    wheels = gather(wheelhouse, with_dali=with_dali)
    if variant_wheels(wheelhouse):
        say("The wheel variants are left out, since index servers do not accept them yet.")
    reports = require_report or ()
    sent, checked = publish(wheels, server, reports=reports, tag=tag, dry_run=dry_run, say=say)
    count = f"{len(sent)} of {len(wheels)} wheels to {server.url}"
    if as_json:
        outcome = {"uploaded": sent, "dry_run": dry_run, "checked": checked}
        print_json({"format": 1, "repository": server.url, **outcome})
    elif dry_run or checked:
        print(f"{'Would upload' if dry_run else 'Uploaded'} {count}")
    else:
        print(f"Sent {count}, but could not check that they arrived.")
