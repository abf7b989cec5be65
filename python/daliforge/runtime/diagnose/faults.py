"""The diagnoses that `doctor` and loading share. None of them loads native code."""

from collections.abc import Iterator
from typing import NamedTuple

from ..contract.matrix import Matrix, Variant
from ..host.known import vendor_title
from ..host.model import Host, Problem
from . import dali_checks
from .environment import Dali, Environment, Native
from .fit import environment_problem, host_problem, missing_code
from .hip import runtime_faults

HOST_KINDS = (
    "driver-mismatch",
    "driver-failed",
    "driver-silent",
    "driver-too-old",
    "no-gpu-code",
    "slim-dali",
    "nvidia-dali",
    "vendor",
    "sdk",
    "no-runtime",
    "two-runtimes",
)


class InstallState(NamedTuple):
    matrix: Matrix
    environment: Environment
    host: Host
    native: Native | None
    """The variant in use."""
    glob: str | None = None
    """The explicit choice of variant, if there is one."""


def diagnose(state: InstallState, *, thorough: bool) -> list[Problem]:
    return [
        *native_faults(state),
        *dali_faults(state, thorough=thorough),
        *(_library_faults(state) if thorough else ()),
        *(hip_faults(state) if thorough else ()),
        *host_faults(state),
    ]


def hip_faults(state: InstallState) -> list[Problem]:
    _, environment, host, native, _ = state
    return list(runtime_faults(native.variant, host, environment)) if native else []


def _library_faults(state: InstallState) -> list[Problem]:
    from .libraries import library_faults  # Loading does not need it, and must be quick.

    if state.native and not state.native.plugin:
        return []
    return [fault.problem for fault in library_faults(state.environment)]


def native_faults(state: InstallState) -> Iterator[Problem]:
    matrix, environment, _, native, glob = state
    if native is None:
        for folder, why in environment.unreadable:
            yield Problem("damaged", f"The manifest in {folder} cannot be read: {why}.")
        chosen = f" that matches {glob!r}" if glob else ""
        yield Problem("not-installed", f"No variant of {matrix.name}{chosen} is installed.")
        return
    variant = native.variant
    if (built_for := native.manifest.shim_version) != matrix.version:
        yield Problem(
            "shim-version",
            f"{variant.distribution} {variant.version} belongs to {matrix.name} {built_for}, "
            f"but {matrix.name} {matrix.version} is installed.",
        )
    if problem := environment_problem(variant, environment):
        yield Problem("damaged", f"{variant.id} cannot be loaded: {problem.cause}.")
    for file in filter(None, (native.plugin, native.module)):
        if not file.is_file():
            yield Problem("damaged", f"{variant.distribution} is damaged: {file} is missing.")


def dali_faults(state: InstallState, *, thorough: bool) -> Iterator[Problem]:
    dali, native = state.environment.dali, state.native
    if native and not native.plugin:
        return
    if dali is None:
        if native:
            wanted = native.variant.dali.requirement
            yield Problem("no-dali", f"DALI is not installed; {native.variant.id} needs {wanted}.")
        return
    if cause := dali_checks.shared_files(dali):
        yield Problem("two-dalis", cause)
    elif cause := dali_checks.missing_files(dali, thorough=thorough):
        yield Problem("gutted-dali", cause)
    elif native and not dali.is_release_of(native.variant):
        yield _other_release(dali, native.variant)
    elif native and (cause := dali_checks.other_build(dali, native.manifest)):
        yield Problem("other-build", cause)


def host_faults(state: InstallState) -> Iterator[Problem]:
    """A machine without a visible GPU has no faults, since the operators run on its CPU."""
    matrix, environment, host, native, _ = state
    if host.cpu_only:
        return
    if host.trouble and host.trouble.kind in HOST_KINDS:
        yield host.trouble
    dali = environment.dali
    if dali and host.vendor and has_own_dali(matrix, host.vendor):
        manifests = (one.manifest for one in environment.natives)
        if dali_checks.is_nvidias(dali, host.vendor, matrix, manifests):
            yield Problem(
                "nvidia-dali",
                f"{dali.distribution} {dali.version} is NVIDIA's build, which does not work on "
                f"this host's {vendor_title(host.vendor, matrix.vendors)}.",
            )
    if native is None or environment.processor not in native.variant.processors:
        return
    variant = native.variant
    if problem := host_problem(variant, host, environment.processor, matrix):
        yield Problem(problem.kind, f"{variant.id} cannot run here: {problem.cause}.")
    elif dali and dali.slim and (reason := missing_code(dali.slim, host)):
        yield Problem("slim-dali", f"The slimmed {dali.distribution} {dali.version} {reason}.")


def has_own_dali(matrix: Matrix, vendor: str) -> bool:
    sources = [variant.dali.source for variant in matrix.variants if variant.vendor == vendor]
    return "vendor" in (*sources, vendor in matrix.vendors and matrix.vendors[vendor].dali_source)


def _other_release(dali: Dali, variant: Variant) -> Problem:
    return Problem(
        "dali-version" if dali.major == variant.major else "cuda-major",
        f"{variant.id} was built for DALI {variant.dali.version} on CUDA {variant.major}, but "
        f"the installed DALI is {dali.version} on CUDA {dali.major} ({dali.distribution}).",
    )
