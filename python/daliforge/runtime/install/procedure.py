"""`install`: choose a variant, download all that it needs, and only then change anything."""

import importlib
import os
import site
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..contract.errors import DaliforgeError, UsageError
from ..contract.manifest import Manifest
from ..contract.matrix import Matrix, Variant
from ..diagnose import dali_checks
from ..diagnose.environment import Dali, Environment, inspect_environment
from ..diagnose.faults import InstallState, dali_faults, has_own_dali, native_faults
from ..diagnose.fit import missing_code
from ..diagnose.fixes import fix, leaving_with_dali, shim_command
from ..diagnose.selection import rank, select
from ..host.model import Host
from .downloads import Downloader, requirements_of
from .index_client import CERTIFICATE_VARIABLES, Index
from .installer import find_installer, pip_setting

INDEX_VARIABLES = ("DALIFORGE_INDEX_URL", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
NO_INDEX = UsageError(
    "No index was given, and this project's wheels are never taken from a public one by default.",
    "Give --index-url URL, or set DALIFORGE_INDEX_URL.",
)


class Plan(NamedTuple):
    variant: Variant
    manifest: Manifest | None
    """None only in a dry run without an index."""
    wheel: Path | None
    """None if the variant is installed already."""
    keeps_dali: bool


def install(
    matrix: Matrix,
    host: Host,
    glob: str | None,
    index_url: str | None,
    *,
    dry_run: bool,
    say: Callable[[str], None],
) -> str:
    """Return what was done, or with `dry_run` what would be."""
    environment = inspect_environment(matrix.package)
    selection = select(matrix, host, environment, glob)
    if not selection.variant:
        own = [one.id for one in matrix.variants if one.python == environment.python]
        shown = (one for one in own or selection.rejected if one not in selection.undecided)
        reasons = [f"  {one}: {selection.rejected[one]}" for one in shown]
        raise DaliforgeError("\n".join([selection.reason, *reasons]))
    for note in selection.notes:
        say(f"note: {note}")
    host = Host() if host.cpu_only else host
    index = _named_index(index_url)
    kept = None if glob else _dali_to_keep(matrix, host, environment, selection.ranked)
    with tempfile.TemporaryDirectory(prefix=f"{matrix.package}-") as scratch:
        downloader = Downloader(matrix, host, environment, Path(scratch), say)
        plan = _plan(downloader, selection.ranked, index, kept, dry_run=dry_run)
        if dry_run:
            return _summary(plan, environment, None)
        _carry_out(plan, downloader, index)
    return _summary(plan, environment, _verified(matrix, plan.variant))


def _named_index(flag: str | None) -> Index | None:
    named = [flag, *map(os.environ.get, INDEX_VARIABLES)]
    url = next(filter(None, named), None) or pip_setting("index-url")
    if not url:
        return None
    needs_setting = url.startswith("https") and not any(map(os.environ.get, CERTIFICATE_VARIABLES))
    index = Index(url, certificates=pip_setting("cert") if needs_setting else None)
    inner = index.folder and index.folder / "simple"
    return Index(str(inner)) if inner and inner.is_dir() else index


def _is_intact(dali: Dali) -> bool:
    return not dali_checks.shared_files(dali) and not dali_checks.missing_files(dali, thorough=True)


def _dali_to_keep(
    matrix: Matrix, host: Host, environment: Environment, ranked: Sequence[Variant]
) -> Dali | None:
    """The installed DALI, unless it is damaged or is known not to run on this host."""
    dali = environment.dali
    if dali is None or not _is_intact(dali) or not ranked[0].has_pipeline:
        return None
    if host.vendor and has_own_dali(matrix, host.vendor):
        manifests = (native.manifest for native in environment.natives)
        if dali_checks.is_nvidias(dali, host.vendor, matrix, manifests):
            return None
    is_known = any(one.has_pipeline and one.major == dali.major for one in matrix.variants)
    runs = any(rank(matrix, one, host, environment).has_dalis_major for one in ranked)
    return None if host.vendor and is_known and not runs else dali


def _plan(
    downloader: Downloader,
    ranked: Sequence[Variant],
    index: Index | None,
    kept: Dali | None,
    *,
    dry_run: bool,
) -> Plan:
    """The best variant that is installed or on the index, and that suits the DALI to be kept."""
    dali = downloader.environment.dali
    allowed = [variant for variant in ranked if not kept or kept.is_release_of(variant)]
    for variant in allowed:
        wheel, manifest = None, _installed(downloader, variant)
        if manifest and index and downloader.is_for_another_build(manifest):
            wheel, manifest = downloader.native(variant, index) or (None, manifest)
        if manifest is None and index is None:
            if not dry_run:
                raise NO_INDEX
            return Plan(variant, None, None, keeps_dali=kept is not None)
        if manifest is None and index and (found := downloader.native(variant, index)):
            wheel, manifest = found
        if manifest is None:
            continue
        serves = dali is not None and _serves(
            dali, variant, manifest, downloader.matrix, downloader.host
        )
        if kept and not serves:
            cause = dali_checks.other_build(kept, manifest) or f"{variant.id} cannot use its DALI."
            raise DaliforgeError(cause, _how_to_replace(downloader.matrix, variant))
        if variant is not allowed[0]:
            downloader.say(f"The index lacks {allowed[0].id}; the next that fits is {variant.id}.")
        return Plan(variant, manifest, wheel, keeps_dali=serves)
    raise _nothing_found(downloader.matrix, ranked, allowed, index, kept)


def _installed(downloader: Downloader, variant: Variant) -> Manifest | None:
    matrix, host, environment = downloader[:3]
    for native in environment.natives:
        is_it = (native.variant.id, native.variant.version) == (variant.id, variant.version)
        if is_it and not any(native_faults(InstallState(matrix, environment, host, native))):
            return native.manifest
    return None


def _serves(dali: Dali, variant: Variant, manifest: Manifest, matrix: Matrix, host: Host) -> bool:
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


def _how_to_replace(matrix: Matrix, variant: Variant) -> str:
    command = shim_command(matrix.package, "install", "--variant", variant.id)
    return f"An installed DALI is kept. Build a variant for it, or replace it:\n  {command}"


def _nothing_found(
    matrix: Matrix,
    ranked: Sequence[Variant],
    allowed: Sequence[Variant],
    index: Index | None,
    kept: Dali | None,
) -> DaliforgeError:
    if kept and not allowed:
        cause = (
            f"{matrix.name} has no variant for the installed {kept.distribution} {kept.version}."
        )
        return DaliforgeError(cause, _how_to_replace(matrix, ranked[0]))
    if index is None:
        return NO_INDEX
    projects = dict.fromkeys([matrix.name, *(one.distribution for one in ranked)])
    if not any(map(index.links, projects)):
        answer = "" if index.folder else " (HTTP 404, or a redirect to another index)"
        return DaliforgeError(
            f"{index.url} has no wheels of {matrix.name}{answer}.",
            "Check the URL, which usually ends in /simple, and that the wheels were published.",
        )
    others = [variant for variant in ranked if variant not in allowed]
    build = f"Build one with `daliforge build --only {allowed[0].id}`, and publish it."
    return DaliforgeError(
        f"{index.url} has none of the variants of {matrix.name} {matrix.version} that fit: "
        f"{', '.join(variant.id for variant in allowed)}.",
        _how_to_replace(matrix, others[0]) if others else build,
    )


def _leaving(plan: Plan, environment: Environment) -> list[str]:
    if plan.keeps_dali or not plan.variant.has_pipeline:
        return []
    return leaving_with_dali(environment, plan.variant)


def _carry_out(plan: Plan, downloader: Downloader, index: Index | None) -> None:
    _, _, environment, scratch, say = downloader
    needs_dali = plan.variant.has_pipeline and not plan.keeps_dali
    if not plan.wheel and not needs_dali:
        return
    installer, leaving = find_installer(scratch), _leaving(plan, environment)
    wheels = [plan.wheel] if plan.wheel else []
    if needs_dali and plan.manifest:
        dali = downloader.dali(plan.manifest, index)
        say(f"Fetching {'what DALI needs' if dali else plan.variant.dali.requirement}")
        # `===` passes over a slimmed or a vendor's wheel, which `==` would prefer.
        by_name = plan.variant.dali.requirement.replace("==", "===")
        needs = requirements_of(dali.wheel) if dali else [by_name]
        afresh = not dali or any(one.name in leaving for one in environment.companions)
        installer.stage(needs, dali.origin if dali else None, afresh=afresh)
        wheels += [dali.wheel] if dali else []
    if leaving:
        say(f"Removing {', '.join(leaving)}")
    installer.uninstall(leaving)
    say(f"Installing {plan.variant.id} with {installer.name}")
    installer.install_staged()
    installer.install_wheels(wheels)


def _verified(matrix: Matrix, variant: Variant) -> Environment:
    importlib.invalidate_caches()
    environment = inspect_environment(matrix.package, [*sys.path, site.getusersitepackages()])
    native = next((one for one in environment.natives if one.variant.id == variant.id), None)
    state = InstallState(matrix, environment, Host(), native, variant.id)
    if faults := [*native_faults(state), *dali_faults(state, thorough=True)]:
        raise DaliforgeError(f"Installed, but: {faults[0].cause}", str(fix(state, faults)))
    return environment


def _summary(plan: Plan, before: Environment, after: Environment | None) -> str:
    """`after` is None in a dry run."""
    variant, dali = plan.variant, (after or before).dali
    version = plan.manifest.version if plan.manifest else variant.version
    native = f"{variant.distribution}=={version} ({variant.id})"
    steps = [("remove", name) for name in _leaving(plan, before)]
    steps.append(("install" if plan.wheel or not plan.manifest else "keep", native))
    if variant.has_pipeline and dali and (plan.keeps_dali or after):
        verb = "keep" if plan.keeps_dali else "install"
        steps.append((verb, f"{dali.distribution}=={dali.version}"))
    elif variant.has_pipeline:
        whose = " (the vendor's build)" if variant.dali.source == "vendor" else ""
        steps.append(("install", f"{variant.dali.requirement}{whose}"))
    done = {"remove": "Removed", "install": "Installed", "keep": "Kept"}
    return "\n".join(f"{done[verb] if after else f'Would {verb}'} {what}" for verb, what in steps)
