"""The tree that operators compile against: a DALI wheel's headers and libraries."""

import json
import re
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from daliforge import __version__
from daliforge.errors import DaliforgeError
from daliforge.patching.series import Patch
from daliforge.project.variants import DaliRelease
from daliforge.source.fetch import DaliWheel
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root

PACKAGE = PurePosixPath("nvidia/dali")
# A symbol of DALI's own whose signature has a std::string of the C++11 ABI.
NEW_ABI_SYMBOL = re.compile(rb"_ZNK?4dali\w{1,400}?(?:St7__cxx11|B5cxx11)")


@dataclass(frozen=True)
class PatchedTree:
    include: Path
    lib: Path
    patches: tuple[dict[str, str], ...]
    """Name, hash and outcome of each patch in the series."""
    notes: str = ""
    """Lines for the log, such as the files of a diff that were left out."""


def pristine_tree(wheel: DaliWheel) -> Path:
    """A read-only folder with the wheel's `include/` and, in `lib/`, its libdali*.so."""
    folder = cache_root() / "trees" / key_of(wheel.sha256, __version__)
    return ensure_folder(folder, lambda target: _extract(wheel.path, target))


def dali_facts(pristine: Path) -> dict[str, Any]:
    """What the wheel says of its own build: `git_sha`, `cuda_version` and `cxx11_abi`."""
    return dict(json.loads((pristine / "facts.json").read_text()))


def patched_tree(pristine: Path, patches: Sequence[Patch], release: DaliRelease) -> PatchedTree:
    """The headers with `patches` applied, in a copy named by the wheel and the patches."""
    if not patches:
        return PatchedTree(pristine / "include", pristine / "lib", ())

    # A vendor's own build may have its patches already. NVIDIA's has none.
    is_nvidias = release.source != "vendor" and not release.file

    def fill(folder: Path) -> None:
        from daliforge.patching.operations import apply_series

        shutil.copytree(pristine / "include", folder / "include", copy_function=shutil.copyfile)
        applied = apply_series(
            folder / "include", patches, release.version, "pristine" if is_nvidias else "patched"
        )
        outcomes = [
            {"name": one.patch.name, "sha256": one.patch.sha256, "status": str(one.status)}
            for one in applied
        ]
        (folder / "patches.json").write_text(json.dumps(outcomes))
        notes = [
            f"{one.patch.name}: {line}\n" for one in applied for line in one.detail.splitlines()
        ]
        (folder / "notes.txt").write_text("".join(notes), encoding="utf-8")

    key = key_of([(patch.name, patch.sha256) for patch in patches], release.version, is_nvidias)
    folder = ensure_folder(pristine.with_name(f"{pristine.name}-{key}"), fill)
    outcomes = json.loads((folder / "patches.json").read_text())
    notes = (folder / "notes.txt").read_text(encoding="utf-8")
    return PatchedTree(folder / "include", pristine / "lib", tuple(outcomes), notes)


def _extract(wheel: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            for entry in archive.infolist():
                if not entry.is_dir() and (place := _place(PurePosixPath(entry.filename))):
                    target = folder / place
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(entry) as source, target.open("wb") as file:
                        shutil.copyfileobj(source, file, 1 << 20)
                    target.chmod(0o444)
            facts = _facts(archive.read(f"{PACKAGE}/__init__.py").decode(), folder)
    except (zipfile.BadZipFile, KeyError, FileNotFoundError) as error:
        raise DaliforgeError(
            f"{wheel} is not a complete DALI wheel: {error}",
            f"It must contain {PACKAGE}/include and {PACKAGE}/libdali.so. Pin or name another.",
        ) from error
    (folder / "facts.json").write_text(json.dumps(facts))


def _place(name: PurePosixPath) -> PurePosixPath | None:
    """Where a member of the wheel goes in the tree, if it belongs there."""
    if ".." in name.parts:
        return None
    if name.is_relative_to(PACKAGE / "include"):
        return name.relative_to(PACKAGE)
    if name.parent == PACKAGE and name.match("libdali*.so"):
        return PurePosixPath("lib", name.name)
    return None


def _facts(init: str, folder: Path) -> dict[str, Any]:
    git_sha = re.search(r"^__git_sha__ = ['\"](\w+)", init, re.MULTILINE)
    cuda = re.search(r"^__cuda_version__ = \D*([\d.]+)", init, re.MULTILINE)
    library = (folder / "lib" / "libdali.so").read_bytes()
    return {
        "git_sha": git_sha and git_sha[1],
        "cuda_version": cuda and int(cuda[1].replace(".", "")),
        "cxx11_abi": int(bool(NEW_ABI_SYMBOL.search(library))),
    }
