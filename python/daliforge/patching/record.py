"""What `apply` did to a tree: each file before and after each patch.

The text alone cannot show whether a patch is applied, because DALI has many blocks that look like a
patched form of another. The record can, and it is checked against the files whenever it is read.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from daliforge.errors import UsageError
from daliforge.patching.draft import Draft, File, Files, write_files
from daliforge.patching.layout import Layout, leaves_tree
from daliforge.patching.merge import merge
from daliforge.support.toml import check_format

FORMAT = 1
FOLDER = ".daliforge-patches"


@dataclass(frozen=True)
class Change:
    path: str
    before: File | None
    after: File | None


@dataclass(frozen=True)
class AppliedPatch:
    """One patch that was applied."""

    name: str
    sha256: str
    changes: tuple[Change, ...]

    def undo(
        self, draft: Draft, earlier: Sequence["AppliedPatch"]
    ) -> Literal["in", "partly in", "not in", "edited"]:
        """Revert it in `draft`, keeping later edits. Edits to its own lines prevent that."""
        result: dict[str, File | None] = {}
        whole = True
        unpatched = {(one.path, one.before) for entry in earlier for one in entry.changes}
        for change in self.changes:
            current = draft.read(change.path)
            if current != change.after and (change.path, current) in unpatched:
                whole = False
                continue
            without, is_clean = merge(current, change.after, change.before)
            if not is_clean:
                return "edited"
            whole &= merge(without, change.before, change.after) == (current, True)
            result |= {change.path: without} if without != current else {}
        draft.changes.update(result)
        return "not in" if not result else "in" if whole else "partly in"

    def redo(self, draft: Draft) -> bool:
        """Apply it again as recorded. Return False, and change nothing, if that conflicts."""
        merged = {
            one.path: merge(draft.read(one.path), one.before, one.after) for one in self.changes
        }
        if is_clean := all(is_clean for _, is_clean in merged.values()):
            draft.changes.update({path: file for path, (file, _) in merged.items()})
        return is_clean

    def moved(self, old: str, new: str) -> "AppliedPatch":
        """A copy with its paths in the folder `new` instead of `old`."""
        changes = (replace(one, path=new + one.path.removeprefix(old)) for one in self.changes)
        return replace(self, changes=tuple(changes))


APPLIED_PATCHES = TypeAdapter(list[AppliedPatch])


def changes_between(draft: Draft, before: Files, after: Files) -> tuple[Change, ...]:
    """How two states of `draft.changes` differ."""
    changes = (
        Change(path, before.get(path, draft.original(path)), after.get(path, draft.original(path)))
        for path in sorted({*before, *after})
    )
    return tuple(change for change in changes if change.before != change.after)


def read_record(draft: Draft) -> list[AppliedPatch]:
    home = _home(draft.layout)
    name = f"{home}{FOLDER}/applied.json"
    if not (file := draft.original(name)):
        return []
    path = draft.layout.root / name
    try:
        document = dict(json.loads(file.text))
        check_format(document, FORMAT, path)
        entries = [
            entry.moved("", home) for entry in APPLIED_PATCHES.validate_python(document["patches"])
        ]
        for change in (change for entry in entries for change in entry.changes):
            if leaves_tree(change.path) or draft.layout.real_name(change.path) != change.path:
                raise ValueError(change.path)
    except (ValueError, TypeError, KeyError):
        raise UsageError(
            f"{path}, the record of the applied patches, is damaged.",
            "Delete it. The patches are then recognised by their results, where that is certain.",
        ) from None
    return entries


def record_files(layout: Layout, entries: Sequence[AppliedPatch]) -> Files:
    """The record's files, which git ignores. With nothing to record, they are removed."""
    home = _home(layout)
    patches = APPLIED_PATCHES.dump_python([entry.moved(home, "") for entry in entries])
    texts = {
        "applied.json": json.dumps({"format": FORMAT, "patches": patches}, indent=1) + "\n",
        ".gitignore": "*\n",
    }
    return {
        layout.real_name(f"{home}{FOLDER}/{name}"): File(text) if entries else None
        for name, text in texts.items()
    }


def export_record(checkout: Path, include: Path) -> None:
    """Give the headers that were built from `checkout` their part of its record."""
    source, headers = Draft(Layout.of(checkout)), Draft(Layout.of(include))

    def is_shipped(change: Change) -> bool:
        is_removed = not change.after and not headers.layout.lacks(change.path, is_new=False)
        return is_removed or bool(headers.read(change.path))

    entries = []
    for entry in read_record(source):
        moved = entry.moved("include/", "").changes
        if changes := tuple(one for one in moved if is_shipped(one)):
            entries.append(replace(entry, changes=changes))
    write_files(include, record_files(headers.layout, entries))


def _home(layout: Layout) -> str:
    """Where the record is kept, so that a wheel, its `nvidia/dali` and its `include` share it."""
    return "" if layout.is_checkout else layout.header_roots[0]
