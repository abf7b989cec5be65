"""The two kinds of DALI tree, and where each keeps a header."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from daliforge.errors import UsageError

HEADER_ROOTS = ("nvidia/dali/include/", "include/", "")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".def")
CHECKOUT_SIGNS = ("CMakeLists.txt", ".gitmodules", "third_party/cutlass")


def leaves_tree(name: str) -> bool:
    """Whether the path `name` could reach anything but a tree's own files."""
    parts = name.replace("\\", "/").lower().split("/")
    return not parts[0] or parts[0].endswith(":") or "\0" in name or bool({"..", ".git"} & {*parts})


@dataclass(frozen=True)
class Layout:
    root: Path
    is_checkout: bool
    header_roots: tuple[str, ...]
    """The folders that an `#include "dali/..."` is relative to."""

    @classmethod
    def of(cls, tree: Path) -> "Layout":
        root = tree.resolve()
        if any((root / sign).exists() for sign in CHECKOUT_SIGNS):
            return cls(root, True, ("include/", ""))
        for folder in HEADER_ROOTS:
            if (root / folder / "dali").is_dir():
                return cls(root, False, (folder,))
        raise UsageError(
            f"{tree} is not a DALI tree." if root.is_dir() else f"There is no folder {tree}.",
            "Name a checkout (it has CMakeLists.txt), an unpacked wheel, or its include folder.",
        )

    def spellings(self, name: str, scope: str) -> list[str]:
        """The paths in this tree that `name` can mean. A header may be named as in any layout."""
        name = PurePosixPath(name).as_posix()
        if scope == "source":
            return [name]
        root = next(folder for folder in HEADER_ROOTS if name.startswith(folder))
        return [folder + name.removeprefix(root) for folder in self.header_roots]

    def lacks(self, name: str, is_new: bool) -> bool:
        """Whether `name` is a kind of file that a checkout has, and this tree does not.

        A wheel has DALI's own headers, except those with `test` in their names. Any other header
        that it lacks has been moved or removed, which a patch must not silently skip.
        """
        path = PurePosixPath(name)
        if self.is_checkout:
            return False
        if path.suffix not in HEADER_SUFFIXES:
            return bool(path.suffix) or not is_new
        is_foreign = path.parts[0] in ("third_party", "plugins", "tools", "docs", "qa")
        return is_foreign or (not is_new and "test" in name)

    def is_link(self, name: str, scope: str) -> bool:
        paths = (self.root / one for one in self.spellings(name, scope))
        return any(map(os.path.islink, paths))

    def glob(self, pattern: str) -> list[str]:
        found = glob.glob(pattern, root_dir=self.root, recursive=True)  # noqa: PTH207
        return [self.real_name(name) for name in found if (self.root / name).is_file()]

    def real_name(self, name: str) -> str:
        """`name` with its symbolic links followed, which must stay inside the tree."""
        path = (self.root / name).resolve()
        inside = path.is_relative_to(self.root) and path.relative_to(self.root).as_posix()
        if not inside or leaves_tree(inside):
            raise UsageError(
                f"{name} is a link to {path}, outside the tree {self.root}.",
                "Patches change only the tree's own files. Replace the link with a copy.",
            )
        return inside
