"""Check, then load. A failure is not remembered, so a notebook can fix it and try again."""

import importlib
import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from .contract.errors import HostError, LoadError, MismatchError, NotInstalledError
from .contract.matrix import Variant, read_matrix
from .diagnose.environment import Native, inspect_environment
from .diagnose.faults import (
    HOST_KINDS,
    InstallState,
    dali_faults,
    diagnose,
    hip_faults,
    host_faults,
    native_faults,
)
from .diagnose.hip import runtime_for
from .diagnose.in_use import live_state
from .forks import wait_for_imports_before_forks
from .host import Host, Problem, detect
from .host.model import LOADED
from .host.sysfs import glance
from .schemas import require_free_names, warn_if_too_late


class _State:
    """One for each shim in the process, since each has its own copy of this module."""

    lock = threading.RLock()
    in_use: Native | None = None
    module: ModuleType | None = None
    loaded = False


os.register_at_fork(after_in_child=lambda: setattr(_State, "lock", threading.RLock()))


def load() -> None:
    if _State.loaded:
        return
    with _State.lock:
        if not _State.loaded:
            state = _install_state(ask_driver=True)
            # A driver that is slow to answer must not stop a job that it would have run.
            faults = diagnose(state, thorough=False)
            chosen = _checked_native(state, (one for one in faults if one.kind != "driver-silent"))
            _load_plugin(state, chosen)
            _State.in_use, _State.loaded = chosen, True


def plugin_path() -> str:
    state = _install_state(ask_driver=False)
    # Triton brings its own DALI, so none need be installed here.
    faults = (one for one in dali_faults(state, thorough=False) if one.kind != "no-dali")
    return _plugin(_checked_native(state, [*native_faults(state), *faults]))


def native() -> ModuleType:
    if _State.module is None:
        with _State.lock:
            _State.module = _State.module or _import_module()
    return _State.module


def in_use() -> Native:
    state = _install_state(ask_driver=False)
    absent = [] if state.native else native_faults(state)
    return _checked_native(state, absent)


def _install_state(*, ask_driver: bool) -> InstallState:
    """Files usually show that all is well. Ask the driver only if they show a fault or a doubt."""
    matrix = read_matrix()
    environment = inspect_environment(matrix)
    if _State.in_use:
        environment = environment._replace(natives=(_State.in_use,))
    seen = glance(matrix.vendors)
    if seen is None and any(native.variant.soname for native in environment.natives):
        from .host.amd import kfd_host  # Loading on CUDA must not pay for it.

        seen = kfd_host(matrix.vendors, Path("/"))
    state = live_state(matrix, environment, seen or Host())
    has_choice = len(environment.natives) > 1 and not environment.dali
    has_fault = any(host_faults(state)) or hip_faults(state)
    if has_fault or (seen is None and (ask_driver or has_choice)):
        return live_state(matrix, environment, detect(matrix.vendors))
    return state


def _checked_native(state: InstallState, faults: Iterable[Problem]) -> Native:
    found = list(faults)
    if found or state.native is None:
        raise _error(state, found)
    return state.native


def _error(state: InstallState, faults: Sequence[Problem]) -> LoadError:
    from .diagnose.fixes import fix  # Only a failure pays for this import.

    kind = faults[0].kind
    absent = kind in ("not-installed", "no-dali")
    error = HostError if kind in HOST_KINDS else NotInstalledError if absent else MismatchError
    causes = "\n".join(fault.cause for fault in faults)
    return error(causes, str(fix(state, faults)), name=state.matrix.package)


def _import_module() -> ModuleType:
    state = _install_state(ask_driver=False)
    chosen = _checked_native(state, native_faults(state))
    if not chosen.module:
        raise NotInstalledError(f"{chosen.variant.id} has a DALI plugin, but no pybind11 module.")
    if chosen.variant.soname:
        _load_runtime(state, chosen.variant)
    # Arrays on the CPU work on any host, so here a fault of the host is only a warning.
    faults = [one for one in host_faults(state) if not one.kind.endswith("-dali")]
    faults += hip_faults(state)
    if faults:
        warnings.warn(str(_error(state, faults)), RuntimeWarning, stacklevel=4)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(f"{chosen.folder.name}._native")
    except ImportError as error:
        raise _error(state, [_refused(chosen, error)]) from error
    _State.in_use = chosen
    return module


def _plugin(chosen: Native) -> str:
    if plugin := chosen.plugin:
        return str(plugin)
    variant = chosen.variant
    why = "" if variant.has_pipeline else f": DALI's pipeline does not exist on {variant.runtime}"
    raise NotInstalledError(
        f"{variant.id} has no DALI plugin{why}.", "Use the functions on arrays."
    )


def _load_runtime(state: InstallState, variant: Variant) -> None:
    """Load the HIP runtime by its path, before the variant would make the linker search for one.

    The variant then gets it by its soname, and a later `import torch` by its inode.
    """
    import ctypes

    runtime = runtime_for(variant, state.host, state.environment)
    if runtime is None:
        raise _error(state, hip_faults(state))
    if any(one.origin == LOADED for one in state.host.runtimes):
        return
    try:
        ctypes.CDLL(runtime.file)
    except OSError as error:
        raise HostError(
            f"{variant.id} needs {runtime}, which cannot be loaded: {error}.",
            "If a library of its SDK is missing, put that library's folder on LD_LIBRARY_PATH.",
            name=state.matrix.package,
        ) from None


def _load_plugin(state: InstallState, chosen: Native) -> None:
    plugin = _plugin(chosen)
    # logging's own fork handler takes a lock that DALI's import needs, so the wait must come first.
    importlib.import_module("logging")
    wait_for_imports_before_forks()
    try:
        backend = importlib.import_module("nvidia.dali.backend")
        manager = importlib.import_module("nvidia.dali.plugin_manager")
    except ImportError as error:
        unknown = Problem("gutted-dali", f"DALI cannot be imported: {error}.")
        raise _error(state, [*dali_faults(state, thorough=True)] or [unknown]) from error
    found, built = int(backend.GetCxx11AbiFlag()), chosen.manifest.dali.cxx11_abi
    if found != built:
        cause = f"DALI has _GLIBCXX_USE_CXX11_ABI={found}, but {chosen.variant.id} has {built}."
        raise _error(state, [Problem("other-build", cause)])
    require_free_names(state.matrix.package, Path(plugin), backend.TryGetSchema)
    warn_if_too_late(state.matrix.package, Path(plugin))
    try:
        manager.load_library(plugin)
    except RuntimeError as error:
        raise _error(state, [_refused(chosen, error)]) from error


def _refused(chosen: Native, error: Exception) -> Problem:
    cause = f"The dynamic linker cannot load {chosen.variant.id}: {str(error).strip()}"
    if chosen.variant.vendor != "nvidia":
        cause += "\nIf a library of the vendor's SDK is missing, put its folder on LD_LIBRARY_PATH."
    return Problem("damaged", cause)
