"""Whether a variant can run on a machine, and if not, why, in plain words."""

from ..contract.gpu_apis import CUDA, GpuCode, arch_names, runs_on
from ..contract.matrix import Matrix, Variant
from ..contract.versions import major_of, numbers
from ..host.known import cuda_of_driver, vendor_title
from ..host.model import Gpu, Host, Problem
from .environment import Environment
from .hip import runtime_problem


def machine_problem(
    matrix: Matrix, variant: Variant, host: Host, environment: Environment
) -> Problem | None:
    """A problem with the GPUs, their driver or the HIP runtime."""
    problem = host_problem(variant, host, environment.processor, matrix)
    return problem or runtime_problem(variant, host, environment)


def environment_problem(variant: Variant, environment: Environment) -> Problem | None:
    if variant.python != environment.python:
        return Problem("python", f"it is for Python {variant.python}, not {environment.python}")
    if environment.processor not in variant.processors:
        return Problem("processor", f"it is not built for {environment.processor} processors")
    if variant.glibc and numbers(environment.glibc or "") < numbers(variant.glibc):
        found = environment.glibc or "another C library"
        return Problem("glibc", f"it needs glibc {variant.glibc}, and this system has {found}")
    return None


def host_problem(variant: Variant, host: Host, processor: str, matrix: Matrix) -> Problem | None:
    """Unknown facts are not problems. Without a GPU, every variant runs on the CPU."""
    if host.vendor is None:
        return None
    if variant.vendor != host.vendor:
        its, here = (vendor_title(one, matrix.vendors) for one in (variant.vendor, host.vendor))
        return Problem("vendor", f"it is for {its}, and this host is {here}")
    # A manifest has neither the oldest driver nor DALI's GPU code, but the matrix has both.
    declared = next((one for one in matrix.variants if one.id == variant.id), variant)
    is_nvidia = host.vendor == "nvidia"
    if reason := (_old_driver if is_nvidia else _other_sdk)(declared, host):
        return Problem("driver-too-old" if is_nvidia else "sdk", reason)
    for owner, code in (
        ("it", variant.code(processor)),
        ("its DALI", declared.dali_code(processor)),
    ):
        if code and (reason := missing_code(code, host)):
            return Problem("no-gpu-code", f"{owner} {reason}")
    return None


def missing_code(code: GpuCode, host: Host) -> str | None:
    """Why `code` cannot run on one of the visible GPUs, as a sentence without its subject."""
    spare = set(host.built_in)
    for gpu in host.gpus:
        if isinstance(gpu.arch, str):
            reason = None if gpu.arch in code.cubins or gpu in spare else _no_code(code, gpu)
        else:
            # Other vendors' CUDA GPUs report capabilities that say nothing about their code.
            reason = _missing_cuda_code(code, gpu, host) if host.vendor == "nvidia" else None
        if reason:
            return reason
    return None


def idle_gpus(code: GpuCode, host: Host) -> list[str]:
    """A note for each built-in GPU that `missing_code` passed over."""
    return [
        f"There is no code for the processor's own GPU, {gpu}. If programs pick it, name the "
        "others in HIP_VISIBLE_DEVICES."
        for gpu in dict.fromkeys(host.built_in)
        if gpu.arch not in code.cubins
    ]


def _missing_cuda_code(code: GpuCode, gpu: Gpu, host: Host) -> str | None:
    sm = gpu.arch
    if not isinstance(sm, int) or any(runs_on(arch, sm) for arch in code.cubins):
        return None
    if not any(runs_on(arch, sm, ptx=True) for arch in code.ptx):
        return _no_code(code, gpu)
    if code.toolkit and host.cuda and numbers(host.cuda)[:2] < numbers(code.toolkit)[:2]:
        return (
            f"has only PTX for {gpu}, written by CUDA {code.toolkit}, which a driver for "
            f"CUDA {host.cuda} cannot compile"
        )
    return None


def _no_code(code: GpuCode, gpu: Gpu) -> str:
    return f"has no code for {gpu}, only for {arch_names(code.cubins) or 'other GPUs'}"


def _old_driver(variant: Variant, host: Host) -> str | None:
    own = major_of(cuda_of_driver(host.driver)) or 0
    runs = major_of(host.cuda) or own
    if not host.driver and not host.cuda:
        return None
    # With cuda-compat, libcuda runs a later major than the kernel module's version suggests.
    compat = runs > own
    too_early = not compat and numbers(host.driver or "") < numbers(variant.min_driver or "")
    if runs >= variant.major and not (too_early and runs == variant.major):
        return None
    wanted = f"driver {variant.min_driver} or later" if variant.min_driver else "a later driver"
    limit = f", which runs up to CUDA {host.cuda}" if host.cuda and runs < variant.major else ""
    here = f"is {host.driver}" if host.driver else "is older"
    return f"{variant.runtime} needs {wanted}; the driver {here}{limit}"


def _other_sdk(variant: Variant, host: Host) -> str | None:
    if variant.api != CUDA.name or major_of(host.cuda) in (None, variant.major):
        return None
    return f"it is for {variant.runtime}, and the host's SDK has version {host.cuda}"
