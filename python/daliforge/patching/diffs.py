"""Read unified diffs as people save them, and write one that `git apply` takes."""

import codecs
import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NoReturn

from daliforge.errors import UsageError
from daliforge.patching.draft import File, decode, encode
from daliforge.patching.hunks import Hunk, hunks_between, split_lines
from daliforge.patching.layout import leaves_tree

HUNK_HEAD = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@", re.ASCII)
QUOTED = r'"(?:[^"\\]|\\.)*"'
GIT_HEADER = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|rename from|rename to|copy from|copy to"
    r"|index|similarity index|dissimilarity index) (.*)"
)
# `diff -N` dates a missing file at the epoch, in the local time zone.
EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) \d\d:\d\d:00(\.0+)? [-+]\d{4}")
TIMESTAMP = re.compile(r"\t.*| +\d{4}-\d\d-\d\d \d\d:\d\d.*")
MAIL_START = re.compile(r"From [0-9a-f]+ Mon Sep 17 ")
SUBMODULE = re.compile(r"Submodule (.+?) (contains modified content|[0-9a-f]+\.\.\.?[0-9a-f]+)")
UNSHOWN = re.compile(r"^(?:Only in .+: .+|Symbolic links .+ differ|File .+ while file .+)$", re.M)
WITH_SUBMODULES = "Make it with `git diff --submodule=diff`."
MAKE_ONE = "Make it with `git diff`, `git format-patch` or `diff -u`."


@dataclass(frozen=True)
class FileDiff:
    """The change to one file. Its names still have their prefixes, such as `a/`."""

    old: str | None
    new: str | None
    hunks: tuple[Hunk, ...]
    renames: bool = False
    """Whether `old` moves to `new`. Otherwise they are two names for one file."""
    executable: bool | None = None
    """What the file becomes, if its mode changes."""
    prefix_length: int = 0
    """How many leading folders its header shows to be a prefix, as in `old/x` and `new/x`."""
    from_git: bool = False

    def reversed(self) -> "FileDiff":
        hunks = tuple(hunk.reversed() for hunk in self.hunks)
        both = self.old is not None and self.new is not None
        executable = (
            not self.executable if both and self.executable is not None else self.executable
        )
        return replace(self, old=self.new, new=self.old, hunks=hunks, executable=executable)


def parse_diff(raw: bytes, origin: str) -> tuple[FileDiff, ...]:
    """The changes in `raw`, in order. Mail headers, messages and signatures are passed over."""
    reader = _Reader(split_lines(_as_saved(raw, origin)), origin)
    diffs = []
    while reader.peek():
        if diff := reader.next_diff():
            diffs.append(diff)
    if not diffs:
        raise UsageError(f"{origin} holds no unified diff.", MAKE_ONE)
    return tuple(diffs)


def unshown_changes(raw: bytes, origin: str) -> list[str]:
    """The lines in which `diff -r` names a difference without giving it."""
    return UNSHOWN.findall(encode(_as_saved(raw, origin)).decode(errors="replace"))


