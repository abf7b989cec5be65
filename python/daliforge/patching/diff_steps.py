"""Find the files of a tree that a diff refers to, and have `git apply` change them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from daliforge.errors import UsageError
from daliforge.patching.conflicts import Conflict, explain_mismatch
from daliforge.patching.diffs import FileDiff
from daliforge.patching.draft import Draft, File, Files
from daliforge.patching.git import git


@dataclass(frozen=True)
class Fit:
    git_output: str
    files: Files  # Empty if the diff does not fit.
    where: str = ""  # The first line that changes.


@dataclass(frozen=True)
class DiffStep:
    """One file's diff, bound to the tree that it changes."""

    diff: FileDiff
    prefix: int
    scope: str
    draft: Draft

    @property
    def names(self) -> list[str]:
        """The paths without their prefix. For `diff -u x.h x_new.h`, the one that exists."""
        more = max(self.prefix - self.diff.strip, 0)
        names = [name.split("/", more)[-1] for name in self.diff.names]
        first = re.search(r"^--- (\w[\w/+-]*(\.\w+)*)\s", self.diff.text, re.M)
        if first and "diff --git " not in self.diff.text and not self._has(names[0]):
            return list(filter(self._has, [first[1].split("/", more)[-1]])) or names
        return names

    @property
    def places(self) -> list[str]:
        return [self.draft.locate(name, self.scope) for name in self.names]

    def _has(self, name: str) -> bool:
        return bool(self.draft.read(self.draft.locate(name, self.scope)))

    def apply(self) -> None:
        fit, place = self.fit(), self.places[0]
        if not fit.files:
            mismatch = explain_mismatch(fit.git_output, place, self.draft.read(place))
            raise Conflict(mismatch, result_at=self.fit("-R").where)
        if not fit.files[place] and self.draft.layout.is_link(self.names[0], self.scope):
            raise UsageError(f"A patch removes {self.names[0]}, which is a symbolic link.")
        self.draft.changes.update(fit.files)

    def fit(self, *options: str) -> Fit:
        """Try `git apply` on the file. If only the line ends differ, convert them and retry."""
        files = dict(zip(self.diff.names, map(self.draft.read, self.places), strict=True))
        old, text, line_end = next(filter(None, files.values()), File("")), self.diff.text, "\n"
        command = ["apply", "-v", "--whitespace=nowarn", "--unsafe-paths", f"-p{self.diff.strip}"]
        status, said, after = git(*command, *options, files=files, stdin=text)
        is_crlf = old.text.count("\r\n") == old.text.count("\n") > 0
        if status and (is_crlf or ("\r\n" in text and "\r\n" not in old.text)):
            lf, text = File(old.text.replace("\r\n", "\n"), old.mode), text.replace("\r\n", "\n")
            files, line_end = {name: files[name] and lf for name in files}, "\r" * is_crlf + "\n"
            status, said, after = git(*command, *options, files=files, stdin=text)
        result, where = {}, ""
        for place, file in zip(self.places, after.values(), strict=True):
            new = File(file.text.replace("\n", line_end) if file else "", old.mode)
            result[place] = file and new.with_executable(file.is_executable)
            if result[place] != self.draft.read(place):
                line = os.path.commonprefix([old.text, new.text]).count("\n") + 1  # noqa: RUF071
                where = f"{place}:{line}"
        return Fit(said, {} if status else result, where)


def diff_steps(diffs: Sequence[FileDiff], scope: str, draft: Draft) -> list[DiffStep]:
    """The steps, with the `-p` that the headers show, or else the one that best fits the tree."""
    ways = [[DiffStep(diff, prefix, scope, draft) for diff in diffs] for prefix in range(5)]
    shown, only_adds = max(diff.prefix for diff in diffs), all(diff.is_new for diff in diffs)
    if all(diff.names[-1].startswith(("a/", "b/")) for diff in diffs):
        shown = best = max(shown, 1)
    elif all(diff.strip or (only_adds and "diff --git " in diff.text) for diff in diffs):
        best = shown
    else:
        found = [sum(draft.depth(step.places[0]) for step in way) for way in ways]
        best = max(range(5), key=lambda prefix: (found[prefix], prefix == shown))
    if only_adds and shown and best != shown:
        places = " or ".join(ways[prefix][0].names[0] for prefix in (shown, best))
        fix = "Make it with `git diff`, or name the two trees a and b: diff -urN a b"
        raise UsageError(f"A patch adds {diffs[0].names[0]}, which could mean {places}.", fix)
    # `diff -r` follows links, and so repeats a change under each of a file's names.
    direct = [step for step in ways[best] if not draft.layout.is_link(step.names[0], scope)]
    patched = [step.places for step in direct]
    return [step for step in ways[best] if step in direct or step.places not in patched]
