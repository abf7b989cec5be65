"""Which of the installed variants is the one to use."""

import os

from ..contract.matrix import Matrix
from ..contract.variant_glob import matches
from ..host.model import Host
from .environment import Environment, Native
from .faults import InstallState, dali_faults, hip_faults, host_faults, native_faults
from .selection import Rank, rank


def variant_variables(package: str) -> tuple[str, str]:
    return f"{package.upper().replace('.', '_')}_VARIANT", "DALIFORGE_VARIANT"


def explicit_choice(matrix: Matrix, flag: str | None = None) -> str | None:
    """The flag, else `<PACKAGE>_VARIANT`, else `DALIFORGE_VARIANT`, which all projects read."""
    values = map(os.environ.get, variant_variables(matrix.package))
    return next(filter(None, [flag, *values]), None)


def live_state(matrix: Matrix, environment: Environment, host: Host) -> InstallState:
    """`host` is this machine. A HIP variant needs its runtime there even if it has no GPU."""
    if any(native.variant.soname for native in environment.natives):
        from ..host.runtimes import with_runtimes  # Loading on CUDA must not pay for it.

        host = with_runtimes(host, matrix.vendors)
    return install_state(matrix, environment, host)


def install_state(matrix: Matrix, environment: Environment, host: Host) -> InstallState:
    """The variant that matches the installed DALI is used; among equals, one that fits the host."""
    glob = explicit_choice(matrix)
    natives = [one for one in environment.natives if not glob or matches(one.variant.id, glob)]

    def fitness(native: Native) -> tuple[bool | Rank, ...]:
        """As `select` ranks it, but an installation without faults comes first."""
        state, variant = InstallState(matrix, environment, host, native), native.variant
        its_rank = rank(matrix, variant, host, environment)
        return (
            host.vendor in (None, variant.vendor),
            its_rank.has_its_dali,
            not any(dali_faults(state, thorough=False)) and variant.has_pipeline,
            not any(native_faults(state)),
            not hip_faults(state),
            not any(host_faults(state)),
            its_rank,
        )

    best = max(natives, key=fitness) if len(natives) > 1 else next(iter(natives), None)
    return InstallState(matrix, environment, host, best, glob)
