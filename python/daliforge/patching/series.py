"""`series.toml`: the ordered patches of one folder under `patches/`."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import BeforeValidator, Field, field_validator, model_validator

from daliforge.errors import UsageError
from daliforge.patching.diffs import FileDiff, read_diff
from daliforge.patching.layout import leaves_tree
from daliforge.patching.rules import WILDCARD, Edit, Rule
from daliforge.project.config import Project
from daliforge.project.values import like
from daliforge.support.paths import toolkit_root
from daliforge.support.toml import Table, check_format, parse, read_toml, suggestion

FORMAT = 1
DIFF_SUFFIXES = (".patch", ".diff")
Scope = Literal["headers", "source"]


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


Globs = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Counts = Annotated[tuple[Annotated[int, Field(ge=0, strict=True)], ...], BeforeValidator(_listed)]
PatchName = Annotated[str, like(r"\w[\w.+-]*", "ASCII words without spaces", "cutlass-guard")]


class EditEntry(Table):
    """What to look for, and what it becomes."""

    line: str | None = Field(None, description="A whole line, whatever its indentation.")
    text: str | None = Field(None, description="A part of a line.")
    append: str | None = Field(None, description="Text to add after it.")
    replace: str | None = Field(None, description="Text to put in its place.")

    def edit(self) -> Edit:
        if (self.line is None) == (self.text is None):
            raise ValueError("give either `line` or `text`")
        if (self.append is None) == (self.replace is None):
            raise ValueError("give either `append` or `replace`")
        whole_line = self.line is not None
        old = self.text or (self.line or "").strip()
        new = old + self.append if self.append is not None else self.replace or ""
        new = new.strip() if whole_line else new
        if not all(text.replace(WILDCARD, "").strip() for text in (old, new)):
            raise ValueError("neither text may be empty; comment a line out to remove it")
        if old == new:
            raise ValueError("the rule changes nothing")
        if not old.count(WILDCARD) == new.count(WILDCARD) <= 1:
            raise ValueError(f"{WILDCARD} must appear once in both texts, or in neither")
        return Edit(old, new, whole_line)


class PatchEntry(EditEntry):
    """One `[[patch]]`: a diff, or an anchored rule."""

    name: PatchName | None = Field(None, description="Its name in reports and manifests.")
    why: str = Field(min_length=1, description="What fails without it.")
    scope: Scope = Field("headers", description="`headers`: any tree. `source`: a full checkout.")
    dali: str = Field("", description="The DALI releases that need it, such as `>=1.44,<2`.")
    diff: str | None = Field(None, description="A unified diff in the same folder.")
    files: Globs = Field((), description="The files that a rule searches.")
    edits: tuple[EditEntry, ...] = Field((), description="Several edits, or forms of one.")
    matches: Counts = Field((1,), min_length=1, description="The allowed numbers of matches.")

    @field_validator("dali")
    @classmethod
    def _check_range(cls, value: str) -> str:
        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            raise ValueError('write a range like ">=1.44,<2" or "==1.53.0"') from None
        return value

    @model_validator(mode="after")
    def _check_kind(self) -> "PatchEntry":
        rule_keys = self.model_fields_set & {"files", "edits", "matches", *EditEntry.model_fields}
        if self.diff is None:
            self.rule()
        elif rule_keys:
            raise ValueError(
                f"`{min(rule_keys)}` belongs to a rule, and cannot be used with `diff`"
            )
        return self

    def rule(self) -> Rule:
        if not self.files:
            raise ValueError("give either `diff`, or `files` and the line to match")
        for pattern in self.files:
            if leaves_tree(pattern):
                raise ValueError(f"`files` reaches outside the tree: {pattern!r}")
        if self.edits and self.model_fields_set & set(EditEntry.model_fields):
            raise ValueError("give either `edits`, or one edit in the patch itself")
        return Rule(self.files, tuple(one.edit() for one in self.edits or [self]), self.matches)


class SeriesFile(Table):
    """The contents of `series.toml`."""

    format: Literal[1] = Field(1, description="The version of this file's format.")
    patch: tuple[PatchEntry, ...] = Field((), description="The patches, in order.")


@dataclass(frozen=True)
class Patch:
    name: str
    """`<folder>/<name>`."""
    why: str
    scope: Scope
    dali: str
    change: Rule | tuple[FileDiff, ...]
    sha256: str
    """A hash of everything that affects the patch's result."""
    series: Path
    """The `series.toml` that lists it."""
    caveat: str = ""

    def covers(self, dali_version: str) -> bool:
        return SpecifierSet(self.dali).contains(dali_version, prereleases=True)


