"""`install`: choose a variant, download all that it needs, and only then change anything."""

import functools
import importlib
import os
import site
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from ..contract.errors import DaliforgeError
from ..contract.matrix import Matrix, Variant
from ..contract.versions import canonical, is_dali
from ..diagnose.environment import Environment, inspect_environment, read_text
from ..diagnose.faults import InstallState, diagnose
from ..diagnose.fixes import fix, leaving_with_dali
from ..diagnose.libraries import LibraryFault, library_faults, required_name, requirements
from ..diagnose.selection import select
from ..host.model import Host
from .downloads import Downloader, requirements_of
from .index_client import Index
from .installer import connect, find_installer, pip_setting
from .plan import Plan, broken_projects, make_plan

INDEX_VARIABLES = ("DALIFORGE_INDEX_URL", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")


def install(
    matrix: Matrix,
    host: Host,
    glob: str | None,
    index_url: str | None,
    *,
    dry_run: bool,
    say: Callable[[str], None],
    torch: str | None = None,
    break_other_projects: bool = False,
) -> str:
    """Return what was done, or with `dry_run` what would be. `torch` is the target's PyTorch."""
    environment = inspect_environment(matrix.package)
    environment = environment._replace(torch=environment.torch or torch)
    selection = select(matrix, host, environment, glob)
    if not selection.variant:
        own = [one.id for one in matrix.variants if one.python == environment.python]
        shown = (one for one in own or selection.rejected if one not in selection.undecided)
        reasons = [f"  {one}: {selection.rejected[one]}" for one in shown]
        raise DaliforgeError("\n".join([selection.reason, *reasons]))
    for note in selection.notes:
        say(f"note: {note}")
    host = Host() if host.cpu_only else host
    with tempfile.TemporaryDirectory(prefix=f"{matrix.package}-") as scratch:
        downloader = Downloader(matrix, host, environment, Path(scratch), say)
        index = _named_index(index_url, Path(scratch))
        plan = make_plan(downloader, selection.ranked, index, chosen=bool(glob), dry_run=dry_run)
        if others := broken_projects(plan, matrix, environment.dali):
            names = " and ".join(others)
            cause = f"{plan.variant.id} needs a different DALI from the one that {names} uses."
            if not break_other_projects:
                raise DaliforgeError(
                    cause,
                    "Choose a variant for the installed DALI, or give --break-other-projects and "
                    f"then run the `install` command of {names}.",
                )
            say(f"warning: {cause} Run the `install` command of {names} afterwards.")
        leaving, repairs = _leaving(plan, environment), _repairs(plan, environment)
        if dry_run:
            return _summary(plan, leaving, repairs, environment, done=False)
        for fault in repairs:
            say(fault.problem.cause)
        stayed = _carry_out(plan, downloader, index)
    removed = [name for name in leaving if name not in stayed]
    return _summary(plan, removed, repairs, _verified(matrix, plan.variant, stayed), done=True)


def _named_index(flag: str | None, scratch: Path) -> Index | None:
    named = [flag, *map(os.environ.get, INDEX_VARIABLES)]
    url = next(filter(None, named), None) or pip_setting("index-url")
    if not url:
        return None
    index = Index(url, functools.partial(connect, scratch))
    inner = index.folder and index.folder / "simple"
    return Index(str(inner)) if inner and inner.is_dir() else index


def _repairs(plan: Plan, environment: Environment) -> list[LibraryFault]:
    return list(library_faults(environment)) if plan.variant.has_pipeline else []


def _leaving(plan: Plan, environment: Environment) -> list[str]:
    names = leaving_with_dali(environment, plan.variant) if plan.brings_dali else []
    names += [one.name for fault in _repairs(plan, environment) for one in fault.leaving]
    return list(dict.fromkeys(names))


def _runtime_needs(plan: Plan, matrix: Matrix, environment: Environment) -> list[str]:
    """What the native wheel requires besides DALI and the shim, such as NVIDIA's cuFFT."""
    installed = (one for one in environment.natives if one.variant.id == plan.variant.id)
    needs = (
        requirements_of(plan.wheel)
        if plan.wheel
        else [need for one in installed for need in requirements(one.metadata("METADATA"))]
    )
    names = {need: required_name(need) for need in needs}
    return [
        one for one in needs if names[one] != canonical(matrix.name) and not is_dali(names[one])
    ]


def _carry_out(plan: Plan, downloader: Downloader, index: Index | None) -> Mapping[str, Path]:
    """Return what could not be removed, and where it is."""
    matrix, _, environment, scratch, say = downloader
    runtime_needs, repairs = _runtime_needs(plan, matrix, environment), _repairs(plan, environment)
    if not (plan.wheel or plan.brings_dali or runtime_needs or repairs):
        return {}
    installer, leaving = find_installer(scratch), _leaving(plan, environment)
    wheels = [plan.wheel] if plan.wheel else []
    if plan.brings_dali and plan.manifest:
        dali = downloader.dali(plan.manifest, index)
        say(f"Fetching {'what DALI needs' if dali else plan.variant.dali.requirement}")
        # `===` skips a slimmed or a vendor's wheel, which `==` would prefer.
        by_name = plan.variant.dali.requirement.replace("==", "===")
        needs = requirements_of(dali.wheel) if dali else [by_name]
        afresh = not dali or any(one.name in leaving for one in environment.companions)
        installer.stage(needs, dali.origin if dali else None, afresh=afresh)
        wheels += [dali.wheel] if dali else []
    elif repairs and environment.dali:
        say("Fetching what DALI needs")
        metadata = read_text(environment.dali.owners[0].folder / "METADATA")
        installer.stage(requirements(metadata), index, afresh=True)
    installer.stage(runtime_needs, index, afresh=False)
    if leaving:
        say(f"Removing {', '.join(leaving)}")
    stayed = installer.uninstall(leaving)
    for name, folder in stayed.items():
        say(f"warning: {name} in {folder} is outside this environment, so it was not removed.")
    say(f"Installing {plan.variant.id} with {installer.name}")
    installer.install_staged()
    installer.install_wheels(wheels)
    return stayed


def _verified(matrix: Matrix, variant: Variant, stayed: Mapping[str, Path]) -> Environment:
    importlib.invalidate_caches()
    environment = inspect_environment(matrix.package, [*sys.path, site.getusersitepackages()])
    native = next((one for one in environment.natives if one.variant.id == variant.id), None)
    state = InstallState(matrix, environment, Host(), native, variant.id)
    if faults := diagnose(state, thorough=True):
        places = " and ".join(dict.fromkeys(map(str, stayed.values())))
        outside = f"Remove {' and '.join(stayed)} from {places}, or take that off Python's path."
        advice = outside if stayed else str(fix(state, faults))
        raise DaliforgeError(
            f"The installation finished, but a problem remains: {faults[0].cause}", advice
        )
    return environment


def _summary(
    plan: Plan,
    removed: list[str],
    repairs: list[LibraryFault],
    environment: Environment,
    *,
    done: bool,
) -> str:
    """`environment` is as it is now, so in a dry run it is unchanged."""
    variant, dali = plan.variant, environment.dali
    version = plan.manifest.version if plan.manifest else variant.version
    native = f"{variant.distribution}=={version} ({variant.id})"
    steps = [("remove", name) for name in removed]
    steps.append(("install" if plan.wheel or not plan.manifest else "keep", native))
    if variant.has_pipeline and dali and (plan.keeps_dali or done):
        verb = "keep" if plan.keeps_dali else "install"
        steps.append((verb, f"{dali.distribution}=={dali.version}"))
    elif variant.has_pipeline:
        whose = " (the vendor's build)" if variant.dali.source == "vendor" else ""
        steps.append(("install", f"{variant.dali.requirement}{whose}"))
    if repairs:
        steps.append(("install", "the libraries that DALI loads"))
    past = {"remove": "Removed", "install": "Installed", "keep": "Kept"}
    return "\n".join(f"{past[verb] if done else f'Would {verb}'} {what}" for verb, what in steps)
