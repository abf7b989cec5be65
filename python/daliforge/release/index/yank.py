"""Withdraw a release from a static index (PEP 592), or restore it. No file is deleted."""

from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from daliforge.errors import UsageError
from daliforge.release.index import pages
from daliforge.release.wheels import ListedWheel, manifest_in
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.runtime.install.addresses import local_path
from daliforge.support.files import locked

EXAMPLE = "Name a release, as in my-ops==1.2.0, or one wheel's file."


def yank(index: str, wanted: str, reason: str | None) -> list[str]:
    """Mark the files that `wanted` names, or with no reason restore them. Return their names.

    A shim's release includes its native wheels.
    """
    simple = _simple_folder(index)
    with locked(simple.parent / ".index"):
        chosen = _chosen(simple, wanted)
        projects = list(dict.fromkeys(entry.project for entry in chosen))
        names = [entry.filename for entry in chosen]
        # In this order, a shim that is not yanked never depends on a yanked native wheel.
        for project in reversed(projects) if reason is None else projects:
            page = pages.read_project(simple / project)
            entries = [
                replace(entry, yanked=reason) if entry.filename in names else entry
                for entry in page.entries
            ]
            pages.write_project(simple / project, entries, page.removed)
    return names


def _simple_folder(index: str) -> Path:
    if index.startswith(("http://", "https://")):
        raise UsageError(
            "`yank` changes an index that `daliforge index` wrote, so it needs that folder.",
            "On an index server, use the server's own way to yank.",
        )
    given = (local_path(index) or Path(index)).absolute()
    for folder in (given / "simple", given):
        if pages.is_ours(folder) and any(folder.glob("*/index.json")):
            return folder
    raise UsageError(
        f"{index} is not an index that daliforge wrote.",
        "Name the folder that was given to `index --out`.",
    )


def _chosen(simple: Path, wanted: str) -> list[ListedWheel]:
    if wanted.endswith(".whl"):
        filename = Path(wanted).name
        project = WheelName.parse(filename).project
        listed = pages.read_project(simple / project).entries
        chosen = [entry for entry in listed if entry.filename == filename]
    else:
        requirement = _release(wanted)
        project = canonicalize_name(requirement.name)
        listed = pages.read_project(simple / project).entries
        chosen = _matching(listed, requirement)
        for folder in sorted(filter(pages.is_ours, simple.glob(f"{project}-*"))):
            others = _matching(pages.read_project(folder).entries, requirement)
            chosen += [one for one in others if _shim_of(folder / one.filename) == project]
    if not chosen:
        versions = ", ".join(dict.fromkeys(entry.version for entry in listed))
        has = f"It has {project} {versions}." if listed else f"It has no project {project}."
        raise UsageError(f"Nothing in {simple} matches {wanted}.", has)
    return chosen


def _release(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise UsageError(f"{text!r} is not a requirement.", EXAMPLE) from None
    if not requirement.specifier:
        raise UsageError(f"{text!r} names no version.", EXAMPLE)
    return requirement


def _matching(entries: list[ListedWheel], requirement: Requirement) -> list[ListedWheel]:
    return [one for one in entries if requirement.specifier.contains(one.version, prereleases=True)]


def _shim_of(wheel: Path) -> str | None:
    manifest = manifest_in(wheel) if wheel.exists() else None
    return canonicalize_name(manifest.name) if manifest else None
