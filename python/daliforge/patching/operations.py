"""Check, apply, revert or print a series of patches, on a header tree or a checkout.

Every operation starts by taking out, last first and in memory, whatever of the series is in the
tree. So patches may build on each other, and no record has to be kept of what was applied.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent

from daliforge.errors import DaliforgeError, UsageError
from daliforge.patching.diff_steps import DiffStep, diff_steps
from daliforge.patching.diffs import render_diff
from daliforge.patching.draft import Draft, Files, encode
from daliforge.patching.hunks import Conflict
from daliforge.patching.layout import Layout
from daliforge.patching.rules import Rule, RuleStep
from daliforge.patching.series import Patch

APPLIES = "applies"
APPLIED = "applied"
ALREADY_APPLIED = "already applied"
NOT_NEEDED = "not needed"
OUT_OF_SCOPE = "out of scope"
CONFLICTS = "conflicts"
REVERTED = "reverted"
NOT_APPLIED = "not applied"


@dataclass(frozen=True)
class Outcome:
    patch: Patch
    status: str
    detail: str = ""


@dataclass(frozen=True)
class _Plan:
    outcomes: tuple[Outcome, ...]
    unpatched: Files
    """How the tree without the series differs from the one on disk."""
    draft: Draft
    """The tree with the whole series."""


def check_series(tree: Path, patches: Sequence[Patch], dali_version: str) -> tuple[Outcome, ...]:
    """What `apply_series` would do. Nothing is written."""
    return _plan(tree, patches, dali_version).outcomes


def apply_series(tree: Path, patches: Sequence[Patch], dali_version: str) -> tuple[Outcome, ...]:
    """Apply all of the series that is not in `tree` yet, or raise and change nothing."""
    plan = _sound_plan(tree, patches, dali_version)
    if any(outcome.status == APPLIES for outcome in plan.outcomes):
        _require_settled(plan, patches, dali_version)
        plan.draft.commit()
    return _reworded(plan.outcomes, {APPLIES: APPLIED})


def revert_series(tree: Path, patches: Sequence[Patch], dali_version: str) -> tuple[Outcome, ...]:
    """Take the whole series out of `tree`, or raise and change nothing."""
    plan = _sound_plan(tree, patches, dali_version)
    plan.draft.changes = dict(plan.unpatched)
    plan.draft.commit()
    return _reworded(plan.outcomes, {APPLIES: NOT_APPLIED, ALREADY_APPLIED: REVERTED})


def series_diff(tree: Path, patches: Sequence[Patch], dali_version: str) -> bytes:
    """One diff from the unpatched tree to the patched one, whichever of them `tree` is."""
    plan = _sound_plan(tree, patches, dali_version)
    pieces = []
    for name, after in sorted(plan.draft.changes.items()):
        before = plan.unpatched[name] if name in plan.unpatched else plan.draft.original(name)
        if before != after:
            pieces.append(render_diff(name, before, after))
    return encode("".join(pieces))


def _plan(tree: Path, patches: Sequence[Patch], dali_version: str) -> _Plan:
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", dali_version, re.ASCII):
        raise UsageError(f"{dali_version!r} is not a DALI release.", "Write one like 1.44.0.")
    return _replay(Draft(Layout.of(tree)), patches, dali_version)


def _replay(draft: Draft, patches: Sequence[Patch], dali_version: str) -> _Plan:
    skipped = {patch.name: _skip(patch, draft.layout, dali_version) for patch in patches}
    steps = {patch.name: _steps(patch, draft) for patch in patches if not skipped[patch.name]}
    in_order = [(name, step) for name in steps for step in steps[name]]
    start = draft.changes

    def attempt(count: int) -> tuple[_Plan, list[int]]:
        """Suppose that only the first `count` steps may be in, and say which of them were."""
        draft.changes = dict(start)
        undone = [at for at in reversed(range(count)) if in_order[at][1].undo()]
        absent = {name for at, (name, _) in enumerate(in_order) if at not in undone}
        unpatched = dict(draft.changes)
        outcomes = tuple(
            skipped[patch.name] or _apply(patch, steps[patch.name], patch.name not in absent)
            for patch in patches
        )
        return _Plan(outcomes, unpatched, copy.copy(draft)), undone

    # A patch that takes back part of an earlier one seems to be in a tree that has neither.
    plan, undone = attempt(len(in_order))
    plans = [plan]
    while undone and _conflicts(plans[-1]):
        plan, undone = attempt(undone[0])
        plans.append(plan)
    return min(plans, key=_conflicts)


def _conflicts(plan: _Plan) -> int:
    return sum(outcome.status == CONFLICTS for outcome in plan.outcomes)


def _skip(patch: Patch, layout: Layout, dali_version: str) -> Outcome | None:
    if patch.scope == "source" and not layout.is_checkout:
        return Outcome(patch, OUT_OF_SCOPE, "it is for a full checkout, and this is a header tree")
    if not patch.covers(dali_version):
        return Outcome(patch, NOT_NEEDED, f"it is for DALI {patch.dali}")
    return None


def _steps(patch: Patch, draft: Draft) -> Sequence[RuleStep | DiffStep]:
    if isinstance(patch.change, Rule):
        return [RuleStep(patch.change, patch.scope, draft)]
    return diff_steps(patch.change, patch.scope, draft)


def _apply(patch: Patch, steps: Sequence[RuleStep | DiffStep], was_in: bool) -> Outcome:
    try:
        needed = [step.apply() for step in steps]
    except Conflict as conflict:
        return Outcome(patch, CONFLICTS, encode(str(conflict)).decode(errors="replace"))
    if not any(needed):
        return Outcome(patch, NOT_NEEDED, "this release does not have the line")
    return Outcome(patch, ALREADY_APPLIED if was_in else APPLIES, patch.caveat)


def _sound_plan(tree: Path, patches: Sequence[Patch], dali_version: str) -> _Plan:
    plan = _plan(tree, patches, dali_version)
    conflicts = [
        f"Patch {outcome.patch.name} conflicts with DALI {dali_version}:\n"
        + indent(outcome.detail, "  ")
        for outcome in plan.outcomes
        if outcome.status == CONFLICTS
    ]
    if conflicts:
        raise DaliforgeError(
            "\n".join(conflicts),
            "Nothing was changed. Mend the patch, or limit it in its series.toml to the releases "
            'that it fits, as in dali = "<2".',
        )
    return plan


def _require_settled(plan: _Plan, patches: Sequence[Patch], dali_version: str) -> None:
    """Prove that every patch is found in the result, so that a second run changes nothing."""
    draft = copy.copy(plan.draft)
    draft.changes = dict(plan.draft.changes)
    again = _replay(draft, patches, dali_version)
    for first, second in zip(plan.outcomes, again.outcomes, strict=True):
        if first.status == APPLIES and second.status != ALREADY_APPLIED:
            raise DaliforgeError(
                f"Patch {first.patch.name} cannot be recognised once it is applied, so it could "
                "be applied twice. Nothing was changed.",
                "Give it more context lines, or a result that the tree has nowhere else.",
            )


def _reworded(outcomes: Sequence[Outcome], words: dict[str, str]) -> tuple[Outcome, ...]:
    return tuple(replace(one, status=words.get(one.status, one.status)) for one in outcomes)
