"""The project's files that CMake reads: list them, hash them, and mirror them into the cache."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from daliforge.errors import UsageError
from daliforge.patching.layout import HEADER_SUFFIXES
from daliforge.project.config import Project
from daliforge.support.files import file_sha256
from daliforge.support.paths import cache_root

# A folder that holds one of these is an environment, a cache or a build tree.
NOT_SOURCE_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")
NOT_SOURCE = (".git", "__pycache__", "*.pyc", "*.whl", ".*.part", "/daliforge.lock")
LOGS = ("*.log", "*.out")
COMPILED_SUFFIXES = (*HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
CODE_SUFFIXES = (*COMPILED_SUFFIXES, ".cmake", ".in")
INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n]+)')
MOST_FILES, MOST_BYTES = 20_000, 1 << 30
NAME_SOURCES = "List what CMake reads in tool.daliforge.sources."


@dataclass(frozen=True)
class Sources:
    root: Path
    hashes: Mapping[str, str]
    """The sha256 of each file, by its path below `root`."""
    executable: tuple[str, ...] = ()

    @property
    def includable(self) -> list[str]:
        """The names that an `#include` might find."""
        return [name for name in self.hashes if _is_code(name)]

    def included(self) -> dict[str, str]:
        """The hashes of the headers, and of any other file that an `#include` line names."""
        texts = ((self.root / name).read_bytes() for name in self.includable)
        named = {Path(os.fsdecode(one)).name for text in texts for one in INCLUDE.findall(text)}
        return {
            name: sha256
            for name, sha256 in self.hashes.items()
            if name.endswith(HEADER_SUFFIXES) or Path(name).name in named
        }


def left_out(sources: Sources, name: str) -> str | None:
    """The project's file whose path ends in `name`, if it has one that CMake was not given."""
    tail = "/" + "/".join(part for part in Path(name).parts if part not in ("..", "/"))
    if any(f"/{given}".endswith(tail) for given in sources.hashes):
        return None
    everything = files_under(sources.root, [sources.root], NOT_SOURCE, [cache_root()])
    return next((one for one in islice(everything, MOST_FILES) if f"/{one}".endswith(tail)), None)


def read_sources(project: Project, out: Path) -> Sources:
    """The files of `sources`, or the whole project less what is ignored or is our own output."""
    root = project.root
    if not (root / "CMakeLists.txt").is_file():
        raise UsageError(f"{root} has no CMakeLists.txt.", "`daliforge new` shows what it holds.")
    named = project.settings.sources
    patterns = list(NOT_SOURCE)
    if named is None:
        patterns += LOGS
        if (root / ".gitignore").is_file():
            patterns += _git_patterns(root / ".gitignore")
    tops = [root] if named is None else [_inside(root, name) for name in ("CMakeLists.txt", *named)]
    our_output = [Path(f"/proc/self/fd/{stream}").resolve() for stream in (1, 2)]
    # The wheels may go beside the code, as with `--out .` in a source folder.
    has_code = out.is_dir() and any(path.suffix in CODE_SUFFIXES for path in out.iterdir())
    skipped = [cache_root()] if has_code else [cache_root(), out.resolve()]
    walk = files_under(root, tops, patterns, skipped)
    files = sorted(name for name in islice(walk, MOST_FILES + 1) if root / name not in our_output)
    too_large = sum((root / name).stat().st_size for name in files) > MOST_BYTES
    if len(files) > MOST_FILES or too_large:
        raise UsageError(f"{root} has over {MOST_FILES} files or 1 GiB of sources.", NAME_SOURCES)
    executable = tuple(name for name in files if os.access(root / name, os.X_OK))
    return Sources(root, {name: file_sha256(root / name) for name in files}, executable)


def files_under(
    root: Path, tops: Iterable[Path], patterns: Iterable[str], skip: Iterable[Path] = ()
) -> Iterator[str]:
    """Paths below `root` of the files at or under `tops`. Links are followed."""
    ignored = GitIgnoreSpec.from_lines(patterns)
    skipped = set(skip) - {root}

    def walk(path: Path, above: frozenset[Path]) -> Iterator[str]:
        name = path.relative_to(root).as_posix()
        if path.is_file() and not ignored.match_file(name):
            yield name
        elif path.is_dir() and (real := path.resolve()) not in above | skipped:
            children = sorted(path.iterdir())
            foreign = any(child.name in NOT_SOURCE_MARKS for child in children)
            if path == root or not (foreign or ignored.match_file(f"{name}/")):
                for child in children:
                    yield from walk(child, above | {real})

    return (name for top in tops for name in walk(top, frozenset()))


def mirror(sources: Sources, folder: Path) -> None:
    """Make `folder` equal the sources, touching only files whose bytes differ.

    Ninja goes by times, which `git checkout`, `cp -p` and CI caches do not keep in order. In the
    mirror, a file is new exactly when its contents are.
    """
    for path in [path for path in folder.rglob("*") if not path.is_dir()]:
        if sources.hashes.get(path.relative_to(folder).as_posix()) != file_sha256(path):
            path.unlink()
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    executable = set(sources.executable)
    for name, sha256 in sources.hashes.items():
        target = folder / name
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sources.root / name, target)
            if _is_code(name) and file_sha256(target) != sha256:
                raise UsageError(f"{sources.root / name} changed during the build.", "Run again.")
        target.chmod(0o755 if name in executable else 0o644)


def _git_patterns(path: Path) -> Iterator[str]:
    """As in git, a line that is no valid pattern matches nothing."""
    for line in path.read_text("utf-8-sig", "replace").splitlines():
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            yield line


def _is_code(name: str) -> bool:
    path = Path(name)
    return path.suffix in CODE_SUFFIXES or path.name == "CMakeLists.txt" or "." not in path.name


def _inside(root: Path, name: str) -> Path:
    path = Path(os.path.normpath(root / name))
    if not path.is_relative_to(root) or not path.exists():
        raise UsageError(
            f"tool.daliforge.sources names {name!r}, which is not in {root}.",
            "Name files and folders of the project. A link can bring in a folder from outside.",
        )
    return path
