"""Which of the installed variants is the one to use."""

import fnmatch
import os

from ..contract.matrix import Matrix, Variant
from ..host.model import Host
from .environment import Environment, Native
from .faults import InstallState, dali_faults, host_faults, native_faults


def explicit_choice(matrix: Matrix, flag: str | None = None) -> str | None:
    """The flag, else `<PACKAGE>_VARIANT`, else `DALIFORGE_VARIANT`, which all projects read."""
    variables = (f"{matrix.package.upper()}_VARIANT", "DALIFORGE_VARIANT")
    return next(filter(None, [flag, *map(os.environ.get, variables)]), None)


def is_named(variant: Variant, glob: str) -> bool:
    """`cuda12` and `cuda12-dali2.4.0` need no `-*`."""
    return any(fnmatch.fnmatchcase(variant.id, glob.strip() + rest) for rest in ("", "-*"))


def install_state(matrix: Matrix, environment: Environment, host: Host) -> InstallState:
    """The variant that matches the installed DALI is used; among equals, one that fits the host."""
    glob = explicit_choice(matrix)
    natives = [one for one in environment.natives if not glob or is_named(one.variant, glob)]

    def fitness(native: Native) -> tuple[int, ...]:
        state = InstallState(matrix, environment, host, native)
        variant, dali = native.variant, environment.dali
        return (
            host.vendor in (None, variant.vendor),
            dali is not None and dali.is_release_of(variant),
            not any(dali_faults(state, thorough=False)) and variant.has_pipeline,
            not any(native_faults(state)),
            not any(host_faults(state)),
            environment.torch == f"{variant.api}{variant.major}",
            (variant.vendor == "nvidia") != bool(dali and dali.mark),
            variant.major,
        )

    best = max(natives, key=fitness) if len(natives) > 1 else next(iter(natives), None)
    return InstallState(matrix, environment, host, best, glob)
