"""Find the errors in a build's output, and the lines of the project that cause them."""

import linecache
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

COMPILER_ERROR = re.compile(
    r"(^|[\s:])(fatal |catastrophic )?error( #\d+(-D)?)? ?:|^\s*(nvcc|ptxas|nvlink) fatal"
    r"|undefined (reference to|symbol)|multiple definition of"
    # The linker's own lines do not say "error", and gcc's line after them does not say why.
    r"|(^|[/-])ld(\.\w+)?: (?!.*(warning|note):|.*: in function|skipping )"
)
CMAKE_ERROR = re.compile(r"^CMake Error")
COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
NEXT_STEP = re.compile(r"\[\d+/\d+\] |FAILED: ")
# gcc and clang write file:line:column, and nvcc writes file(line).
PLACE = r"(?P<file>\S.*?)[:(](?P<line>\d+)(?::\d+|\))?"
LOCATED = re.compile(rf"{PLACE}: (?P<message>(fatal |catastrophic )?(error|warning)\b.*)")
# How a template or a header was reached. gcc says so before the errors that it applies to, and only
# once. The other compilers say so after each.
NEW_SCOPE = re.compile(r"(^|: )(In (?!file ).*|At global scope)[:,]$")
REQUIRED = re.compile(rf"(\s+inlined from .* at )?{PLACE}(:\s+required |[:,]$)")
INCLUDED = re.compile(rf"(In file included| +) from {PLACE}[:,]$")
NOTES = (
    re.compile(r"\s.* at line (?P<line>\d+) of (?P<file>.+)"),
    re.compile(rf"{PLACE}: (here$|note: )"),
)


class Folders(NamedTuple):
    build: Path
    """Where the compilers ran."""
    root: Path
    foreign: Sequence[Path]
    """Folders with other people's code, which may be inside `root`."""

    def find(self, place: "re.Match[str]") -> Path:
        return Path(os.path.normpath(self.build / place["file"]))

    def is_authors(self, place: "re.Match[str]") -> bool:
        path = self.find(place)
        inside = (path.is_relative_to(one) for one in (self.build, *self.foreign))
        return path.is_relative_to(self.root) and not any(inside) and os.path.isfile(path)  # noqa: PTH113 (never raises)


def errors_in(output: str, folders: Folders | None = None) -> list[str]:
    """The compilers' errors with their source lines, else CMake's, else the output's end."""
    lines = COLOUR.sub("", output).splitlines()
    errors = list(_compiler_errors(lines, folders))
    errors = errors or [_quoted(lines, at, 8) for at in _positions(CMAKE_ERROR, lines)]
    return list(dict.fromkeys(errors)) or ["\n".join(lines[-8:])]


def _compiler_errors(lines: list[str], folders: Folders | None) -> Iterator[str]:
    required: list[re.Match[str]] = []
    included: list[re.Match[str]] = []
    for at, line in enumerate(lines):
        if NEXT_STEP.match(line):
            required, included = [], []
        elif found := INCLUDED.match(line):
            included = [*included, found] if at and INCLUDED.match(lines[at - 1]) else [found]
        elif COMPILER_ERROR.search(line):
            error, text = LOCATED.match(line), _quoted(lines, at, 2)
            if error and folders and not folders.is_authors(error):
                causes = filter(folders.is_authors, [*required, *_notes(lines, at), *included])
                if cause := next(causes, None):
                    text = _moved(error, cause, folders)
            yield _as_written(text)
        elif NEW_SCOPE.search(line):
            required = []
        elif found := REQUIRED.match(line):
            required.append(found)


def _notes(lines: list[str], at: int) -> Iterator[re.Match[str]]:
    for line in lines[at + 1 :]:
        if LOCATED.match(line) or NEXT_STEP.match(line):
            return
        yield from filter(None, (note.match(line) for note in NOTES))


def _moved(error: re.Match[str], cause: re.Match[str], folders: Folders) -> str:
    """An error in a header, as one at the project's line that led there."""
    path = folders.find(cause)
    linecache.checkcache(str(path))
    source = linecache.getline(str(path), int(cause["line"])).strip()
    return (
        f"{path}:{cause['line']}: {error['message']}\n    {source}\n"
        f"  The compiler found this in {folders.find(error)}:{error['line']}."
    )


def _as_written(error: str) -> str:
    """nvcc escapes the quotes in a static assertion's text, and prints each backtick as `?`."""
    head, mark, text = error.partition('failed with "daliforge: ')
    message, newline, rest = text.partition("\n")
    return head + mark + message.replace("?", "`").replace('\\"', '"') + newline + rest


def _positions(pattern: re.Pattern[str], lines: list[str]) -> Iterator[int]:
    return (at for at, line in enumerate(lines) if pattern.search(line))


def _quoted(lines: list[str], at: int, most: int) -> str:
    """A line, with up to `most` indented lines that follow it."""
    following = takewhile(lambda line: line[:1] in ("", " "), lines[at + 1 : at + 1 + most])
    return "\n".join(filter(str.strip, [lines[at], *following]))
