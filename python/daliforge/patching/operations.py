"""Check, apply, revert or print a series of patches, on a header tree or a checkout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from daliforge.errors import DaliforgeError
from daliforge.patching.draft import Draft, Files, encode
from daliforge.patching.dry_run import (
    ALREADY_APPLIED,
    APPLIES,
    DryRun,
    History,
    Outcome,
    try_series,
)
from daliforge.patching.git import render_diff
from daliforge.patching.layout import Layout
from daliforge.patching.record import AppliedPatch, changes_between, read_record, record_files
from daliforge.patching.series import Patch

APPLIED = "applied"
REVERTED = "reverted"
NOT_APPLIED = "not applied"
UNRECORDED = (
    "\nIf it was applied some other way, revert it first, with `daliforge patch revert` or "
    "`git apply -R`. If the other place is DALI's own code, give the diff more context (-U10)."
)


def check_series(
    tree: Path, patches: Sequence[Patch], dali_version: str, history: History = "unknown"
) -> tuple[Outcome, ...]:
    """What `apply_series` would do. Nothing is written."""
    return tuple(try_series(tree, patches, dali_version, history).outcomes)


def apply_series(
    tree: Path, patches: Sequence[Patch], dali_version: str, history: History = "unknown"
) -> tuple[Outcome, ...]:
    """Apply all of the series that is not in `tree` yet, or raise and change nothing."""
    run = _without_conflicts(try_series(tree, patches, dali_version, history), dali_version)
    is_withdrawing = run.reverted - {entry.name for entry in run.entries}
    if is_withdrawing or any(outcome.status == APPLIES for outcome in run.outcomes):
        _commit(run.draft, run.draft.changes, [*run.others, *run.entries])
    return tuple(
        replace(one, status=APPLIED) if one.status == APPLIES else one for one in run.outcomes
    )


def revert_series(tree: Path, patches: Sequence[Patch], dali_version: str) -> tuple[Outcome, ...]:
    """Revert the series, including patches since removed from it. A conflict changes nothing."""
    patches = [*patches, *_dropped(tree, patches)]
    run = try_series(tree, patches, dali_version, "patched")
    # A patch that was reverted does not have to apply again.
    run.outcomes = [
        Outcome(one.patch, REVERTED, one.detail * (one.status == ALREADY_APPLIED))
        if one.patch.name in run.reverted
        else replace(one, status=NOT_APPLIED if one.status == APPLIES else one.status)
        for one in run.outcomes
    ]
    _without_conflicts(run, dali_version)
    _commit(run.draft, run.unpatched, run.others)
    return tuple(run.outcomes)


def series_diff(tree: Path, patches: Sequence[Patch], dali_version: str) -> bytes:
    """One diff from the unpatched tree to the patched one, whichever of them `tree` is."""
    run = _without_conflicts(try_series(tree, patches, dali_version, "unknown"), dali_version)
    changes = changes_between(run.draft, run.unpatched, run.draft.changes)
    return encode("".join(render_diff(one.path, one.before, one.after) for one in changes))


def _dropped(tree: Path, patches: Sequence[Patch]) -> list[Patch]:
    """Empty stand-ins for the applied patches that their folder's series no longer lists."""
    folders = {patch.series.parent.name: patch.series for patch in patches}
    return [
        Patch(entry.name, "It is no longer in the series.", "headers", "", (), "", folders[folder])
        for entry in read_record(Draft(Layout.of(tree)))
        if (folder := entry.name.partition("/")[0]) in folders
        and all(patch.name != entry.name for patch in patches)
    ]


def _commit(draft: Draft, changes: Files, entries: Sequence[AppliedPatch]) -> None:
    draft.changes = {**changes, **record_files(draft.layout, entries)}
    draft.commit()


def _without_conflicts(run: DryRun, dali_version: str) -> DryRun:
    if run.conflicts:
        hint = UNRECORDED if any(one.may_be_applied for one in run.conflicts) else ""
        raise DaliforgeError(
            "\n".join(
                f"Patch {one.patch.name} conflicts with DALI {dali_version}:\n"
                + indent(one.detail, "  ")
                for one in run.conflicts
            ),
            "Nothing was changed. Fix the patch, port it with `daliforge patch refresh`, or "
            'limit it in its series.toml to the releases that need it, as in dali = "<2".' + hint,
        )
    return run
