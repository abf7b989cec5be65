"""Say where a rule or a diff does not fit, and what is there instead."""

import difflib
import re
from collections.abc import Iterable, Sequence

from daliforge.patching.draft import File


class Conflict(Exception):
    """A patch does not fit the tree. The message says where, and what is there instead."""

    def __init__(self, problem: str, result_at: str = "") -> None:
        aside = f"\n{result_at}: looks like its result, but nothing records that it was applied"
        super().__init__(problem + aside * bool(result_at))
        self.may_be_applied = bool(result_at)


def explain_mismatch(git_output: str, name: str, file: File | None) -> str:
    """Name the first line that differs, at the place most like the hunk that git searched for."""
    hunk = re.search(
        r"searching for:\n(.*?)\nerror: patch failed: [^\n]*:(\d+)\n", git_output, re.S
    )
    if not (hunk and file):
        other = "a file of that name already exists" if file else "there is no such file"
        is_about_file = "already exists" in git_output or "No such file" in git_output
        return f"{name}: {other}" if is_about_file else f"Cannot write {name}: {git_output.strip()}"
    old, lines = hunk[1].splitlines(), file.text.splitlines()

    def likeness(at: int) -> tuple[int, int]:
        same = sum(a == b != "" for a, b in zip(old, lines[at : at + len(old)], strict=False))
        return same, -abs(at + 1 - int(hunk[2]))

    start = max(range(len(lines) + 1), key=likeness)
    for at, (wanted, found) in enumerate(zip(old, lines[start:], strict=False), start + 1):
        if found != wanted:
            near = nearest_line([wanted], [(name, file.text)])
            near = (
                "They differ only in spaces or tabs." if found.split() == wanted.split() else near
            )
            return f"{name}:{at}: expected: {wanted}\nfound: {found}\n{near}".rstrip()
    return f"{name}:{start + 1}: the hunk expects the file to start or end elsewhere"


def nearest_line(wanted: Sequence[str], files: Iterable[tuple[str, str]]) -> str:
    """A sentence that shows the line most like one of `wanted`, if any is similar enough."""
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