def load_series(folders: Sequence[Path]) -> tuple[Patch, ...]:
    """The patches of `folders`, in order.

    Identical patches count once, and a later folder's patch replaces one of the same name.
    """
    by_name = {patch.name: patch for folder in folders for patch in _load_folder(folder)}
    by_hash: dict[str, Patch] = {}
    for patch in by_name.values():
        by_hash.setdefault(patch.sha256, patch)
    return tuple(by_hash.values())


def named_series(project: Project, name: str) -> tuple[Patch, ...]:
    """The series of a vendor, or of a compiler that has a patch folder."""
    folders = project.patch_folders(name) if re.fullmatch(r"[\w-]+", name) else ()
    if not folders and name not in project.vendors:
        roots = (toolkit_root(), project.root)
        known = {path.parent.name for root in roots for path in root.glob("patches/*/*.toml")}
        raise UsageError(f"There is no vendor {name!r}.", suggestion(name, known))
    return load_series(folders)


def _load_folder(folder: Path) -> list[Patch]:
    path = folder / "series.toml"
    document = read_toml(path) if path.exists() else {}
    check_format(document, FORMAT, path)
    entries = parse(SeriesFile, document, path).patch
    patches = [_patch(entry, path) for entry in entries]
    _refuse_strays(path, {folder / entry.diff for entry in entries if entry.diff})
    names = [patch.name for patch in patches]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(
                f"{path} lists {name} twice.", "Remove one, or give it another `name`."
            )
    return patches


def _patch(entry: PatchEntry, series: Path) -> Patch:
    content = b"" if entry.diff is None else _diff_bytes(entry.diff, series)
    settings = entry.model_dump(exclude={"name", "why", "diff"})
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode() + content).hexdigest()
    change: Rule | tuple[FileDiff, ...]
    caveat = ""
    if entry.diff is None:
        name, change = f"rule-{digest[:8]}", entry.rule()
    else:
        name = Path(entry.diff).stem
        change, unshown = read_diff(content, str(series.parent / entry.diff))
        if unshown:
            heading = (
                "the diff names these files but has no changes for them; if they belong in it, "
                "make it with `diff -urN`:"
            )
            caveat = "\n".join([heading, *unshown])
    name = f"{series.parent.name}/{entry.name or name}"
    return Patch(name, entry.why, entry.scope, entry.dali, change, digest, series, caveat)


def _diff_bytes(name: str, series: Path) -> bytes:
    if leaves_tree(name):
        raise UsageError(f"{series}: {name!r} is outside its folder.", "Move the diff in there.")
    try:
        return (series.parent / name).read_bytes()
    except OSError as error:
        known = [path.name for path in _diffs_in(series.parent)]
        fix = suggestion(name, known) if known else "Put the diff beside series.toml."
        raise UsageError(f"{series}: cannot read {name}: {error.strerror}.", fix) from None


def _diffs_in(folder: Path) -> list[Path]:
    paths = sorted(folder.glob("[!.]*"))
    return [path for path in paths if path.suffix.lower() in DIFF_SUFFIXES]


def _refuse_strays(series: Path, listed: set[Path]) -> None:
    """A diff that no series names would be left out of the build silently."""
    for path in _diffs_in(series.parent):
        if path not in listed:
            raise UsageError(
                f"{path} is not listed in a series, so it would not be applied.",
                f"Remove it, or add to {series}:\n"
                f'  [[patch]]\n  diff = {json.dumps(path.name)}\n  why = "..."',
            )
