"""Custom DALI operators. The build adds `_runtime`, which loads the variant that fits the host."""

from typing import Any

from . import fn
from ._runtime import load, native, plugin_path

__all__ = ["brighten", "fn", "load", "plugin_path"]


def brighten(images: Any, amount: int, *, device: str = "cpu") -> Any:
    """Add `amount` to a uint8 NumPy array, saturating. Needs no DALI."""
    if device not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', not {device!r}")
    return native().brighten(images, amount, device == "gpu")
