"""The project's own files: those that git tracks, or would track if they were added."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from daliforge.errors import DaliforgeError, UsageError
from daliforge.patching.layout import HEADER_SUFFIXES
from daliforge.project.config import Project
from daliforge.runtime.contract.text import decode_text
from daliforge.support.files import file_sha256, key_of
from daliforge.support.paths import cache_root

# A folder that holds one of these is an environment, a cache or a build tree.
NOT_SOURCE_MARKS = frozenset(("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"))
# These are left out even if no .gitignore names them, unless they have been added to git.
JUNK = (".*", "__pycache__", "*.pyc", "*~", "*.whl")
CODE_SUFFIXES = (*HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".cmake", ".in")

Ignores = tuple[tuple[Path, GitIgnoreSpec], ...]


def require_cmake_lists(project: Project) -> None:
    if not (project.root / "CMakeLists.txt").is_file():
        raise UsageError(
            f"{project.root} has no CMakeLists.txt.", "`daliforge new` writes an example."
        )


def source_stamp(project: Project) -> str:
    """A hash of the code and the flags, used only to warn about wheels from earlier builds."""
    require_cmake_lists(project)
    root, settings = project.root, project.settings
    names = project_files(root, root)
    code = [name for name in names if name.endswith((*CODE_SUFFIXES, "CMakeLists.txt"))]
    flags = (settings.cxx_flags, settings.device_flags, settings.cmake_defines, settings.libraries)
    return key_of({name: file_sha256(root / name) for name in code}, flags)


def project_files(root: Path, folder: Path) -> list[str]:
    """The project's files in `folder`, by their paths below it. Links are followed."""
    listed = _listed_by_git(root, folder)
    paths = [folder] if listed is None else [folder / name for name in listed]
    inside = listed is None and folder.is_relative_to(root)
    above = [one for one in reversed(folder.parents) if inside and one.is_relative_to(root)]
    ignores = _ignores(root, ((root, GitIgnoreSpec.from_lines(JUNK)),), *above)
    if (root / "PKG-INFO").exists():  # An sdist holds only what was chosen for it.
        ignores = ((root, GitIgnoreSpec.from_lines(["__pycache__"])),)
    found = (file for path in paths for file in _walk(root, path, ignores, frozenset()))
    return sorted({file.relative_to(folder).as_posix() for file in found})


def _listed_by_git(root: Path, folder: Path) -> list[str] | None:
    """git's file list, or None if git does not track the project. A submodule is one entry."""
    if not shutil.which("git") or not any((one / ".git").exists() for one in (root, *root.parents)):
        return None

    def git(*arguments: str, cwd: Path) -> "subprocess.CompletedProcess[bytes]":
        # In a container the checkout often belongs to another user. Its CMake code is run anyway.
        command = ["git", "-c", "safe.directory=*", *arguments]
        return subprocess.run(command, cwd=cwd, capture_output=True, check=False)

    ignored = git("check-ignore", "--quiet", "pyproject.toml", cwd=root).returncode == 0
    if ignored or (root / "PKG-INFO").exists() or not folder.resolve().is_relative_to(root):
        return None
    # The exclusions apply only to files that are not tracked.
    options = ["--cached", "--others", "--exclude-standard", *(f"--exclude={one}" for one in JUNK)]
    done = git("ls-files", "-z", *options, cwd=folder)
    if done.returncode:
        raise DaliforgeError(
            f"git cannot list the files of {folder}: {os.fsdecode(done.stderr).strip()}",
            "Repair the repository, or build from a copy that has no .git.",
        )
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]


def _walk(root: Path, path: Path, ignores: Ignores, above: frozenset[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in {*above, cache_root()}:
        children = sorted(path.iterdir())
        if path == root or NOT_SOURCE_MARKS.isdisjoint(child.name for child in children):
            ignores = _ignores(root, ignores, path)
            for child in children:
                if not _is_ignored(child, ignores):
                    yield from _walk(root, child, ignores, above | {real})


def _ignores(root: Path, known: Ignores, *folders: Path) -> Ignores:
    files = [] if (root / "PKG-INFO").exists() else [folder / ".gitignore" for folder in folders]
    specs = (
        (one.parent, GitIgnoreSpec.from_lines(_patterns(one))) for one in files if one.is_file()
    )
    return (*known, *specs)


def _is_ignored(path: Path, ignores: Ignores) -> bool:
    """As in git, the deepest file that has a matching pattern decides."""
    slash = "/" if path.is_dir() else ""
    verdicts = (spec.check_file(os.path.relpath(path, at) + slash) for at, spec in ignores[::-1])
    return next((one.include for one in verdicts if one.include is not None), False)


def _patterns(path: Path) -> Iterator[str]:
    """As in git, a line that is not a valid pattern matches nothing."""
    for line in decode_text(path.read_bytes(), "replace").splitlines():
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            yield line
