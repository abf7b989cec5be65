"""Custom DALI operators. The build adds `_runtime`, which loads the variant that fits the host."""

from typing import Any

try:
    from ._runtime import load, native, plugin_path
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{__path__[0]} is the source of {__name__}, not its built package. "
        "Install it with `pip install -e .`, or install the wheels and run Python from another "
        "folder."
    ) from error

from . import fn

__all__ = ["brighten", "fn", "load", "plugin_path"]


def brighten(images: Any, amount: int, *, device: str = "cpu") -> Any:
    """Add `amount` to a uint8 NumPy array, saturating. Needs no DALI."""
    if device not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', not {device!r}")
    return native().brighten(images, amount, device == "gpu")
