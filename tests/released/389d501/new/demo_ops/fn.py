"""The operators, for use inside a DALI pipeline."""

from typing import Any

from ._runtime import load


def brighten(images: Any, *, amount: int, **options: Any) -> Any:
    """Add `amount` to uint8 images, saturating. Runs on the device that has the images."""
    load()
    from nvidia.dali import fn

    return fn.demo_ops.brighten(images, amount=amount, **options)
