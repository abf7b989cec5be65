"""Recognise a patch that a tree has no record of, such as one applied by `git apply`.

Code that looks like a patch's result may be DALI's own, so similar text is not enough.
"""

import re
from collections.abc import Sequence

from daliforge.patching.conflicts import Conflict
from daliforge.patching.diff_steps import DiffStep, Fit
from daliforge.patching.draft import Draft, File
from daliforge.patching.git import git
from daliforge.patching.rules import RuleStep


def undo_by_result(draft: Draft, steps: Sequence[RuleStep | DiffStep], is_expected: bool) -> bool:
    """Revert the patch if every part of it is in the tree, and return whether it was."""
    before, doubts = dict(draft.changes), []
    for step in reversed(steps):
        try:
            if not (step.undo() if isinstance(step, RuleStep) else _undo(step, is_expected)):
                draft.changes = before
                return False
        except Conflict as doubt:
            doubts.append(doubt)
    if doubts:
        draft.changes = before
        raise doubts[0]
    return bool(steps)


def _undo(step: DiffStep, is_expected: bool) -> bool:
    """A result at another line counts only if the patch `is_expected` and fits nowhere else."""
    if not (back := step.fit("-R")).where:
        return False
    if not _is_the_result(step):
        rival, has_moved = step.fit(), not _is_exact(back)
        if _is_exact(rival) or (has_moved and not is_expected):
            return False
        if where := rival.where or (has_moved and step.fit("-C1").where):
            raise Conflict(f"{where}: looks like the lines that it changes", result_at=back.where)
        step.draft.changes.update(back.files)
        if where := has_moved and step.fit("-R").where:
            raise Conflict(f"{where}: looks like its result too", result_at=back.where)
    step.draft.changes.update(back.files)
    return True


def _is_exact(fit: Fit) -> bool:
    """Whether every hunk fits at the line that it names."""
    return bool(fit.where) and "(offset " not in fit.git_output


def _is_the_result(step: DiffStep) -> bool:
    """Whether the file has the hash that `git diff` recorded for the patched version."""
    named = re.search(r"^index \w+\.\.(\w{7,})", step.diff.text, re.M)
    text = (step.draft.read(step.places[-1]) or File("")).text
    return bool(
        named and git("hash-object", "--stdin", files={}, stdin=text)[1].startswith(named[1])
    )
