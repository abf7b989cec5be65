"""`daliforge index`."""

from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.matrix import current_project
from daliforge.cli.output import JsonFlag, print_json, say
from daliforge.release.index.update import add_to_index, check_out
from daliforge.release.offline_deps import offline_wheels
from daliforge.release.wheels import find_wheels
from daliforge.wheel.variants import variant_wheels

WheelhouseArgument = Annotated[Path, typer.Argument(help="A folder of wheels, or one wheel.")]
WithDaliFlag = Annotated[
    bool, typer.Option("--with-dali", help="Also add the pinned DALI wheels and all dependencies.")
]


def gather(wheelhouse: Path, *, with_dali: bool) -> list[Path]:
    wheels = find_wheels(wheelhouse)
    if with_dali:
        say("Gathering DALI and the dependencies")
        wheels += offline_wheels(wheels, current_project())
    return wheels


def command(
    wheelhouse: WheelhouseArgument,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The index, new or existing; pip reads DIR/simple.")
    ],
    with_dali: WithDaliFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add wheels to a static package index."""
    check_out(out)
    wheels = gather(wheelhouse, with_dali=with_dali) + variant_wheels(wheelhouse)
    added = [entry.filename for entry in add_to_index(wheels, out, say)]
    for name in (name for name in added if ".override." in name):
        say(f"warning: {name} was built with overrides, and pip prefers it to the declared build.")
    url = (out.resolve() / "simple").as_uri()
    if as_json:
        print_json({"format": 1, "index_url": url, "added": added})
        return
    for name in added:
        say(f"added {name}")
    print(f"Added {len(added)} of {len(wheels)} wheels. Install with --index-url {url}")
