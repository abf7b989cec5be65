"""Find the objects that a new header makes out of date.

Ninja and ccache know the files that a compiler read, but not those that it looked for in vain. So
after each build we look for namesakes of those files in every folder that the compiler searched,
and compare the result with what there was when the object was really compiled.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

RECORDS = "daliforge-headers"
COMPILED = (".o", ".gch", ".pch")
FOLDER_OPTION = re.compile(
    r"^(?:-I|-isystem|-iquote|-idirafter|--(?:system-include|include-path|include-directory))"
    r"[=\n]?(.+)",
    re.MULTILINE,
)
PASSED_ON = re.compile(r"-Wp,|(?:-Xcompiler|--compiler-options)=?")
# Names that cannot be told from the paths of the files that were read.
SPELLED = (rb'__has_include(?:_next)?\s*\(\s*[<"]([^>"\n]+)', rb'include\s*[<"](\.\./[^>"\n]+)')


def outdated(
    ninja: Path, build: Path, records: Path, started: int, reused: Callable[[Path, Path], bool]
) -> list[Path]:
    """The objects to compile again. The others are put on record in the folder `records`.

    `started` is the `mark` from before the build. `reused(source, object)` says whether the build
    took an object from an earlier one.
    """
    reads, stale = _files_read(ninja, build), []
    search = _Search({file for files in reads.values() for file in files})
    records.mkdir(parents=True, exist_ok=True)
    for step in compile_steps(ninja, build) if reads else ():
        target = build / step["output"]
        if not (files := reads.get(target)) or not target.exists():
            continue
        words = "\n".join(arguments(step["command"], build))
        folders = [os.path.normpath(build / one) for one in FOLDER_OPTION.findall(words)]
        folders += ["/usr/local/include", *map(os.path.dirname, files)]
        names = set().union(*(search.names[file] for file in files))
        state: list[object] = [search.checksums[file] for file in files]
        # A folder goes by its number, so that a record also holds for a copy of the project.
        for number, folder in enumerate(dict.fromkeys(folders)):
            for name, changed in search.found_in(folder).items():
                if name in names:
                    # A file that came during the build may have come too late for the compiler.
                    is_late = changed > started and f"{folder}/{name}" not in files
                    state.append((number, name, is_late and not folder.startswith(str(build))))
        record = records / hashlib.sha256(target.read_bytes() + ascii(state).encode()).hexdigest()
        if not reused(Path(step["file"]), target):
            record.touch()
        elif not record.exists():
            stale.append(target)
    return stale


def mark(build: Path) -> int:
    """The present time, by the clock that stamps the files in `build`."""
    (path := build / "started").touch()
    return path.stat().st_mtime_ns


def arguments(command: str, folder: Path) -> Iterator[str]:
    """The words of a command, with those in its response files and for nvcc's host compiler."""
    words = iter(shlex.split(command))
    for word in words:
        if passed := PASSED_ON.match(word):
            rest = word[passed.end() :] or next(words, "")
            yield from re.split(r"[,\s]+(?=-)|,", rest.strip("'\""))
        elif named := re.fullmatch(r"@(.+)|(?:--options-file|-optf)=?(.*)", word):
            with suppress(OSError, ValueError):
                file = folder / (named[1] or named[2] or next(words, ""))
                yield from arguments(file.read_text(), folder)
        else:
            yield word


def compile_steps(ninja: Path, build: Path) -> list[dict[str, str]]:
    """The `file`, `command` and `output` of each. A project may turn off CMake's own list."""
    steps = json.loads(_ask(ninja, build, "compdb"))
    return [step for step in steps if step["output"].endswith(COMPILED)]


def _ask(ninja: Path, build: Path, tool: str) -> str:
    """Ninja has no answer only if CMake has failed, which the build itself reports."""
    done = subprocess.run([ninja, "-t", tool], cwd=build, capture_output=True, check=False)
    return os.fsdecode(done.stdout)


def _files_read(ninja: Path, build: Path) -> dict[Path, list[str]]:
    absolute = functools.cache(lambda line: os.path.normpath(build / line.lstrip()))
    blocks = (block.splitlines() for block in _ask(ninja, build, "deps").split("\n\n") if block)
    named = ((head.rpartition(": #deps")[0], lines) for head, *lines in blocks)
    return {
        build / name: list(map(absolute, lines)) for name, lines in named if name.endswith(COMPILED)
    }


class _Search:
    """The names by which some files may have been included, and those that they ask for."""

    def __init__(self, files: Iterable[str]) -> None:
        self.names: dict[str, set[str]] = {}
        self.checksums: dict[str, int] = {}
        self._by_start: dict[str, set[str]] = {}
        self._found: dict[str, dict[str, int]] = {}
        for file in files:
            text, parts = b"", file.split("/")
            with suppress(OSError), open(file, "rb") as opened:  # noqa: PTH123 (Path is slower)
                text = opened.read()
            self.checksums[file] = zlib.crc32(text)
            self.names[file] = {"/".join(parts[at:]) for at in range(1, len(parts))}
            self.names[file] |= {os.fsdecode(n) for one in SPELLED for n in re.findall(one, text)}
            for name in self.names[file]:
                self._by_start.setdefault(name.partition("/")[0], set()).add(name)

    def found_in(self, folder: str) -> dict[str, int]:
        """Those of the names that `folder` has, each with the time when it last changed."""
        if folder not in self._found:
            found = self._found[folder] = {}
            starts = ["..", *os.listdir(folder)] if os.access(folder + "/", os.R_OK) else []  # noqa: PTH208
            for name in sorted(n for start in starts for n in self._by_start.get(start, ())):
                with suppress(OSError):
                    found[name] = os.stat(f"{folder}/{name}").st_ctime_ns  # noqa: PTH116
        return self._found[folder]
