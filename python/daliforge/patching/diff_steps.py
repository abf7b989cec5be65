"""Find the files that a diff means in a tree, and put its changes in or take them out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from daliforge.errors import UsageError
from daliforge.patching.diffs import FileDiff
from daliforge.patching.draft import Draft, File, Files
from daliforge.patching.hunks import Conflict, Hunk, drift, explain_misfit, git_apply, line_break_of

DEEPEST_PREFIX = 4


@dataclass(frozen=True)
class DiffStep:
    """One file's diff, bound to the tree that it changes."""

    diff: FileDiff
    prefix_length: int
    scope: str
    draft: Draft

    def undo(self) -> bool:
        """Take the change out of the tree, and say whether it was in."""
        diff = self.located()
        undone = self._result(diff.reversed())
        if undone is None or (self._result(diff) is not None and self._fits_better_forward(diff)):
            return False
        self.draft.changes.update(undone)
        return True

    def apply(self) -> bool:
        diff = self.located()
        result = self._result(diff)
        if result is None:
            raise Conflict(self._explain(diff))
        self.draft.changes.update(result)
        return True

    def starts_at_link(self) -> bool:
        name = self.diff.old and _stripped(self.diff.old, self.prefix_length)
        return bool(name and self.draft.layout.is_link(name, self.scope))

    def located(self) -> FileDiff:
        """The diff with this tree's own file names."""
        old, new = (
            name and self.draft.locate(_stripped(name, self.prefix_length), self.scope)
            for name in (self.diff.old, self.diff.new)
        )
        if old and new and not self.diff.renames:
            old = new = old if self.draft.read(old) and not self.draft.read(new) else new
        return replace(self.diff, old=old, new=new)

    def _result(self, diff: FileDiff) -> Files | None:
        before = self.draft.read(diff.old) if diff.old else File("")
        if before is None or (diff.new and diff.new != diff.old and self.draft.read(diff.new)):
            return None
        hunks = _fitted(before.text, diff.hunks)
        text = git_apply(before.text, hunks) if drift(before.text, hunks) is not None else None
        if text is None or (diff.new is None and text):
            return None
        mode = before.mode
        if diff.executable is not None:
            mode = mode | (mode & 0o444) >> 2 if diff.executable else mode & ~0o111
        result: dict[str, File | None] = {diff.old: None} if diff.old else {}
        return result | ({diff.new: File(text, mode)} if diff.new else {})

    def _fits_better_forward(self, diff: FileDiff) -> bool:
        """In repetitive code a diff can fit both ways. Its line numbers then decide."""
        file = self.draft.read(diff.old or "") or File("")
        if not diff.hunks:
            return bool(file.mode & 0o100) != diff.executable
        ways = [_fitted(file.text, way.hunks) for way in (diff, diff.reversed())]
        forward, backward = ((drift(file.text, way), -len(way[0].old)) for way in ways)
        return forward <= backward

    def _explain(self, diff: FileDiff) -> str:
        before = self.draft.read(diff.old) if diff.old else File("")
        if before is None:
            headers_only = not self.draft.layout.is_checkout
            hint = '\nIf only a checkout has that file, set scope = "source".' * headers_only
            return f"{diff.old}: there is no such file{hint}"
        if diff.new and diff.new != diff.old and self.draft.read(diff.new):
            return f"{diff.new}: the patch adds this file, and another of that name is there"
        if not diff.hunks:
            return f"{diff.old}: the patch deletes an empty file, and this one is not"
        return explain_misfit(str(diff.old), before.text, _fitted(before.text, diff.hunks))


def diff_steps(diffs: Sequence[FileDiff], scope: str, draft: Draft) -> list[DiffStep]:
    length = _prefix_length(diffs, scope, draft)
    steps = [DiffStep(diff, length, scope, draft) for diff in diffs]
    links = [step for step in steps if step.starts_at_link()]
    for step in links:
        if step.diff.new is None or step.diff.renames:
            raise UsageError(
                f"A patch removes {step.diff.old}, which is a symbolic link.",
                "Links cannot be patched. Leave that file out of the diff.",
            )
        # `diff -r` follows links, and so gives one change under each of a file's names.
        if any(other is not step and other.located() == step.located() for other in steps):
            steps.remove(step)
    return steps


def _prefix_length(diffs: Sequence[FileDiff], scope: str, draft: Draft) -> int:
    """What `patch -p` would be given: the length that leaves most of each path in the tree."""
    names = [name for diff in diffs for name in (diff.old, diff.new) if name]
    shown = max(diff.prefix_length for diff in diffs)
    lengths = list(range(DEEPEST_PREFIX + 1))
    only_adds = all(diff.old is None for diff in diffs)
    if only_adds and all(diff.from_git for diff in diffs):
        return shown
    if all(name.startswith(("a/", "b/")) for name in names):
        lengths = [1, max(shown, 1)]

    def found(length: int) -> tuple[int, bool]:
        places = [draft.locate(_stripped(name, length), scope) for name in names]
        return sum(map(draft.depth, places)), length == shown

    best = max(lengths, key=found)
    if only_adds and shown and best != shown:
        places = " or ".join(_stripped(names[0], length) for length in (shown, best))
        raise UsageError(
            f"A patch adds {names[0]}, which could mean {places}.",
            "Make it with `git diff`, or name the two trees a and b: diff -urN a b",
        )
    return best


def _stripped(name: str, length: int) -> str:
    parts = PurePosixPath(name).parts
    return "/".join(parts[length:] or parts[-1:]) or name


def _fitted(text: str, hunks: Sequence[Hunk]) -> Sequence[Hunk]:
    """The hunks as they are if they fit so, else with the line breaks of `text`."""
    if drift(text, hunks) is not None:
        return hunks
    return [hunk.with_line_break(line_break_of(text)) for hunk in hunks]
