"""Every Python of the tests imports this at its start. The tests run thousands of short programs,
most in a new environment, which would spend half their time compiling and collecting garbage.

Byte code is kept by the hash of its source, so all environments share it. The garbage collector
runs seldom, and spares the largest libraries' objects. `gc.collect()` still sees everything.
"""

import _frozen_importlib
import _frozen_importlib_external
import _imp
import atexit
import gc
import marshal
import os
import sys
import zipimport

# Importing pathlib here would slow every start, and hide which programs import it themselves.
STORE = os.path.realpath(__file__).rpartition("/")[0] + "/__pycache__/shared"
LIBRARIES = {"nvidia.dali", "timm", "torch", "torchvision"}


def _compile_once(source, path, mode, *, optimize=-1, **options):
    if not isinstance(source, bytes) or optimize > 0 or sys.flags.optimize:
        return compile(source, path, mode, optimize=optimize, **options)
    stored = f"{STORE}/{_imp.source_hash(sys.hexversion >> 16, source).hex()}"
    try:
        with open(stored, "rb") as file:
            code = marshal.loads(file.read())
    except (OSError, EOFError):  # Another process may be writing it.
        code = compile(source, path, mode, **options)
        try:
            os.makedirs(STORE, exist_ok=True)
            with open(stored, "xb") as file:
                file.write(marshal.dumps(code))
        except OSError:
            pass
    _imp._fix_co_filename(code, os.fspath(path))
    return code


def _freeze_while_importing(phase, _):
    if phase == "start" and not LIBRARIES.isdisjoint(_frozen_importlib._module_locks):
        gc.freeze()


def _collect_all(*arguments, collect=gc.collect):
    gc.unfreeze()
    return collect(*arguments)


@atexit.register
def _leave_garbage():
    """Only the loaders have work to do when their objects are collected at exit."""
    if "torch" not in sys.modules:
        gc.freeze()


_frozen_importlib_external.compile = zipimport.compile = _compile_once
gc.set_threshold(100_000)
gc.callbacks.append(_freeze_while_importing)
gc.collect = _collect_all
