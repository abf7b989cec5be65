"""Hunks of one file: make them from two texts, and have `git apply` apply them."""

import difflib
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from daliforge.patching.draft import decode, encode
from daliforge.support.process import CommandError, run

NO_NEWLINE = "\n\\ No newline at end of file\n"


class Conflict(Exception):
    """A patch does not fit the tree. The message says where, and what is there instead."""


@dataclass(frozen=True)
class Hunk:
    old_start: int
    new_start: int
    lines: tuple[str, ...]
    """Each starts with " ", "-" or "+", and ends with its line break if it has one."""

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]

    def reversed(self) -> "Hunk":
        swap = {"+": "-", "-": "+", " ": " "}
        lines = tuple(swap[line[0]] + line[1:] for line in self.lines)
        return Hunk(self.new_start, self.old_start, lines)

    def with_line_break(self, line_break: str) -> "Hunk":
        lines = (re.sub(r"\r?\n\Z", line_break, line) for line in self.lines)
        return replace(self, lines=tuple(lines))

    def __str__(self) -> str:
        head = f"@@ -{self.old_start},{len(self.old)} +{self.new_start},{len(self.new)} @@\n"
        return head + "".join(x if x.endswith("\n") else x + NO_NEWLINE for x in self.lines)


def split_lines(text: str) -> list[str]:
    """Split as git does: after each LF, and at nothing else."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def line_break_of(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def hunks_between(before: str, after: str) -> tuple[Hunk, ...]:
    old, new = split_lines(before), split_lines(after)
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(3):
        lines: list[str] = []
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [(" " if tag == "equal" else "-") + line for line in old[old_from:old_to]]
            lines += ["+" + line for line in new[new_from:new_to] if tag != "equal"]
        hunks.append(Hunk(group[0][1] + bool(old), group[0][3] + bool(new), tuple(lines)))
    return tuple(hunks)


def git_apply(text: str, hunks: Sequence[Hunk]) -> str | None:
    """`text` with `hunks` applied, or None if they do not fit.

    git sees one scratch file and no repository or configuration. Inside a checkout it would skip
    paths without a word, and a user's `apply.whitespace` or `core.autocrlf` would change bytes.
    """
    if not hunks:
        return text
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with tempfile.TemporaryDirectory(prefix="daliforge-") as scratch:
        folder = Path(scratch)
        env |= {"GIT_DIR": str(folder / "none"), "HOME": scratch, "XDG_CONFIG_HOME": scratch}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
        (folder / "file").write_bytes(encode(text))
        (folder / "diff").write_bytes(encode("--- a/file\n+++ b/file\n" + "".join(map(str, hunks))))
        try:
            run(["git", "apply", "--whitespace=nowarn", "diff"], cwd=folder, env=env)
        except CommandError as error:
            if "patch does not apply" in error.output:
                return None
            raise
        return decode((folder / "file").read_bytes())


def drift(text: str, hunks: Sequence[Hunk]) -> int | None:
    """How many lines the hunks are from where they say; None if one of them is not in `text`."""
    lines = split_lines(text)
    total = 0
    for hunk in hunks:
        old = hunk.old
        places = [at for at in range(len(lines) + 1) if lines[at : at + len(old)] == old]
        if not places:
            return None
        total += min(abs(at + 1 - hunk.old_start) for at in places)
    return total


def explain_misfit(name: str, text: str, hunks: Sequence[Hunk]) -> str:
    """Name the first line that differs at the place which is most like the failing hunk."""
    lines = [line.rstrip("\r\n") for line in split_lines(text)]
    hunk = next((hunk for hunk in hunks if git_apply(text, [hunk]) is None), hunks[0])
    old = [line.rstrip("\r\n") for line in hunk.old]

    def likeness(at: int) -> tuple[int, int]:
        same = sum(a == b != "" for a, b in zip(old, lines[at : at + len(old)], strict=False))
        return same, -abs(at + 1 - hunk.old_start)

    start = max(range(len(lines) + 1), key=likeness)
    for at, expected in enumerate(old, start):
        if lines[at : at + 1] != [expected]:
            found = f"found: {lines[at]}" if at < len(lines) else "found the end of the file"
            near = nearest_line([expected], [(name, text)])
            if at < len(lines) and lines[at].split() == expected.split():
                near = "They differ only in spaces or tabs. Did an editor or a mailer change them?"
            return f"{name}:{at + 1}: expected: {expected}\n{found}\n{near}".rstrip()
    return f"{name}:{start + 1}: the hunk expects the file to start or end here, and it does not"


def nearest_line(wanted: Sequence[str], files: Iterable[tuple[str, str]]) -> str:
    """A sentence that shows the line most like one of `wanted`, if any line is much alike."""
    places: dict[str, str] = {}
    for name, text in files:
        for number, line in enumerate(text.split("\n"), 1):
            places.setdefault(line.strip(), f"{name}:{number}")
    scored = [
        (difflib.SequenceMatcher(None, line, one).ratio(), line)
        for one in map(str.strip, wanted)
        for line in difflib.get_close_matches(one, places, n=1, cutoff=0.5)
    ]
    if not scored:
        return ""
    line = max(scored)[1]
    return f"nearest match: {places[line]}: {line}"
