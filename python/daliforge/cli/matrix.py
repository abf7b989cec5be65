"""`daliforge matrix`."""

from pathlib import Path

from daliforge.builder.matrix import describe
from daliforge.builder.request import Request
from daliforge.cli.output import JsonFlag, OnlyOption, ProcessorOption, print_json, print_table, say
from daliforge.project.choose import matching, processors_of
from daliforge.project.config import Project, find_project
from daliforge.project.lock import Lock
from daliforge.project.variants import declared_variants
from daliforge.runtime.contract.documents import encode
from daliforge.source.unpinned import lock_unpinned_releases
from daliforge.support.network import Network


def command(
    only: OnlyOption = None, processor: ProcessorOption = None, json: JsonFlag = False
) -> None:
    """List every variant that the project declares."""
    project = current_project()
    request = Request(project, out=Path())
    entries = [
        {
            **{k: v for k, v in encode(describe(request, variant)).items() if k != "processors"},
            "processor": variant.processor,
            "compiler": variant.compiler,
            "arch": variant.arch,
        }
        for cpu in processors_of(processor or (), project.settings.processors)
        for variant in matching(declared_variants(project, cpu), only or ())
    ]
    if json:
        print_json(entries)
        return
    rows = (
        (
            one["id"],
            one["distribution"],
            one["compiler"],
            ",".join(map(str, one["arch"])),
            one["processor"],
        )
        for one in entries
    )
    print_table(("variant", "distribution", "compiler", "architectures", "processor"), rows)


def current_project(locked: bool = False, network: Network | None = None) -> Project:
    """The current project. A DALI release without a pin is first recorded in the lock."""
    project = find_project(Path.cwd())
    if not Path.cwd().resolve().is_relative_to(project.root):
        say(
            "No pyproject.toml here or above has [tool.daliforge], so the toolkit's own project "
            "is used."
        )
    with (network or Network()).in_force():
        lock_unpinned_releases(project, Lock(project.lock_path, locked), say)
    return project