def _as_saved(raw: bytes, origin: str) -> str:
    """Undo what editors and shells do: a BOM, UTF-16, CRLF, a lost final newline."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            raw = raw.decode("utf-16").encode()
        except UnicodeDecodeError:
            raise UsageError(f"{origin} is damaged UTF-16.", "Save it as UTF-8.") from None
    text = decode(raw.removeprefix(codecs.BOM_UTF8))
    if re.search(r"^(\+\+\+|diff --git) .*\r$", text, re.M):
        text = text.replace("\r\n", "\n").removesuffix("\r")
    return text if text.endswith("\n") else text + "\n"


@dataclass
class _Reader:
    lines: list[str]
    origin: str
    at: int = field(default=0, init=False)
    in_message: bool = field(default=False, init=False)

    def peek(self, ahead: int = 0) -> str:
        return "".join(self.lines[self.at + ahead : self.at + ahead + 1])

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def fail(self, problem: str, fix: str = MAKE_ONE) -> NoReturn:
        raise UsageError(f"{self.origin}:{min(self.at, len(self.lines))}: {problem}.", fix)

    def next_diff(self) -> FileDiff | None:
        is_git = self.peek().startswith("diff --git ")
        if is_git or self._at_names():
            self.in_message = False
            return self._checked(self._git_diff() if is_git else self._plain_diff())
        line = self.take()
        if re.match(r"Content-Transfer-Encoding: *(quoted-printable|base64)", line, re.I):
            self.fail("the mail is encoded", "Decode it: git mailinfo /dev/null new.patch < MAIL")
        self.in_message = line != "---\n" and (self.in_message or bool(MAIL_START.match(line)))
        if not self.in_message:
            self._refuse_lost_change(line)
        return None

    def _refuse_lost_change(self, line: str) -> None:
        if line.startswith(("GIT binary patch", "Binary files ")):
            self.fail("binary files cannot be patched", "Leave that file out of the diff.")
        if HUNK_HEAD.match(line):
            self.fail("this hunk follows no `---` and `+++` lines, or the one before is too long")
        if found := SUBMODULE.match(line):
            heads = (one for one in self.lines[self.at :] if one.startswith("diff --git "))
            if not any(f"{found[1]}/" in head for head in heads):
                self.fail(f"it leaves out the changes in {found[1]}", WITH_SUBMODULES)

    def _plain_diff(self) -> FileDiff:
        prefix = _prefix_length(*(TIMESTAMP.sub("", self.peek(at)[4:]).strip() for at in (0, 1)))
        return FileDiff(self._name(), self._name(), self._hunks(), prefix_length=prefix)

    def _at_names(self) -> bool:
        return self.peek().startswith("--- ") and self.peek(1).startswith("+++ ")

    def _name(self) -> str | None:
        text = self.take()[4:].rstrip("\n")
        name = self._unquoted(TIMESTAMP.sub("", text).strip())
        return None if name == "/dev/null" or EPOCH.search(text) else name

    def _unquoted(self, name: str) -> str:
        if not re.fullmatch(QUOTED, name):
            return name
        if not re.fullmatch(r'"([^\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"', name):
            self.fail(f"cannot read the file name {name!r}")
        return decode(encode(name[1:-1]).decode("unicode_escape").encode("latin-1"))

    def _git_diff(self) -> FileDiff:
        both = self.take().removeprefix("diff --git ").strip()
        header = {}
        while found := GIT_HEADER.match(self.peek()):
            header[found[1]] = found[2].strip()
            self.take()
        if self.peek().startswith(("GIT binary patch", "Binary files ")):
            self.next_diff()
        old: str | None = self._unquoted(both[: len(both) // 2])
        new: str | None = self._unquoted(both[len(both) // 2 + 1 :])
        hunks: tuple[Hunk, ...] = ()
        prefix = _prefix_length(str(old), str(new))
        if self._at_names():
            plain = self._plain_diff()
            old, new, hunks = plain.old, plain.new, plain.hunks
            prefix = plain.prefix_length if old and new else prefix
        elif "index" in header and not header.keys() & {"new file mode", "deleted file mode"}:
            self.fail("the diff ends before its first hunk", "Is it cut off? Save it again.")
        renames = "rename from" in header and "rename to" in header
        if renames:
            old, new = (self._unquoted(header[key]) for key in ("rename from", "rename to"))
            self._check_inside(old, new)
            sides = (re.escape(header[key].strip('"')) for key in ("rename from", "rename to"))
            found = re.fullmatch('"?(.*?){}"? "?(.*?){}"?'.format(*sides), both)
            before, after = found.groups() if found else ("a/", "b/")
            old, new, prefix = before + old, after + new, after.count("/")
        old = None if "new file mode" in header else old
        new = None if "deleted file mode" in header else new
        executable = self._executable(header, hunks)
        return FileDiff(old, new, hunks, renames, executable, prefix, from_git=True)

    def _executable(self, header: dict[str, str], hunks: tuple[Hunk, ...]) -> bool | None:
        modes = [value.split(" ")[-1] for key, value in header.items() if "rename" not in key]
        # For uncommitted changes in a submodule, git gives no mode.
        if "160000" in modes or (hunks and hunks[0].lines[0].startswith("-Subproject commit ")):
            self.fail("it names a submodule's commit", WITH_SUBMODULES)
        if "120000" in modes:
            self.fail("symbolic links cannot be patched", "A link can reach outside the tree.")
        if "copy from" in header:
            self.fail("it copies a file", "Make it with `git diff --no-renames`.")
        mode = header.get("new mode") or header.get("new file mode")
        mode = mode or header.get("deleted file mode")
        return mode.endswith("755") if mode else None

    def _checked(self, diff: FileDiff) -> FileDiff:
        """Only the name that is written to must be safe: `diff -u /tmp/x.h x.h` is common."""
        name = diff.old if diff.new is None else diff.new
        if name is None:
            self.fail("both file names are /dev/null")
        self._check_inside(name)
        creates_or_deletes = diff.old is None or diff.new is None
        if not (diff.hunks or diff.renames or creates_or_deletes or diff.executable is not None):
            self.fail("the diff ends before its first hunk", "Is it cut off? Save it again.")
        if any((diff.old is None and h.old) or (diff.new is None and h.new) for h in diff.hunks):
            self.fail("a file that does not exist has lines")
        if diff.old is not None and leaves_tree(diff.old):
            return FileDiff(name, name, diff.hunks, False, diff.executable)
        return diff

    def _check_inside(self, *names: str) -> None:
        for name in names:
            if leaves_tree(name):
                self.fail(
                    f"{name!r} reaches outside the tree",
                    "Make the diff from the tree's top folder, with relative paths.",
                )

    def _hunks(self) -> tuple[Hunk, ...]:
        hunks = []
        while head := HUNK_HEAD.match(self.peek()):
            self.take()
            hunks.append(self._hunk(*(int(number or 1) for number in head.groups())))
        if not hunks:
            self.fail("no hunk follows these file names", "Is the diff cut off? Save it again.")
        line = self.peek()
        if line.startswith(("+", "-")) and line.rstrip() != "--" and not self._at_names():
            self.take()
            self.fail("the hunk has more lines than its @@ line says")
        return tuple(hunks)

    def _hunk(self, old_start: int, old_left: int, new_start: int, new_left: int) -> Hunk:
        lines: list[str] = []
        while old_left > 0 or new_left > 0:
            line = self.take()
            line = f" {line}" if line in ("\n", "\r\n") else line  # Editors trim empty context.
            old_left -= line.startswith((" ", "-"))
            new_left -= line.startswith((" ", "+"))
            if not line.startswith((" ", "-", "+")) or min(old_left, new_left) < 0:
                self.fail("the hunk does not have the lines that its @@ line says", MAKE_ONE)
            if self.peek().startswith("\\"):
                self.take()
                line = line.removesuffix("\n")
            lines.append(line)
        hunk = Hunk(old_start, new_start, tuple(lines))
        if hunk.old == hunk.new or not all(x.endswith("\n") for x in hunk.old[:-1] + hunk.new[:-1]):
            self.fail("the hunk is damaged, or changes nothing")
        if max(old_start, new_start) > 1 and not any(line[0] == " " for line in lines):
            self.fail("the hunk has no context lines", "Make it without -U0, or write a rule.")
        return hunk


def _prefix_length(old: str, new: str) -> int:
    """The leading folders up to the last that differs between two names of one file."""
    olds, news = (PurePosixPath(name.strip('"')).parts for name in (old, new))
    if len(olds) != len(news) or olds[-1:] != news[-1:]:
        return 0
    return max((at + 1 for at in range(len(olds)) if olds[at] != news[at]), default=0)


def render_diff(name: str, before: File | None, after: File | None) -> str:
    """The change to one file, as `git diff` writes it."""
    old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    head = f"diff --git {old} {new}\n"
    if before is None and after is not None:
        head, old = f"{head}new file mode {_git_mode(after)}\n", "/dev/null"
    elif after is None and before is not None:
        head, new = f"{head}deleted file mode {_git_mode(before)}\n", "/dev/null"
    elif before and after and _git_mode(before) != _git_mode(after):
        head += f"old mode {_git_mode(before)}\nnew mode {_git_mode(after)}\n"
    hunks = hunks_between(before.text if before else "", after.text if after else "")
    return head + (f"--- {old}\n+++ {new}\n{''.join(map(str, hunks))}" if hunks else "")


def _git_mode(file: File) -> str:
    return "100755" if file.mode & 0o100 else "100644"


def _quoted(name: str) -> str:
    if re.fullmatch(r"[\w./+@=,-]+", name, re.ASCII):
        return name
    plain = range(0x20, 0x7F)
    escaped = (chr(b) if b in plain and b not in b'"\\' else f"\\{b:03o}" for b in encode(name))
    return f'"{"".join(escaped)}"'
