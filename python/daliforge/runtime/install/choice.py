"""Which variant `install` takes, from which wheel, and whether DALI stays."""

import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..contract.errors import DaliforgeError, UsageError
from ..contract.manifest import Manifest
from ..contract.matrix import Matrix, Variant
from ..diagnose import dali_checks
from ..diagnose.environment import Dali, Environment, Native, projects_using
from ..diagnose.faults import InstallState, has_own_dali, native_faults
from ..diagnose.fit import missing_code
from ..diagnose.fixes import CONDAS_DALI, shim_command
from ..diagnose.selection import rank
from ..host.model import Host
from .downloads import Downloader
from .index_client import Index

NO_INDEX = UsageError(
    "No index was given, and this project's wheels are never taken from a public one by default.",
    "Give --index-url URL, or set DALIFORGE_INDEX_URL.",
)


class ChosenVariant(NamedTuple):
    variant: Variant
    manifest: Manifest | None
    """None only in a dry run without an index."""
    wheel: Path | None
    """None if the variant is installed already."""
    keeps_dali: bool

    @property
    def brings_dali(self) -> bool:
        return self.variant.has_pipeline and not self.keeps_dali


def _is_intact(dali: Dali) -> bool:
    return not dali_checks.shared_files(dali) and not dali_checks.missing_files(dali, thorough=True)


def _dali_to_keep(
    matrix: Matrix, host: Host, environment: Environment, ranked: Sequence[Variant], chosen: bool
) -> Dali | None:
    """The installed DALI, unless it is damaged or is known not to run on this host."""
    dali = environment.dali
    if dali is None or not ranked[0].has_pipeline:
        return None
    if dali.is_condas:
        return dali
    if chosen or not _is_intact(dali):
        return None
    if host.vendor and has_own_dali(matrix, host.vendor):
        manifests = (native.manifest for native in environment.natives)
        if dali_checks.is_nvidias(dali, host.vendor, matrix, manifests):
            return None
    is_known = any(one.has_pipeline and one.major == dali.major for one in matrix.variants)
    runs = any(rank(matrix, one, host, environment).has_dalis_major for one in ranked)
    return None if host.vendor and is_known and not runs else dali


def choose_variant(
    downloader: Downloader,
    ranked: Sequence[Variant],
    index: Index | None,
    *,
    chosen: bool,
    dry_run: bool,
) -> ChosenVariant:
    """The best variant that is installed or on the index, and that suits the DALI to be kept.

    `chosen` says that the user named the variant, which allows replacing DALI.
    """
    matrix, host, environment, _, say, _ = downloader
    dali, kept = environment.dali, _dali_to_keep(matrix, host, environment, ranked, chosen)
    allowed = [variant for variant in ranked if not kept or kept.is_release_of(variant)]
    for variant in allowed:
        native = _installed(downloader, variant)
        wheel, manifest = None, native.manifest if native else None
        if native and index and not is_local_build(matrix):
            wheel, manifest = _rebuild(downloader, native, index) or (None, manifest)
        if manifest is None and index is None:
            if not dry_run:
                raise NO_INDEX
            return ChosenVariant(variant, None, None, keeps_dali=kept is not None)
        if manifest is None and index and (found := downloader.native(variant, index)):
            wheel, manifest = found
        if manifest is None:
            continue
        serves = dali is not None and _can_keep(dali, variant, manifest, matrix, host)
        if kept and not serves:
            cause = dali_checks.other_build(kept, manifest) or f"{variant.id} cannot use its DALI."
            raise DaliforgeError(cause, _how_to_replace(downloader, variant, kept))
        if variant is not allowed[0]:
            yanked = index and downloader.is_yanked(allowed[0], index)
            lacks = "has yanked" if yanked else "lacks"
            say(f"The index {lacks} {allowed[0].id}; the next variant that fits is {variant.id}.")
        return ChosenVariant(variant, manifest, wheel, keeps_dali=serves)
    raise _nothing_found(downloader, ranked, allowed, index, kept)


def broken_projects(choice: ChosenVariant, matrix: Matrix, dali: Dali | None) -> list[str]:
    """The other operator projects whose DALI the choice would change."""
    if dali is None or not choice.brings_dali:
        return []
    is_same = dali.is_release_of(choice.variant) and (
        choice.manifest is None or dali.build_id in (None, choice.manifest.dali.build_id)
    )
    return [] if is_same else projects_using(dali, matrix.package)


