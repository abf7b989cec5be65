"""Port a series' diffs to a newer release, by a three-way merge against the older one."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from daliforge.errors import UsageError
from daliforge.patching.conflicts import Conflict
from daliforge.patching.diff_steps import DiffStep
from daliforge.patching.draft import Draft, File, encode, read_file, write_files
from daliforge.patching.dry_run import (
    APPLIES,
    NOT_NEEDED,
    OUT_OF_SCOPE,
    DryRun,
    History,
    Outcome,
    left_out_file,
    steps_of,
    try_series,
)
from daliforge.patching.git import render_diff
from daliforge.patching.merge import merge
from daliforge.patching.record import Change
from daliforge.patching.rules import Rule
from daliforge.patching.series import Patch
from daliforge.patching.series_edit import add_successor, end_range, successor_name
from daliforge.support.toml import suggestion

REFRESHED = "refreshed"
MARKED = re.compile(r"^<{7} .*?^>{7} .*?$|^(?:<{7}|>{7}|\|{7}) .*?$", re.M | re.S)


@dataclass(frozen=True)
class Release:
    version: str
    tree: Path
    history: History = "unknown"


def refresh_series(
    patches: Sequence[Patch], old: Release, new: Release, only: Sequence[str] = ()
) -> Iterator[Outcome]:
    """Write a successor for each diff that needs one for `new`. The trees are only read.

    A diff that conflicts gets a folder of marked files instead. Once the markers are gone, the
    next run takes those files as the result.
    """
    known = {one: patch for patch in patches for one in (patch.name, patch.name.partition("/")[2])}
    for name in set(only) - set(known):
        raise UsageError(f"The series has no patch {name!r}.", suggestion(name, known))
    before = try_series(old.tree, patches, old.version, old.history)
    after = try_series(new.tree, patches, new.version, new.history)
    if Version(new.version) <= Version(old.version):
        raise UsageError(f"--dali {new.version} is not newer than --from {old.version}.")
    for outcome in before.conflicts:
        raise UsageError(
            f"Patch {outcome.patch.name} does not apply to DALI {old.version}:\n{outcome.detail}",
            "Name the release that it was made for with --from.",
        )
    after.draft.changes = dict(after.unpatched)
    porter = _Porter(before, after.draft, old.version, new.version, set())
    applied = {entry.name: entry.changes for entry in before.entries}
    for patch in patches:
        family = successor_name(patch.name, new.version)
        siblings = [one for one in patches if successor_name(one.name, new.version) == family]
        has_successor = any(one != patch and one.covers(new.version) for one in siblings)
        # A range such as "<2" was ended on purpose. "==1.53.0" only says what the diff was made on.
        is_open = patch.covers(new.version) or patch.dali.startswith("==")
        is_chosen = patch in (known[name] for name in only) if only else is_open
        is_portable = patch.name in applied and not isinstance(patch.change, Rule)
        try:
            if is_portable and is_chosen and not has_successor:
                yield porter.port(patch, applied[patch.name])
            else:
                yield porter.apply(patch)
        except Conflict as conflict:
            porter.unsettled.update(change.path for change in applied.get(patch.name, ()))
            yield Outcome.of_conflict(patch, conflict)


@dataclass(frozen=True)
class _Porter:
    old_run: DryRun
    draft: Draft
    """The new release, with the patches so far."""
    old: str
    new: str
    unsettled: set[str]
    """The old tree's files for which a patch has conflicted."""

    def apply(self, patch: Patch) -> Outcome:
        if not patch.covers(self.new):
            return Outcome(patch, NOT_NEEDED, f"it is for DALI {patch.dali}")
        if patch.scope == "source" and not self.draft.layout.is_checkout:
            return Outcome(patch, OUT_OF_SCOPE, "name two checkouts, as TREE and --from-tree")
        before = dict(self.draft.changes)
        for step in steps_of(patch, self.draft):
            if not left_out_file(step):
                step.apply()
        return Outcome(patch, NOT_NEEDED if before == self.draft.changes else APPLIES)

    def port(self, patch: Patch, changes: Sequence[Change]) -> Outcome:
        for path in self.unsettled & {change.path for change in changes}:
            raise Conflict(f"{path}: resolve the conflict of an earlier patch first")
        steps = [one for one in steps_of(patch, self.old_run.draft) if isinstance(one, DiffStep)]
        stem = successor_name(patch.name.partition("/")[2], self.new)
        folder = patch.series.with_name(f"{stem}.conflicts")
        merged = self._merged(patch, steps, {change.path: change for change in changes}, folder)
        place = {name: self.draft.locate(name, patch.scope) for name in merged}
        pad = "_/" * (steps[0].prefix - 1)
        text = "".join(
            render_diff(pad + name, self.draft.read(place[name]), merged[name]) for name in merged
        )
        start = dict(self.draft.changes)
        try:
            fits = self.apply(patch).status == APPLIES
        except Conflict:
            fits = False
        fits = fits and all(self.draft.read(place[name]) == merged[name] for name in merged)
        self.draft.changes = start | {place[name]: merged[name] for name in merged}
        changed = {change.path for change in changes}
        kept = [step for step in steps if left_out_file(step) and step.places[0] not in changed]
        notes = [f"not merged, because only a checkout has it: {step.names[-1]}" for step in kept]
        text += "".join(step.diff.text.lstrip("\n") for step in kept)
        if fits:
            outcome = Outcome(patch, APPLIES, "\n".join(notes))
        elif text:
            about = f"{patch.name}, ported from DALI {self.old} to {self.new}.\n\n"
            written = add_successor(patch, self.new, encode(about + text))
            outcome = Outcome(patch, REFRESHED, "\n".join([f"wrote {written}", *notes]))
        else:
            end_range(patch, self.new)
            outcome = Outcome(patch, NOT_NEEDED, f"DALI {self.new} has the change already")
        shutil.rmtree(folder, ignore_errors=True)
        return outcome

    def _merged(
        self, patch: Patch, steps: Sequence[DiffStep], changes: dict[str, Change], folder: Path
    ) -> dict[str, File | None]:
        """Each file's new contents, by its name in the diff."""
        names = {
            at: name for step in steps for at, name in zip(step.places, step.names, strict=True)
        }
        origins = {step.places[1]: step.places[0] for step in steps if len(step.places) == 2}
        labels = [f"DALI {self.new}", f"DALI {self.old}", patch.name]
        result: dict[str, File | None] = {}
        problems = []
        for path, change in changes.items():
            source = changes.get(origins.get(path, path), change)
            name = names[path]
            current = self.draft.read(self.draft.locate(names[source.path], patch.scope))
            result[name], is_clean = merge(current, source.before, change.after, labels)
            if path in origins.values() and change.after is None:
                result[name] = None
            elif not is_clean and current is None:
                problems.append(f"{name}: DALI {self.new} has no such file; edit the diff's names")
            elif not is_clean:
                if not (folder / name).exists():
                    write_files(folder, {name: File((result[name] or File("")).text)})
                text = (read_file(folder / name) or File("")).text
                result[name] = File(text, (current or File("")).mode) if text else None
                for found in MARKED.finditer(text):
                    line = text.count("\n", 0, found.start()) + 1
                    problems.append(f"{folder / name}:{line}:\n{found[0]}")
        if problems and folder.exists():
            problems.append("Edit those files until no marker is left, and run this again.")
        if problems:
            raise Conflict("\n".join(problems))
        return result
