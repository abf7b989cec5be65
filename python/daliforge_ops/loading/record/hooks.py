"""Puts `functions` in the place of the originals for as long as some thread fetches a batch.

Scripts and torchvision's registries hold the functions themselves, so their code is swapped and
not their names. Other threads get the original behaviour meanwhile.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from . import functions
from .pixels import Kind
from .recorder import CURRENT, Recorder

_V1 = "torchvision.transforms"
_REPLACEMENTS: dict[tuple[str, str], Callable[..., Any]] = {
    ("PIL.Image", "open"): functions.open_image,
    ("torchvision.datasets.folder", "pil_loader"): functions.pil_loader,
    ("PIL.Image", "blend"): functions.blend,
    ("PIL.ImageEnhance", "Contrast.__init__"): functions.degenerate(Kind.CONTRAST),
    ("PIL.ImageEnhance", "Brightness.__init__"): functions.degenerate(Kind.BRIGHTNESS),
    ("PIL.ImageOps", "equalize"): functions.measured(Kind.EQUALIZE),
    ("PIL.ImageOps", "autocontrast"): functions.measured(Kind.AUTOCONTRAST),
    ("PIL.ImageOps", "expand"): functions.expand,
    (f"{_V1}.functional", "to_tensor"): functions.to_tensor,
    (f"{_V1}.functional", "pil_to_tensor"): functions.pil_to_tensor,
    (f"{_V1}._functional_pil", "adjust_hue"): functions.adjust_hue,
    (f"{_V1}._functional_pil", "to_grayscale"): functions.to_grayscale,
    (f"{_V1}._functional_pil", "pad"): functions.pad,
    (f"{_V1}._functional_tensor", "normalize"): functions.normalize,
    (f"{_V1}.v2.functional._misc", "normalize_image"): functions.normalize,
    ("torch.utils.data._utils.collate", "collate_tensor_fn"): functions.collate_tensors,
    ("torch._ops", "OpOverloadPacket.__call__"): functions.call_operator,
    ("torch._ops", "OpOverload.__call__"): functions.call_operator,
}


def _trampoline(*given: Any, _daliforge_hook: Any, **named: Any) -> Any:
    return _daliforge_hook(given, named)


class _Hook:
    def __init__(self, function: FunctionType, replacement: Callable[..., Any]) -> None:
        self._function, self._replacement = function, replacement
        self._original = FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__
        )
        self._original.__kwdefaults__ = function.__kwdefaults__

    def __call__(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if CURRENT.recorder:
            result = self._replacement(self._original, *given, **named)
            if result is not NotImplemented:
                return result
        return self._original(*given, **named)

    # In both, the order keeps a call from another thread right at each moment.
    def install(self) -> None:
        own = self._original.__kwdefaults__ or {}
        self._function.__kwdefaults__ = {**own, "_daliforge_hook": self}
        self._function.__code__ = _trampoline.__code__
        vars(self._function)["__wrapped__"] = self._original  # `inspect` then finds its source.

    def remove(self) -> None:
        self._function.__code__ = self._original.__code__
        self._function.__kwdefaults__ = self._original.__kwdefaults__
        vars(self._function).pop("__wrapped__", None)


_hook_for = functools.cache(_Hook)


class _Installed:
    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.hooks: list[_Hook] = []

    def enter(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.hooks = list(_hooks())
                for hook in self.hooks:
                    hook.install()

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            for hook in self.hooks if self.users == 0 else ():
                hook.remove()


def _hooks() -> Iterator[_Hook]:
    for (module, path), replacement in _REPLACEMENTS.items():
        function: Any = sys.modules.get(module)
        for name in path.split("."):
            function = getattr(function, name, None)
        function = _innermost(function)
        if isinstance(function, FunctionType) and not function.__closure__:
            yield _hook_for(function, replacement)


def _innermost(function: Any) -> Any:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function


_INSTALLED = _Installed()
os.register_at_fork(after_in_child=lambda: setattr(_INSTALLED, "lock", threading.Lock()))


@contextlib.contextmanager
def recording(defers: bool) -> Iterator[Recorder]:
    before, recorder = CURRENT.recorder, Recorder(defers)
    _INSTALLED.enter()
    try:
        CURRENT.recorder = recorder
        yield recorder
    finally:
        CURRENT.recorder = before
        for pixels in filter(None, (one() for one in recorder.computed)):
            pixels.forget()
        _INSTALLED.leave()
