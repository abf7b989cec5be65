"""Port a change to one file to another version of that file, with `git merge-file`."""

from collections.abc import Sequence

from daliforge.patching.draft import File
from daliforge.patching.git import git


def merge(
    current: File | None, old: File | None, new: File | None, labels: Sequence[str] = ()
) -> tuple[File | None, bool]:
    """`current` with the change from `old` to `new`, and whether that is free of conflicts.

    Conflicts are marked in the text, with `labels` for the three versions.
    """
    if current in (old, new):
        return new, True
    if old == new:
        return current, True
    files = {"current": current or File(""), "old": old or File(""), "new": new or File("")}
    options = [word for label in labels for word in ("-L", label)]
    status, _, after = git("merge-file", "--diff3", *options, *files, files=files)
    merged = after["current"] or File("")
    if old and new and old.is_executable != new.is_executable:
        merged = merged.with_executable(new.is_executable)
    return merged, not status and None not in (current, old, new)
