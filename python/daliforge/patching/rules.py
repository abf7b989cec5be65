"""Anchored rules: edits that find their line in any release, and that can always be undone."""

import re
from dataclasses import dataclass
from functools import cached_property

from daliforge.patching.conflicts import Conflict, nearest_line
from daliforge.patching.draft import Draft, File

WILDCARD = "{...}"
LISTED_MATCHES = 12


@dataclass(frozen=True)
class Edit:
    old: str
    new: str
    whole_line: bool


@dataclass(frozen=True)
class Match:
    """A place that holds one side of an edit."""

    start: int
    end: int
    other_side: str
    is_applied: bool


@dataclass(frozen=True)
class Rule:
    files: tuple[str, ...]
    edits: tuple[Edit, ...]
    matches: tuple[int, ...]

    @cached_property
    def _sides(self) -> list[tuple[re.Pattern[str], str, bool]]:
        """Both sides of each edit, the longest first, since one often contains another."""
        sides = [(edit.new, edit.old, edit.whole_line, True) for edit in self.edits]
        sides += [(edit.old, edit.new, edit.whole_line, False) for edit in self.edits]
        sides.sort(key=lambda side: -len(side[0].replace(WILDCARD, "")))
        return [(_pattern(text, whole), other, applied) for text, other, whole, applied in sides]

    @cached_property
    def _needles(self) -> set[str]:
        """Plain text that every match contains, which is much quicker to find than a pattern."""
        texts = (text for edit in self.edits for text in (edit.old, edit.new))
        return {max(text.replace(WILDCARD, "\n").split("\n"), key=len) for text in texts}

    def find(self, text: str) -> list[Match]:
        if not any(needle in text for needle in self._needles):
            return []
        found = [
            Match(*hit.span(1), _filled(other, hit, text), applied)
            for pattern, other, applied in self._sides
            for hit in pattern.finditer(text)
        ]
        kept: list[Match] = []
        for match in sorted(found, key=lambda match: match.start):
            if not kept or kept[-1].end <= match.start:
                kept.append(match)
        return kept

    def rewrite(self, text: str, *, undo: bool) -> str:
        for match in reversed(self.find(text)):
            if match.is_applied == undo:
                text = text[: match.start] + match.other_side + text[match.end :]
        return text


def _pattern(text: str, whole_line: bool) -> re.Pattern[str]:
    parts = (r"\r?\n".join(map(re.escape, part.split("\n"))) for part in text.split(WILDCARD))
    core = r"([^\r\n]*?)".join(parts)
    return re.compile(rf"^\ufeff?[ \t]*({core})[ \t]*\r?$" if whole_line else f"({core})", re.M)


def _filled(template: str, hit: re.Match[str], text: str) -> str:
    if "\n" in template and text.count("\r\n") * 2 > text.count("\n"):
        template = template.replace("\n", "\r\n")
    return template.replace(WILDCARD, hit.groups()[-1])


@dataclass(frozen=True)
class RuleStep:
    """A rule, bound to the tree that it changes."""

    rule: Rule
    scope: str
    draft: Draft

    def undo(self) -> bool:
        """Revert the rule, and return whether all of it was applied."""
        files = self.draft.search(self.rule.files, self.scope)
        found = [match for file in files.values() for match in self.rule.find(file.text)]
        if len(found) not in self.rule.matches or not all(match.is_applied for match in found):
            return False
        self._rewrite(files, undo=True)
        return bool(found)

    def apply(self) -> None:
        files = self.draft.search(self.rule.files, self.scope)
        if not files and (self.scope == "source" or 0 not in self.rule.matches):
            hint = "\nAre the submodules there? Run: git submodule update --init --recursive"
            is_source = self.scope == "source"
            raise Conflict(f"no file matches {', '.join(self.rule.files)}{hint * is_source}")
        found = [(name, one) for name, file in files.items() for one in self.rule.find(file.text)]
        # Text that already looks like the result would be reverted along with the rule's own
        # changes.
        if len(found) not in self.rule.matches or any(match.is_applied for _, match in found):
            raise Conflict(self._miscount(files, found))
        for name, file in files.items():
            self._check_reversible(name, file.text)
        self._rewrite(files, undo=False)

    def _check_reversible(self, name: str, before: str) -> None:
        after = self.rule.rewrite(before, undo=False)
        if after == before:
            return
        settled = self.rule.rewrite(after, undo=False) == after
        if not settled or self.rule.rewrite(after, undo=True) != before:
            line = _line_of(before, self.rule.find(before)[0])
            raise Conflict(
                f"{name}:{line}: the rule's result cannot be distinguished from other text here, "
                "so it could not be reverted\nMake the result distinct, for example with a "
                "comment."
            )

    def _rewrite(self, files: dict[str, File], *, undo: bool) -> None:
        for name, file in files.items():
            wanted = self.rule.rewrite(file.text, undo=undo)
            if wanted != file.text:
                self.draft.changes[name] = File(wanted, file.mode)

    def _miscount(self, files: dict[str, File], found: list[tuple[str, Match]]) -> str:
        expected = " or ".join(map(str, self.rule.matches))
        pending = sum(not match.is_applied for _, match in found)
        lines = [f"expected {expected} matching lines, found {pending}"]
        if pending < len(found):
            lines[0] += ", and some of the rule's result: undo that, or make the result distinct"
        for name, match in found[:LISTED_MATCHES]:
            what = "already has the rule's result" if match.is_applied else "matches"
            lines.append(f"{name}:{_line_of(files[name].text, match)}: {what}")
        if len(found) < max(self.rule.matches):
            rest = [(name, self._without_matches(file.text)) for name, file in files.items()]
            wanted = [edit.old for edit in self.rule.edits]
            lines.append(nearest_line(wanted, rest) or f"no other line resembles: {wanted[0]}")
        return "\n".join(lines)

    def _without_matches(self, text: str) -> str:
        for match in reversed(self.rule.find(text)):
            line_breaks = "\n" * text.count("\n", match.start, match.end)
            text = text[: match.start] + line_breaks + text[match.end :]
        return text


def _line_of(text: str, match: Match) -> int:
    return text.count("\n", 0, match.start) + 1
