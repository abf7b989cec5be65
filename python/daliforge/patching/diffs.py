"""Normalise a saved diff, refuse what git would silently skip, and split it by file."""

import re
from dataclasses import dataclass

from daliforge.errors import UsageError
from daliforge.patching.git import git
from daliforge.patching.layout import leaves_tree
from daliforge.runtime.contract.text import decode_text

NAMES = r"--- .*\n\+\+\+ .*\n@@ -"
PART = re.compile(rf"^diff --git .*\n(?:(?!diff )[a-z].*\n)*(?:{NAMES})?|^{NAMES}", re.M)
HUNK_LINE = rf"(?!{NAMES}|-- *\n(?![-+ \\])|-Subproject commit )(?:[-+ \\].*)?\n"
HUNK = re.compile(
    rf"^@@ -(\d+)(?:,(\d{{1,9}}))? \+\d+(?:,(\d{{1,9}}))? @@.*\n((?:{HUNK_LINE})*)", re.M
)
MAIL_MESSAGE = re.compile(r"^From [0-9a-f]+ Mon Sep 17 .*?^(?=---$|diff --git )", re.M | re.S)
ONLY_NAMED = re.compile(
    r"^(?:Only in .+: .+|Symbolic links .+ differ|File .+ while file .+)$", re.M
)
# Matches a header whose two paths are equal once PREFIX is removed from each.
SAME_FILE = r"""(?mx) ^(?:diff\ --git|---)\ "?PREFIX([^\t\n]+?)"? (?:
    (?:\ |(?:\t.*|\ +\d{4}-.*)?\n\+\+\+\ ) "?PREFIX\1"?(?:$|\t|\ +\d{4}-)
    | \ .*\n(?:.*\n){,3}(?:rename|copy)\ from\ "?\1"?$ )"""
MAKE_ONE = "Make it with `git diff`, `git format-patch` or `diff -u`."
REFUSED = {
    r"\+\+\+ (?!.*(\t| \d{4}-)).* $": "spaces follow the file's name, as in a copy from a terminal",
    r"(?!.*\n.).*\r\+\+\+ ": "a lone CR ends each line; save the file with LF or CRLF",
    r"GIT binary patch|Binary files ": "binary files cannot be patched; leave that file out",
    r"(index \S+|\w+( file)? mode) 120000": "symbolic links cannot be patched",
    r"-Subproject commit |(index \S+|\w+ file mode) 160000|Submodule (.+?) (contains mod|\w+\.\.)"
    r"(?![\s\S]*^diff --git .*\2/)": "it lacks a submodule's changes; use --submodule=diff",
    r"diff --git .*\n(?![a-z]+ (?!--git)|--- )|--- .*\n\+\+\+ .*\n(?!@@ -)": "it is cut off",
}


@dataclass(frozen=True)
class FileDiff:
    text: str
    prefix: int  # The leading folders in which its header's two names differ.
    strip: int  # The -p with which git finds `names`.
    names: tuple[str, ...]  # One name, or the old and the new.
    is_new: bool


def read_diff(raw: bytes, origin: str) -> tuple[tuple[FileDiff, ...], list[str]]:
    """The changes in order, and the lines where `diff -r` names a file but shows no change."""
    try:
        text = decode_text(raw, "surrogateescape")
    except UnicodeDecodeError as error:
        raise UsageError(f"{origin} is not text: {error}.", "Save it as UTF-8.") from None
    if re.search(r"^(\+\+\+|diff --git) .*\r$", text, re.M):
        text = text.replace("\r\n", "\n").removesuffix("\r")
    if re.search(r"^Content-Transfer-Encoding: *(quoted-printable|base64)", text, re.I | re.M):
        raise UsageError(f"{origin} is an encoded mail.", "Decode it with `git mailinfo`.")
    text = MAIL_MESSAGE.sub(lambda one: "\n" * one[0].count("\n"), text.removesuffix("\n") + "\n")

    def refusal(at: int, problem: str, lines_on: int = 0) -> UsageError:
        line = min(text.count("\n", 0, at) + 1 + lines_on, text.count("\n"))
        return UsageError(f"{origin}:{line}: {problem}.", MAKE_ONE)

    headers = HUNK.sub(lambda hunk: "@@ -".ljust(len(hunk[0]) - 1) + "\n", text)
    for pattern, problem in REFUSED.items():
        if found := re.search(f"^(?:{pattern})", headers, re.M):
            raise refusal(found.start(), problem)
    for hunk in HUNK.finditer(text):
        signs = "".join(line[:1] or " " for line in hunk[4].split("\n")[:-1])
        used = signs.rstrip(" ").replace("\\", "")
        old, new = (len(used) - used.count(sign) for sign in "+-")
        if old > int(hunk[2] or 1) or new > int(hunk[3] or 1):
            raise refusal(hunk.start(), "the hunk has more lines than its header says", len(used))
        if hunk[1] not in ("0", "1") and " " not in signs:
            raise refusal(hunk.start(), "the hunk has no context lines; leave out -U0")
    if not (starts := [found.start() for found in PART.finditer(text)]):
        raise UsageError(f"{origin} contains no unified diff.", MAKE_ONE)
    diffs = []
    for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True):
        part, head = text[start:end], headers[start:end]
        patterns = (SAME_FILE.replace("PREFIX", r"[^/\n]*/" * n) for n in range(5))
        prefix = next((n for n, one in enumerate(patterns) if re.search(one, head)), 0)
        strip = prefix if re.search("^diff --git ", head, re.M) else 0
        listing = ("apply", "--numstat", "--summary", "-z", "--whitespace=nowarn", f"-p{strip}")
        status, said, _ = git(*listing, files={}, stdin=part)
        if corrupt := re.match(r"error: corrupt patch at \D*(\d+)", said):
            raise refusal(
                start, "the hunk does not have the lines that its header says", int(corrupt[1]) - 1
            )
        if status:
            raise refusal(start, re.sub(r"^error: | (at|on) line \d+|\n.*", "", said, flags=re.S))
        both = git(*listing, "-R", files={}, stdin=part)[1] + said
        names = tuple(dict.fromkeys(re.findall(r"\d\t\d+\t([^\0]*)\0", both)))
        for name in filter(leaves_tree, names):
            raise refusal(start, f"{name!r} is outside the tree; use paths from its top folder")
        diffs.append(FileDiff(part, prefix, strip, names, "\0 create " in said))
    return tuple(diffs), ONLY_NAMED.findall(headers.encode(errors="replace").decode())
