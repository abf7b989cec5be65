"""Check, then load. A failure is not remembered, so a notebook can fix it and try again."""

import importlib
import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from .contract.errors import HostError, LoadError, MismatchError, NotInstalledError
from .contract.gpu_apis import APIS
from .contract.matrix import Variant, Vendor, read_matrix
from .diagnose.environment import Native, inspect_environment
from .diagnose.faults import (
    HOST_KINDS,
    InstallState,
    dali_faults,
    diagnose,
    host_faults,
    native_faults,
)
from .diagnose.in_use import install_state
from .forks import wait_for_imports_before_forks
from .host import Host, Problem, detect
from .host.sysfs import find_sdk, glance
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
    environment = inspect_environment(matrix.package)
    if _State.in_use:
        environment = environment._replace(natives=(_State.in_use,))
    seen = glance(matrix.vendors)
    state = install_state(matrix, environment, seen or Host())
    has_choice = len(environment.natives) > 1 and not environment.dali
    if any(host_faults(state)) or (seen is None and (ask_driver or has_choice)):
        return install_state(matrix, environment, detect(matrix.vendors))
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
    # Arrays on the CPU work on any host, so here a fault of the host is only a warning.
    faults = [one for one in host_faults(state) if not one.kind.endswith("-dali")]
    if faults:
        warnings.warn(str(_error(state, faults)), RuntimeWarning, stacklevel=4)
    _preload_runtime(chosen.variant, state.matrix.vendors.get(chosen.variant.vendor, Vendor("")))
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


def _preload_runtime(variant: Variant, vendor: Vendor) -> None:
    """An SDK's folder is often not on the library path."""
    if not (library := APIS[variant.api].runtime_library):
        return
    import ctypes

    name, sdk = library.format(major=variant.major), find_sdk(vendor, Path("/"))
    for file in (name, *([f"{sdk}/lib/{name}"] if sdk else [])):
        try:
            ctypes.CDLL(file)
            return
        except OSError as error:
            reason = str(error)
    variable = next(iter(vendor.detect.sdk_env), "LD_LIBRARY_PATH")
    raise HostError(
        f"{variant.id} needs {variant.runtime}, whose runtime cannot be loaded: {reason}.",
        f"Install {variant.runtime}, or name its folder in {variable}.",
    )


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
