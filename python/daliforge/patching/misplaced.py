"""Find patches that no build would read, because of a wrong name or range of releases."""

import difflib
import typing
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from daliforge.errors import UsageError
from daliforge.patching.series import DIFF_SUFFIXES, load_series
from daliforge.project.config import Project
from daliforge.project.variants import declared_variants
from daliforge.project.vendors import Compiler
from daliforge.support.paths import toolkit_root
from daliforge.support.toml import suggestion

FILES = ("series.toml", "vendor.toml")


def refuse_unread_patches(project: Project) -> None:
    """A project's `patches/` may hold other things too, so only what looks like ours counts."""
    root = project.root / "patches"
    shipped = {path.name for path in (toolkit_root() / "patches").iterdir()}
    present = shipped | {path.name for path in root.glob("*/")}
    known = {*shipped, *project.vendors, *typing.get_args(Compiler)}
    for vendor in project.vendors.values():
        for name in (*vendor.data.patches, *vendor.data.toolchain.patches):
            if name not in present:
                raise UsageError(
                    f"The vendor {vendor.name} asks for patches/{name}, which does not exist.",
                    suggestion(name, present),
                )
            known.add(name)
    for name in FILES:
        if (root / name).exists():
            raise UsageError(
                f"{root / name} is not in a vendor's folder, so it would not be read.",
                f"Move it into one, such as {root / 'nvidia'}.",
            )
    for path in sorted(root.glob("[!.]*/[!.]*")):
        _check_file(path, known)


def stale_patches(project: Project) -> Iterator[str]:
    """A warning for each of the project's own patches that applies to none of its releases."""
    variants = declared_variants(project)
    releases: dict[Path, set[str]] = {}
    for variant in variants:
        names = (variant.vendor.name, variant.compiler, *variant.vendor.data.toolchain.patches)
        for folder in project.patch_folders(*names):
            releases.setdefault(folder, set()).add(variant.dali.version)
    for series in sorted(project.root.glob("patches/*/series.toml")):
        declared = sorted(releases.get(series.parent) or {one.dali.version for one in variants})
        with suppress(UsageError):  # The variants that use a broken series report it.
            for patch in load_series([series.parent]):
                if not any(map(patch.covers, declared)):
                    yield (
                        f"The patch {patch.name} is for DALI {patch.dali}, which is none of the "
                        f"declared releases ({', '.join(declared)}), so no wheel has it. "
                        f"Change its `dali` in {series}, or remove it."
                    )


def _check_file(path: Path, known: set[str]) -> None:
    folder = path.parent
    for meant in difflib.get_close_matches(path.name.lower(), FILES, n=1, cutoff=0.8):
        if not (folder / meant).exists():
            raise UsageError(f"{path} would not be read.", f"Rename it to {meant}.")
    # A lone diff may be for some other library, unless its folder is named nearly like ours.
    is_near = difflib.get_close_matches(folder.name.lower(), known, cutoff=0.8)
    is_ours = path.name == "series.toml" or (path.suffix in DIFF_SUFFIXES and is_near)
    if is_ours and folder.name not in known:
        raise UsageError(
            f"{folder} is not a vendor's or a compiler's folder, so its patches would not be "
            "applied.",
            f"{suggestion(folder.name, known)} A vendor of your own needs a vendor.toml there.",
        )
