"""Choose the variant for a machine, and give the reason against each of the others."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..contract.errors import UsageError
from ..contract.gpu_apis import arch_names
from ..contract.matrix import Matrix, Variant
from ..contract.variant_glob import matches
from ..contract.versions import numbers
from ..host.known import hip_vendors, vendor_title
from ..host.model import PYTORCH, Host, Problem
from .environment import Dali, Environment
from .fit import environment_problem, host_problem, idle_gpus, machine_problem, missing_code
from .hip import usable_runtimes, where_it_looked

NO_HINT = "Choose for the target machine with --host FILE, or name a variant with --variant GLOB."


class Selection(NamedTuple):
    host: Host
    ranked: tuple[Variant, ...]
    """Those that can run, best first."""
    reason: str
    """Why the first is best, or why there is none."""
    rejected: dict[str, str]
    notes: tuple[str, ...]
    undecided: tuple[str, ...] = ()
    """Those rejected only because too little is known to choose among them."""

    @property
    def variant(self) -> Variant | None:
        return self.ranked[0] if self.ranked else None

    def as_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "vendor": self.host.vendor,
            "variant": self.variant.id if self.variant else None,
            "requirement": self.variant.requirement if self.variant else None,
            "reason": self.reason,
            "rejected": [{"variant": id_, "reason": why} for id_, why in self.rejected.items()],
            "notes": list(self.notes),
            "host": self.host.as_json(),
        }


class Rank(NamedTuple):
    """What ranks a variant, most important first."""

    has_its_dali: bool
    has_dalis_major: bool
    has_torchs_major: bool
    is_nvidias: bool
    has_first_runtime: bool
    has_runtimes_major: bool
    major: int
    dali_version: tuple[int, ...]


# For each field of Rank: why the best variant wins, and why another loses.
VERDICTS = (
    ("it matches the installed DALI", "it does not match the installed DALI"),
    ("it has the installed DALI's CUDA major", "the installed DALI is for another CUDA major"),
    ("it matches the installed PyTorch", "it does not match the installed PyTorch"),
    ("no other vendor's hardware was found", "its vendor's hardware was not found"),
    ("it matches the host's HIP runtime", "another HIP runtime comes first on this host"),
    ("it has the runtime's ROCm major", "the HIP runtime is of another ROCm major"),
    ("it is the highest major that fits", "a higher major fits"),
    ("it has the newest DALI that fits", "a newer DALI fits"),
)


def select(
    matrix: Matrix, host: Host, environment: Environment, glob: str | None = None
) -> Selection:
    """`glob` is an explicit choice. It limits the candidates, which must still be able to run."""
    if glob and not any(matches(variant.id, glob) for variant in matrix.variants):
        targets = dict.fromkeys(f"{one.platform}-dali{one.dali.version}" for one in matrix.variants)
        raise UsageError(f"No variant matches {glob!r}.", f"Choose from: {', '.join(targets)}.")
    without_gpu = host.cpu_only or host.vendor is None
    binding = Host() if glob and without_gpu else host
    rejected = {
        variant.id: reason
        for variant in matrix.variants
        if (reason := _objection(matrix, variant, binding, environment, glob))
    }
    ranks = {
        variant.id: rank(matrix, variant, host, environment)
        for variant in matrix.variants
        if variant.id not in rejected
    }
    fitting = (variant for variant in matrix.variants if variant.id in ranks)
    ranked = tuple(sorted(fitting, key=lambda variant: ranks[variant.id], reverse=True))
    if doubt := _undecidable(matrix, binding, [ranks[variant.id] for variant in ranked], glob):
        rejected.update(dict.fromkeys(ranks, doubt.cause))
        return Selection(
            host, (), f"{doubt.cause}\n{doubt.fix}", rejected, host.notes, tuple(ranks)
        )
    if not ranked:
        cause = _nothing_fits(matrix, host, environment, glob)
        return Selection(host, (), cause, rejected, host.notes)
    best = ranks[ranked[0].id]
    for variant in ranked[1:]:
        pairs = zip(VERDICTS, best, ranks[variant.id], strict=True)
        lost = next((verdict[1] for verdict, won, own in pairs if won != own), "another is as good")
        rejected[variant.id] = f"it would run, but {lost}"
    hints = (verdict[0] for verdict, won in zip(VERDICTS, best[:3], strict=False) if won)
    usual = VERDICTS[Rank._fields.index("has_first_runtime" if best.has_first_runtime else "major")]
    reason = f"it matches {glob!r}" if glob else next(hints, usual[0])
    notes = (*host.notes, *_caveats(ranked[0], best, host, environment))
    return Selection(host, ranked, reason, rejected, notes)


def rank(matrix: Matrix, variant: Variant, host: Host, environment: Environment) -> Rank:
    dali = environment.dali
    if dali and not (variant.has_pipeline and _could_be_for(variant, dali, matrix, host)):
        dali = None
    first = next(iter(usable_runtimes(host, environment)), None)
    runtime = first if first and first.soname == variant.soname else None
    is_torchs = environment.torch == f"{variant.api}{variant.major}"
    return Rank(
        has_its_dali=dali is not None and dali.is_release_of(variant),
        has_dalis_major=dali is not None and dali.major == variant.major,
        has_torchs_major=runtime.origin == PYTORCH if runtime else is_torchs,
        is_nvidias=variant.vendor == "nvidia",
        has_first_runtime=runtime is not None,
        has_runtimes_major=is_torchs or bool(runtime and runtime.major == variant.major),
        major=variant.major,
        dali_version=numbers(variant.dali.version),
    )


def _could_be_for(variant: Variant, dali: Dali, matrix: Matrix, host: Host) -> bool:
    """Whether the installed DALI could suit this variant's vendor and this host's GPUs."""
    makers = [name for name in matrix.vendors if dali.mark.startswith(name.replace("-", "."))]
    lacks_code = dali.slim and missing_code(dali.slim, host)
    return (not makers or variant.vendor in makers) and not lacks_code


def _objection(
    matrix: Matrix, variant: Variant, host: Host, environment: Environment, glob: str | None
) -> str | None:
    problem = environment_problem(variant, environment)
    problem = problem or machine_problem(matrix, variant, host, environment)
    if problem:
        return problem.cause
    return f"it does not match {glob!r}" if glob and not matches(variant.id, glob) else None


def _undecidable(matrix: Matrix, host: Host, ranks: list[Rank], glob: str | None) -> Problem | None:
    """Why choosing would be a guess. A wrong guess in `docker build` fails only on the cluster."""
    hinted = bool(glob) or any(any(one[:3]) for one in ranks)
    trouble = host.trouble
    if trouble and host.cpu_only and not hinted:
        return trouble._replace(fix=f"{trouble.fix} {NO_HINT}")
    if trouble and not host.cpu_only and not (trouble.kind == "driver-silent" and host.cuda):
        return trouble
    if hinted or not ranks:
        return None
    if host.vendor is None:
        cause = "No GPU was found, and no installed DALI or PyTorch points to a variant."
        return Problem("too-little", cause, NO_HINT)
    sdk_known = host.vendor == "nvidia" or host.cuda or host.toolkit or host.runtimes
    if sdk_known or len({one.major for one in ranks}) == 1:
        return None
    if host.vendor not in hip_vendors(matrix.vendors):
        cause = "The version of the vendor's SDK is not known."
        return Problem("too-little", cause, f"Set up the SDK. {NO_HINT}")
    if host.searched:
        fix = "Install PyTorch's build for these GPUs first, or their SDK."
        return Problem("too-little", where_it_looked(host), f"{fix} {NO_HINT}")
    return Problem(
        "too-little",
        "The text does not tell which HIP runtime the machine uses.",
        "Add the output of `python -m torch.utils.collect_env` or `amd-smi version`, or name a "
        "variant with --variant GLOB.",
    )


def _nothing_fits(matrix: Matrix, host: Host, environment: Environment, glob: str | None) -> str:
    if host.vendor and all(variant.vendor != host.vendor for variant in matrix.variants):
        title = vendor_title(host.vendor, matrix.vendors)
        return f"This host is {title}, for which {matrix.name} has no variant."
    pythons = dict.fromkeys(one.python for one in matrix.variants if matches(one.id, glob or "*"))
    if environment.python not in pythons:
        named = f"that matches {glob!r}" if glob else f"of {matrix.name}"
        return (
            f"No variant {named} is for Python {environment.python}.\n"
            f"Use Python {' or '.join(pythons)}{', or name another variant' if glob else ''}."
        )
    fitting = [
        variant
        for variant in matrix.variants
        if matches(variant.id, glob or "*")
        and not environment_problem(variant, environment)
        and not host_problem(variant, host, environment.processor, matrix)
    ]
    if fitting and (usable := usable_runtimes(host, environment)):
        wanted = " or ".join(dict.fromkeys(variant.runtime for variant in fitting))
        how = "Install PyTorch's build for" if usable[0].origin == PYTORCH else "Install"
        return (
            f"No variant {f'that matches {glob!r}' if glob else f'of {matrix.name}'} is for the "
            f"HIP runtime in use, {usable[0]}, from {usable[0].origin}.\n"
            f"{how} {wanted}, or {'name another variant' if glob else 'build a variant for it'}."
        )
    if glob and host.vendor:
        return (
            f"No variant that matches {glob!r} can run on this host.\n"
            "To choose it anyway, leave out --host and hide the GPUs: CUDA_VISIBLE_DEVICES=''."
        )
    return f"No variant of {matrix.name} can run on this host."


def _caveats(best: Variant, its: Rank, host: Host, environment: Environment) -> Iterator[str]:
    if host.trouble:
        yield host.trouble.cause
    if host.vendor == "nvidia" and not host.cpu_only:
        unknown = dict.fromkeys(gpu.name for gpu in host.gpus if gpu.arch is None)
        cubins = best.code(environment.processor).cubins
        if unknown or not host.gpus:
            what = ", ".join(map(repr, unknown)) or "the GPU, which is not named"
            yield (
                f"Could not tell the generation of {what}, so it was not considered; {best.id} has "
                f"code for sm_{cubins[0]} to sm_{cubins[-1]}. To be sure, give `doctor --json` or "
                "`nvidia-smi --query-gpu=name,compute_cap,driver_version --format=csv`."
            )
    if best.soname and host.vendor and not host.cpu_only:
        yield from _hip_caveats(best, host, environment)
    if (dali := environment.dali) and best.has_pipeline and not its.has_its_dali:
        yield f"The installed {dali.distribution} {dali.version} would have to be replaced."


def _hip_caveats(best: Variant, host: Host, environment: Environment) -> Iterator[str]:
    code = best.code(environment.processor)
    yield from idle_gpus(code, host)
    unknown = dict.fromkeys(gpu.name for gpu in host.gpus if gpu.arch is None)
    if unknown or not host.gpus:
        what = ", ".join(map(repr, unknown)) or "the GPU, which is not named"
        yield (
            f"Could not tell the gfx target of {what}, so it was not considered; {best.id} has "
            f"code for {arch_names(code.cubins)}. To be sure, give the output of `rocminfo`."
        )
    if not usable_runtimes(host, environment):
        found = where_it_looked(host) if host.searched else "The HIP runtime is not known."
        yield f"{found} {best.id} needs {best.soname}."
    if environment.torch and not environment.torch_rocm:
        yield "The installed PyTorch is built for CUDA, so it cannot use these GPUs."
