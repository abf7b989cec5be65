"""The diagnoses that `doctor` and loading share. None of them loads native code."""

from collections.abc import Iterator
from typing import NamedTuple

from ..contract.matrix import Matrix, Variant
from ..host.known import vendor_title
from ..host.model import Host
from . import dali_checks
from .environment import Dali, Environment, Native
from .fit import environment_misfit, host_misfit, missing_code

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
)


class Fault(NamedTuple):
    kind: str
    cause: str
    advice: str = ""
    """What to do, where installing something does not mend it."""


class InstallState(NamedTuple):
    matrix: Matrix
    environment: Environment
    host: Host
    native: Native | None
    """The variant in use."""
    glob: str | None = None
    """The explicit choice of variant, if there is one."""


def diagnose(state: InstallState, *, thorough: bool) -> list[Fault]:
    return [
        *native_faults(state),
        *dali_faults(state, thorough=thorough),
        *host_faults(state),
    ]


def native_faults(state: InstallState) -> Iterator[Fault]:
    matrix, environment, _, native, glob = state
    if native is None:
        for folder, why in environment.unreadable:
            yield Fault("damaged", f"The manifest in {folder} cannot be read: {why}.")
        chosen = f" that matches {glob!r}" if glob else ""
        yield Fault("not-installed", f"No variant of {matrix.name}{chosen} is installed.")
        return
    variant = native.variant
    if (built_for := native.manifest.get("shim_version")) != matrix.version:
        yield Fault(
            "shim-version",
            f"{variant.distribution} {variant.version} belongs to {matrix.name} {built_for}, "
            f"but {matrix.name} {matrix.version} is installed.",
        )
    if misfit := environment_misfit(variant, environment):
        yield Fault("damaged", f"{variant.id} cannot be loaded: {misfit.reason}.")
    for file in filter(None, (native.file("plugin"), native.file("module"))):
        if not file.is_file():
            yield Fault("damaged", f"{variant.distribution} is damaged: {file} is missing.")


def dali_faults(state: InstallState, *, thorough: bool) -> Iterator[Fault]:
    dali, native = state.environment.dali, state.native
    if native and not native.file("plugin"):
        return
    if dali is None:
        if native:
            wanted = native.variant.dali_requirement
            yield Fault("no-dali", f"DALI is not installed; {native.variant.id} needs {wanted}.")
        return
    if cause := dali_checks.shared_files(dali):
        yield Fault("two-dalis", cause)
    elif cause := dali_checks.gutted(dali, thorough=thorough):
        yield Fault("gutted-dali", cause)
    elif native and not dali.is_release_of(native.variant):
        yield _other_release(dali, native.variant)
    elif native and (cause := dali_checks.other_build(dali, native.manifest)):
        yield Fault("other-build", cause)


def host_faults(state: InstallState) -> Iterator[Fault]:
    """A machine without a visible GPU has none: the operators run on its CPU."""
    matrix, environment, host, native, _ = state
    if host.cpu_only:
        return
    if host.trouble and host.trouble.kind in HOST_KINDS:
        yield Fault(*host.trouble)
    dali = environment.dali
    if dali and host.vendor and has_own_dali(matrix, host.vendor):
        manifests = (one.manifest for one in environment.natives)
        if dali_checks.is_nvidias(dali, host.vendor, manifests):
            yield Fault(
                "nvidia-dali",
                f"{dali.distribution} {dali.version} is NVIDIA's build, which does not work on "
                f"this host's {vendor_title(host.vendor, matrix.vendors)}.",
            )
    if native is None or environment.processor not in native.variant.builds:
        return
    variant = as_installed(native.variant, matrix, environment)
    if misfit := host_misfit(variant, host, environment.processor, matrix.vendors):
        yield Fault(misfit.kind, f"{variant.id} cannot run here: {misfit.reason}.")
    elif dali and dali.slim and (reason := missing_code(dali.slim, host)):
        yield Fault("slim-dali", f"The slimmed {dali.distribution} {dali.version} {reason}.")


def has_own_dali(matrix: Matrix, vendor: str) -> bool:
    sources = (variant.dali_source for variant in matrix.variants if variant.vendor == vendor)
    return vendor == "ppu" or "vendor" in sources


def as_installed(variant: Variant, matrix: Matrix, environment: Environment) -> Variant:
    """A manifest's variant, with what only the matrix knows: the oldest driver and DALI's code."""
    cpu = environment.processor
    declared = next((one for one in matrix.variants if one.id == variant.id), None)
    if declared is None or cpu not in declared.builds or cpu not in variant.builds:
        return variant
    build = variant.builds[cpu]._replace(dali_code=declared.builds[cpu].dali_code)
    return variant._replace(min_driver=declared.min_driver, builds={cpu: build})


def _other_release(dali: Dali, variant: Variant) -> Fault:
    return Fault(
        "dali-version" if dali.major == variant.major else "cuda-major",
        f"{variant.id} was built for DALI {variant.dali_version} on CUDA {variant.major}, but "
        f"the installed DALI is {dali.version} on CUDA {dali.major} ({dali.distribution}).",
    )