def _rebuild(downloader: Downloader, native: Native, index: Index) -> tuple[Path, Manifest] | None:
    """What is installed still works when the index does not, so that is only a warning."""
    name = native.variant.distribution
    try:
        found = downloader.rebuild(native, index)
    except DaliforgeError as error:
        downloader.say(f"warning: could not look for a rebuild of {name}: {error.cause}")
        return None
    if aside := index.why_absent(name):
        downloader.say(f"warning: {index.url} lists no {name} to compare with{aside}.")
    return found


def _installed(downloader: Downloader, variant: Variant) -> Native | None:
    matrix, host, environment = downloader[:3]
    for native in environment.natives:
        is_it = (native.variant.id, native.variant.version) == (variant.id, variant.version)
        if is_it and not any(native_faults(InstallState(matrix, environment, host, native))):
            return native if native.metadata("RECORD") or is_local_build(matrix) else None
    return None


def is_local_build(matrix: Matrix) -> bool:
    """`pip install .` puts a variant in the shim's own wheel. No index has a rebuild of that."""
    shim = next(iter(importlib.metadata.distributions(name=matrix.name)), None)
    return shim is not None and "-none-any" not in (shim.read_text("WHEEL") or "-none-any")


def _can_keep(dali: Dali, variant: Variant, manifest: Manifest, matrix: Matrix, host: Host) -> bool:
    foreign = variant.dali.source == "vendor" and dali_checks.is_nvidias(
        dali, variant.vendor, matrix, [manifest]
    )
    return (
        dali.is_release_of(variant)
        and _is_intact(dali)
        and not foreign
        and not dali_checks.other_build(dali, manifest)
        and not (dali.slim and missing_code(dali.slim, host))
    )


def _how_to_replace(downloader: Downloader, variant: Variant, kept: Dali | None) -> str:
    if kept and kept.is_condas:
        return CONDAS_DALI
    upgrade = ["--upgrade"] if downloader.shim else []
    command = shim_command(downloader.matrix.package, "install", *upgrade, "--variant", variant.id)
    return f"An installed DALI is kept. Build a variant for it, or replace it:\n  {command}"


def _nothing_found(
    downloader: Downloader,
    ranked: Sequence[Variant],
    allowed: Sequence[Variant],
    index: Index | None,
    kept: Dali | None,
) -> DaliforgeError:
    matrix = downloader.matrix
    if kept and not allowed:
        cause = (
            f"{matrix.name} has no variant for the installed {kept.distribution} {kept.version}."
        )
        return DaliforgeError(cause, _how_to_replace(downloader, ranked[0], kept))
    if index is None:
        return NO_INDEX
    projects = dict.fromkeys([matrix.name, *(one.distribution for one in ranked)])
    if not any(map(index.links, projects)):
        if {answer.status for answer in index.absences.values()} == {403}:
            refusal = index.refusal(403)
            missing = (
                f"S3 and CloudFront also give this answer if they have no wheels of {matrix.name}."
            )
            return DaliforgeError(refusal.cause, f"{refusal.fix} {missing}")
        return DaliforgeError(
            f"{index.url} has no wheels of {matrix.name}{index.why_absent(matrix.name)}.",
            "Check the URL, which usually ends in /simple, and that the wheels were published.",
        )
    if yanked := [variant.id for variant in allowed if downloader.is_yanked(variant, index)]:
        return DaliforgeError(
            f"{matrix.name} {matrix.version} was yanked from {index.url}: {', '.join(yanked)}.",
            f"Install another release of {matrix.name}, and run this again. To install the yanked "
            f"one anyway, give pip its exact version: {allowed[0].requirement}",
        )
    others = [variant for variant in ranked if variant not in allowed]
    build = f"Build one with `daliforge build --only {allowed[0].id}`, and publish it."
    return DaliforgeError(
        f"{index.url} has none of the variants of {matrix.name} {matrix.version} that fit: "
        f"{', '.join(variant.id for variant in allowed)}.",
        _how_to_replace(downloader, others[0], kept) if others else build,
    )
