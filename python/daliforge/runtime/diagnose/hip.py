"""Match a variant to the one HIP runtime that the process will have.

Two copies in a process do not know each other's streams and memory. So one that is loaded already
decides, then PyTorch's, whether or not PyTorch has been imported, and only then the system's.
"""

from collections.abc import Iterator

from ..contract.gpu_apis import amd_soname
from ..contract.matrix import Variant
from ..host.model import LOADED, PYTORCH, Host, Problem, Runtime
from .environment import Environment


def usable_runtimes(host: Host, environment: Environment) -> tuple[Runtime, ...]:
    """The runtimes that a variant may use, the preferred one first. Empty if none is known."""
    torch = _torchs(host, environment)
    if loaded := [one for one in host.runtimes if one.origin == LOADED]:
        return tuple(torch if torch and one.is_same_file(torch) else one for one in loaded)
    if torch:
        return (torch,)
    if host.vendor == "rocm" and host.toolkit and not host.runtimes:
        return (Runtime(amd_soname(host.toolkit), "the host's ROCm", host.toolkit),)
    return host.runtimes


def runtime_problem(variant: Variant, host: Host, environment: Environment) -> Problem | None:
    usable = usable_runtimes(host, environment) if variant.soname else ()
    if not usable or any(one.soname == variant.soname for one in usable):
        return None
    owners = {PYTORCH: "PyTorch uses", LOADED: "this process has loaded"}
    owner, found = owners.get(usable[0].origin, "the host has"), " and ".join(map(str, usable))
    return Problem("sdk", f"it needs {variant.soname}, and {owner} {found}")


def runtime_for(variant: Variant, host: Host, environment: Environment) -> Runtime | None:
    """The library that `variant` gets on this machine."""
    if runtime_problem(variant, host, environment):
        return None
    candidates = (*usable_runtimes(host, environment), *host.runtimes)
    return next((one for one in candidates if one.file and one.soname == variant.soname), None)


def runtime_faults(variant: Variant, host: Host, environment: Environment) -> Iterator[Problem]:
    """These count without a GPU too, since the variant cannot be loaded without its runtime."""
    if not variant.soname:
        return
    if problem := runtime_problem(variant, host, environment):
        yield problem._replace(cause=f"{variant.id} cannot be loaded: {problem.cause}.")
    elif host.searched and not runtime_for(variant, host, environment):
        yield Problem(
            "no-runtime",
            f"{variant.id} needs {variant.runtime}. {where_it_looked(host, variant.soname)}",
            "Install PyTorch's build for these GPUs, or their SDK. If the SDK is installed, put "
            "its lib folder on LD_LIBRARY_PATH.",
        )
    copies = usable_runtimes(host, environment)
    torch = environment.torch_runtime
    if torch and torch.file and torch not in copies:
        copies += (torch,)
    if len(copies) > 1 and any(one.origin == LOADED for one in host.runtimes):
        yield Problem(
            "two-runtimes",
            f"The process gets two HIP runtimes, {' and '.join(map(str, copies))}, which do not "
            "know each other's streams and memory.",
            "Take the second out of LD_PRELOAD, or import torch before the package that loads it.",
        )


def where_it_looked(host: Host, wanted: str = "HIP runtime") -> str:
    return f"No {wanted} was found in PyTorch, {', '.join(host.searched)}."


def _torchs(host: Host, environment: Environment) -> Runtime | None:
    """A pasted text gives only PyTorch's ROCm release, which says nothing of another vendor's."""
    release = environment.torch_rocm
    if environment.torch_runtime or not release or host.vendor not in (None, "rocm"):
        return environment.torch_runtime
    return Runtime(amd_soname(release), PYTORCH, release)
