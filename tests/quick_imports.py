"""Every test environment imports this at its start. It spares the largest libraries' objects from
the garbage collector, which otherwise takes two fifths of a short PyTorch program's time.

What a program makes after its imports is collected as usual, also when it exits, and
`gc.collect()` still sees everything.
"""

import gc
from importlib import _bootstrap

LIBRARIES = {"nvidia.dali", "timm", "torch", "torchvision"}


def _freeze_while_importing(phase, _):
    if phase == "start" and not LIBRARIES.isdisjoint(_bootstrap._module_locks):
        gc.freeze()


def _collect_all(*arguments, collect=gc.collect):
    gc.unfreeze()
    return collect(*arguments)


gc.callbacks.append(_freeze_while_importing)
gc.collect = _collect_all
