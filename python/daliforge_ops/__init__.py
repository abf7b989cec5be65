"""timm's training recipe as fused operators, with Pillow's pixels, on the CPU and the GPU.

`fn` and `ops` hold the operators for a DALI pipeline. The functions here run the same kernels on
arrays, without DALI. Importing loads nothing: first use finds and checks the installed variant.
"""

from ._runtime import HostError, LoadError, MismatchError, NotInstalledError, load, plugin_path
from ._runtime import kit as _kit  # noqa: F401  It puts the operators in `torch.ops`.

TYPE_CHECKING = False  # `typing` takes longer to import than all of this package.
if TYPE_CHECKING:
    from . import fn, ops
    from ._arrays import apply, augment, center_crop, decode, mix, resize, resized_crop
    from ._runtime.kit.device_array import DeviceArray

__all__ = [
    "DeviceArray",
    "HostError",
    "LoadError",
    "MismatchError",
    "NotInstalledError",
    "apply",
    "augment",
    "center_crop",
    "decode",
    "fn",
    "load",
    "mix",
    "ops",
    "plugin_path",
    "resize",
    "resized_crop",
]

_SUBMODULES = ("fn", "ops", "timm", "convnets", "data")


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "._runtime.kit.device_array" if name == "DeviceArray" else "._arrays"
    value = globals()[name] = getattr(import_module(module, __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
