"""The one command that fixes all the faults of an environment."""

import functools
import importlib.util
import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple

from ..contract.errors import UsageError
from ..contract.matrix import Variant
from ..contract.versions import public
from ..host.model import Host, Problem
from .dali_checks import is_half_installed
from .environment import Environment, projects_using
from .faults import HOST_KINDS, InstallState, hip_faults
from .fit import machine_problem
from .libraries import library_faults
from .selection import select

BAD_DALI = {"two-dalis", "gutted-dali", "other-build", "nvidia-dali", "slim-dali"}
OTHER_RELEASE = {"dali-version", "cuda-major"}
BAD_NATIVE = {"damaged", "shim-version"}
CONDAS_DALI = (
    "conda's DALI is never removed or replaced here. Remove it with conda (its package is "
    "nvidia-dali-python), or use a virtual environment without it."
)


class Fix(NamedTuple):
    command: str | None
    advice: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([*self.advice, *(["Run:", f"  {self.command}"] if self.command else [])])


def fix(state: InstallState, faults: Sequence[Problem]) -> Fix:
    advice = [fault.fix for fault in faults if fault.fix]
    kinds = {fault.kind for fault in faults if not fault.fix}
    if any(fault.kind in HOST_KINDS for fault in faults) and not hip_faults(state):
        advice.append("To use only the CPU, hide the GPUs: CUDA_VISIBLE_DEVICES=''.")
    if not kinds:
        return Fix(None, tuple(advice))
    target, why_not = _target(state, kinds)
    if target is None and state.host.vendor is None and not state.glob:
        target, why_not = _target(state._replace(glob="*"), kinds)
        for_another = shim_command(state.matrix.package, "install", "--host", "FILE")
        advice.append(f"No GPU was found. To choose for another machine, use {for_another}")
    if target is None:
        newer = "Install a later driver." if "driver-too-old" in kinds else None
        return Fix(None, (newer or why_not, *advice))
    dali, native = state.environment.dali, state.native
    if dali and dali.is_condas and target.has_pipeline:
        return Fix(None, (CONDAS_DALI, *advice))
    changes = dali and target.has_pipeline and not dali.is_release_of(target)
    if dali and changes and (others := projects_using(dali, state.matrix.package)):
        advice.append(f"This replaces the DALI that {' and '.join(others)} needs.")
    by_hand = dali and not dali.owners and not is_half_installed(dali)
    if dali and by_hand and (kinds & BAD_DALI or not dali.is_release_of(target)):
        advice.append(f"First remove {dali.folder} from Python's path; pip did not install it.")
    # For a vendor, pip would fetch NVIDIA's wheel of the same name. And a command of pip's that
    # removes DALI could not put it back if the next one failed.
    by_shim = target.dali.source == "vendor" or bool(
        dali
        and dali.owners
        and target.has_pipeline
        and (kinds & BAD_DALI or dali.distribution != target.dali.distribution)
    )
    if by_shim:
        command = shim_command(state.matrix.package, "install", "--variant", target.id)
    else:
        if native and ".override." in native.variant.version and kinds <= OTHER_RELEASE:
            # The other wheels have overrides too, so let the resolver find the one for this DALI.
            target = target._replace(version=public(target.version))
        command = _pip_commands(state.environment, target, kinds)
    index = "If your index is not in the installer's settings, add --index-url URL"
    needs_public = target.dali.source == "index" and not by_shim  # --index-url could hide DALI.
    advice.append(f"{index}{', or --extra-index-url URL if it has no DALI' * needs_public}.")
    return Fix(command, tuple(advice))


@functools.cache
def has_pip() -> bool:
    """The first answer is kept, since `install` may borrow a pip from elsewhere later."""
    return importlib.util.find_spec("pip") is not None


def shim_command(package: str, *arguments: str) -> str:
    return shlex.join([sys.executable, "-m", package, *arguments])


def pip_words(verb: str) -> list[str]:
    """How this environment installs or uninstalls: with its pip, or with uv if it has none."""
    if has_pip():
        return [sys.executable, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else [])]
    return ["uv", "pip", verb, "--python", sys.executable]


def leaving_with_dali(environment: Environment, target: Variant) -> list[str]:
    """What must be uninstalled to replace DALI with `target`'s."""
    dali = environment.dali
    companions = [one.name for one in environment.companions if not one.is_condas]
    in_the_way = any(not name.endswith(f"-cu{target.major}") for name in companions)
    stranded = (
        native.variant.distribution
        for native in environment.natives
        if native.variant.has_pipeline and native.variant.distribution != target.distribution
    )
    owners = [owner.name for owner in dali.owners] if dali else []
    return list(dict.fromkeys([*owners, *(companions if in_the_way else []), *stranded]))


def _target(state: InstallState, kinds: set[str]) -> tuple[Variant | None, str]:
    """The variant to end up with. An intact DALI is kept if possible, or else an intact variant."""
    matrix, environment, host, native, glob = state
    if native and hip_faults(state) and (host.cpu_only or not host.vendor):
        host = Host(native.variant.vendor, runtimes=host.runtimes)  # Stay with that vendor.
    host = Host() if host.cpu_only else host._replace(trouble=None)
    try:
        selection = select(matrix, host, environment, glob)
    except UsageError as error:
        return None, str(error)
    dali, best = environment.dali, selection.variant
    keeps_dali = best and dali and dali.is_release_of(best) and not kinds & BAD_DALI
    if native and not keeps_dali:
        if kinds & BAD_NATIVE:
            named = select(matrix, host, environment, "*").ranked
            best = next((one for one in named if one.id == native.variant.id), best)
        elif not machine_problem(matrix, native.variant, host, environment):
            best = native.variant
    return best, selection.reason


def _pip_commands(environment: Environment, target: Variant, kinds: set[str]) -> str:
    dali, remove, add = environment.dali, [], [target.requirement]
    if target.has_pipeline:
        if not dali or kinds & BAD_DALI or dali.distribution != target.dali.distribution:
            remove += leaving_with_dali(environment, target)
        remove += [one.name for fault in library_faults(environment) for one in fault.leaving]
        # `===` skips a slimmed or a vendor's wheel, which `==` would prefer.
        exact = "===" if kinds & {"slim-dali", "other-build"} else "=="
        add.append(target.dali.requirement.replace("==", exact))
    if "damaged" in kinds:
        remove.append(target.distribution)
    commands = [[*pip_words("uninstall"), *dict.fromkeys(remove)]] if remove else []
    return " && ".join(map(shlex.join, [*commands, [*pip_words("install"), *add]]))
