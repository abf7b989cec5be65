"""Work out, in memory, which patches of a series are in a tree and what the rest would do.

First, any patches of the series that are in the tree are reverted, last first. Then the whole
series is applied. So patches may build on each other, and an edited patch replaces its earlier
form.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from daliforge.errors import UsageError
from daliforge.patching.conflicts import Conflict
from daliforge.patching.diff_steps import DiffStep, diff_steps
from daliforge.patching.draft import Draft, Files, encode
from daliforge.patching.layout import Layout
from daliforge.patching.record import FOLDER, AppliedPatch, changes_between, read_record
from daliforge.patching.rules import Rule, RuleStep
from daliforge.patching.series import Patch
from daliforge.patching.unrecorded import undo_by_result

APPLIES = "applies"
ALREADY_APPLIED = "already applied"
NOT_NEEDED = "not needed"
OUT_OF_SCOPE = "out of scope"
CONFLICTS = "conflicts"

History = Literal["pristine", "unknown", "patched"]
"""What is known about a tree besides its record. It is as NVIDIA released it (pristine), or nothing
is known (unknown), or it is expected to have the series (patched).
"""
Step = RuleStep | DiffStep


@dataclass(frozen=True)
class Outcome:
    patch: Patch
    status: str
    detail: str = ""
    may_be_applied: bool = False
    """Whether it conflicts although the tree has something like its result."""

    @staticmethod
    def of_conflict(patch: Patch, conflict: Conflict) -> "Outcome":
        detail = encode(str(conflict)).decode(errors="replace")
        return Outcome(patch, CONFLICTS, detail, conflict.may_be_applied)


@dataclass
class DryRun:
    """What applying a series would do to a tree."""

    draft: Draft
    """The tree with the whole series."""
    others: list[AppliedPatch]
    """The recorded patches that belong to other series."""
    unpatched: Files = field(default_factory=dict)
    """How the tree without the series differs from the one on disk."""
    reverted: set[str] = field(default_factory=set)
    """The names of the patches that were at least partly in the tree."""
    present: dict[str, AppliedPatch] = field(default_factory=dict)
    """The patches that were completely in the tree, in their current form."""
    undecided: dict[str, Conflict] = field(default_factory=dict)
    """The patches that may or may not be in the tree, each with the reason."""
    outcomes: list[Outcome] = field(default_factory=list)
    entries: list[AppliedPatch] = field(default_factory=list)
    """The record of `draft`."""

    @property
    def conflicts(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == CONFLICTS]


def try_series(tree: Path, patches: Sequence[Patch], dali_version: str, history: History) -> DryRun:
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", dali_version, re.ASCII):
        raise UsageError(f"{dali_version!r} is not a DALI release.", "Write one like 1.44.0.")
    layout = Layout.of(tree)
    run = _attempt(layout, patches, dali_version, history)
    # If a patch undoes part of an earlier one, a tree with neither can seem to have it.
    if run.conflicts and run.reverted and not run.undecided and history != "pristine":
        other = _attempt(layout, patches, dali_version, "pristine")
        return run if other.conflicts else other
    return run


def _attempt(layout: Layout, patches: Sequence[Patch], version: str, history: History) -> DryRun:
    draft = Draft(layout)
    record, names = read_record(draft), {patch.name for patch in patches}
    run = DryRun(draft, [entry for entry in record if entry.name not in names])
    skipped = {patch.name: _skip(patch, layout, version) for patch in patches}
    steps = {patch.name: steps_of(patch, draft) for patch in patches if not skipped[patch.name]}
    for patch in reversed(patches):
        try:
            _revert(run, patch, steps.get(patch.name, ()), record, history)
        except Conflict as conflict:
            run.undecided[patch.name] = conflict
    run.unpatched = dict(draft.changes)
    for patch in patches:
        try:
            if patch.name in run.undecided:
                raise run.undecided[patch.name]
            outcome = skipped[patch.name] or _apply(run, patch, steps[patch.name])
        except Conflict as conflict:
            outcome = Outcome.of_conflict(patch, conflict)
        if patch.name in run.reverted and outcome.status in (NOT_NEEDED, OUT_OF_SCOPE):
            outcome = replace(outcome, detail=f"{outcome.detail}, so `apply` reverts it")
        run.outcomes.append(outcome)
    return run


def _revert(
    run: DryRun, patch: Patch, steps: Sequence[Step], record: list[AppliedPatch], history: History
) -> None:
    draft, before = run.draft, dict(run.draft.changes)
    entry = next((entry for entry in record if entry.name == patch.name), None)
    state = entry and entry.undo(draft, record[: record.index(entry)])
    is_current = entry is None or entry.sha256 == patch.sha256
    is_unknown = (state == "edited" and is_current) or (state is None and history != "pristine")
    steps = [step for step in steps if not left_out_file(step)]
    if is_unknown and undo_by_result(draft, steps, is_expected=history == "patched"):
        state = "in"
    if entry and state == "edited":
        is_absent, draft.changes = entry.redo(draft), before
        if not is_absent:
            raise Conflict(
                f"it was applied to {', '.join(change.path for change in entry.changes)}, and its "
                f"lines have changed since\nUndo that edit. If the files have been replaced, "
                f"delete the tree's {FOLDER} folder."
            )
    if state in ("in", "partly in"):
        run.reverted.add(patch.name)
    if state == "in" and is_current:
        changes = changes_between(draft, draft.changes, before)
        run.present[patch.name] = AppliedPatch(patch.name, patch.sha256, changes)


def _apply(run: DryRun, patch: Patch, steps: Sequence[Step]) -> Outcome:
    draft, before = run.draft, dict(run.draft.changes)
    entry = run.present.get(patch.name)
    left_out = [name for step in steps if (name := left_out_file(step))]
    if not (was_in := bool(entry and entry.redo(draft))):
        for step in [step for step in steps if not left_out_file(step)]:
            step.apply()
    notes = [
        f"left out, because only a checkout has it: {name}" for name in dict.fromkeys(left_out)
    ]
    detail = "\n".join(filter(None, [*notes, patch.caveat]))
    if len(left_out) == len(steps):
        return Outcome(patch, OUT_OF_SCOPE, detail)
    changes = changes_between(draft, before, draft.changes)
    if not changes:
        is_rule = isinstance(patch.change, Rule)
        reason = "this release does not have the line" if is_rule else "it changes nothing here"
        return Outcome(patch, NOT_NEEDED, reason)
    run.entries.append(AppliedPatch(patch.name, patch.sha256, changes))
    return Outcome(patch, ALREADY_APPLIED if was_in else APPLIES, detail)


def _skip(patch: Patch, layout: Layout, dali_version: str) -> Outcome | None:
    if patch.scope == "source" and not layout.is_checkout:
        return Outcome(patch, OUT_OF_SCOPE, "it is for a full checkout, and this is a header tree")
    if not patch.covers(dali_version):
        return Outcome(patch, NOT_NEEDED, f"it is for DALI {patch.dali}")
    return None


def left_out_file(step: Step) -> str | None:
    """The file of a step, if this is a header tree and only a checkout would have that file."""
    if isinstance(step, RuleStep) or any(map(step.draft.read, step.places)):
        return None
    lacks = step.draft.layout.lacks
    is_left_out = all(lacks(name, is_new=step.diff.is_new) for name in step.names)
    return step.names[-1] if is_left_out else None


def steps_of(patch: Patch, draft: Draft) -> Sequence[Step]:
    if isinstance(patch.change, Rule):
        return [RuleStep(patch.change, patch.scope, draft)]
    return diff_steps(patch.change, patch.scope, draft) if patch.change else []
