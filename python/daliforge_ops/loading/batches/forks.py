"""A forked child collects none of its parent's garbage.

Freeing a batch that the parent has left on the GPU would abort the child. That may be a worker of
any DataLoader, and may collect before its `worker_init_fn` runs, or even in another fork handler.
"""

import gc
import os
import threading

_FORKING = threading.local()


def _pause() -> None:
    _FORKING.was_enabled = gc.isenabled()
    gc.disable()


def _resume() -> None:
    if vars(_FORKING).pop("was_enabled", False):
        gc.enable()


def _resume_in_child() -> None:
    gc.freeze()
    _resume()


def spare_inherited_garbage() -> None:
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
