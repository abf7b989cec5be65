"""Where an array's bytes lie, read through NumPy's array interface or DLPack. Nothing is copied."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from .._runtime import native

DLPACK_CPU = 1
DLPACK_CUDA = 2
_DLPACK_PINNED = (3, 11)
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    owner: object
    """Keeps the memory valid."""


def gpu_of(array: Any) -> int | None:
    """The number of the GPU that holds an array, or None if the host does."""
    if not hasattr(array, "__dlpack_device__"):
        if hasattr(array, "__array_interface__"):
            return None
        raise TypeError(
            f"images must be a NumPy array, a DLPack tensor or a list of either, "
            f"not {type(array).__name__}"
        )
    kind, number = array.__dlpack_device__()
    if kind == DLPACK_CPU or kind in _DLPACK_PINNED:
        return None
    if kind != native().DLPACK_GPU:
        ours = "CUDA" if native().DLPACK_GPU == DLPACK_CUDA else "ROCm"
        raise ValueError(f"the installed variant runs on {ours}, not on DLPack's device {kind!r}")
    return int(number)


def dlpack_stream(stream: int) -> int:
    """DLPack's number for a stream: it spells CUDA's default stream 1."""
    return 1 if stream == 0 and native().DLPACK_GPU == DLPACK_CUDA else stream


def view_of(array: Any, stream: int | None) -> View:
    """A uint8 array's view. On the GPU, `stream` is made to wait until the array is ready."""
    if stream is None and hasattr(array, "__array_interface__"):
        # Unlike DLPack's first form, this takes a read-only array.
        interface = array.__array_interface__
        if not isinstance(interface["data"], tuple):
            raise TypeError(f"pass numpy.asarray(images), not {type(array).__name__}")
        owner, address = array, interface["data"][0]
        shape, strides = interface["shape"], interface.get("strides")
        of_bytes = interface["typestr"][1:] in ("u1", "B")  # DALI's tensors say "B".
        dtype = "uint8" if of_bytes else getattr(array, "dtype", "unknown")
    else:
        options = {} if stream is None else {"stream": dlpack_stream(stream)}
        owner = array.__dlpack__(**options)
        address, kind, bits, shape, strides = native().read_dlpack(owner)
        dtype = f"{_DLPACK_KINDS.get(kind, 'type ')}{bits}"
    if str(dtype) != "uint8":
        raise TypeError(f"images must be uint8, not {dtype}")
    strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return View(address, tuple(shape), tuple(strides), owner)
