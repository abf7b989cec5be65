"""`daliforge ci`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from daliforge.cli.matrix import current_project
from daliforge.cli.output import OnlyOption, ProcessorOption, say
from daliforge.release.ci import github, gitlab
from daliforge.release.ci.pipeline import make_pipeline
from daliforge.support.files import replacing
from daliforge.support.paths import require_out_file


class Service(str, Enum):
    github = "github"
    gitlab = "gitlab"


def command(
    service: Service,
    only: OnlyOption = None,
    processor: ProcessorOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    repository_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where to publish. Default: the variable REPOSITORY_URL."),
    ] = None,
    runner: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=LABELS",
            help="The runner labels for a role: cpu, a vendor or a platform. Add -sdk to the "
            "role for its build jobs. Repeatable.",
        ),
    ] = None,
    install: Annotated[
        str | None,
        typer.Option(
            metavar="REQUIREMENT", help="How jobs get daliforge. Default: the URL it came from."
        ),
    ] = None,
) -> None:
    """Write a pipeline that builds each target, tests it on a device and publishes."""
    if out:
        require_out_file(out)
    pipeline = make_pipeline(
        current_project(), install, repository_url, runner or (), only or (), processor or (), say
    )
    text = (github.render if service is Service.github else gitlab.render)(pipeline)
    if out is None:
        print(text, end="")
        return
    with replacing(out) as draft:
        draft.write_text(text, encoding="utf-8")
    say(f"Wrote {out}, for the {len(pipeline.builds)} targets of {pipeline.name}.")
