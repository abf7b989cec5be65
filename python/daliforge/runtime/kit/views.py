"""An array's address and layout, from NumPy's array interface or DLPack. Nothing is copied."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from .declared import module

DLPACK_CPU = 1
DLPACK_CUDA = 2
_DLPACK_PINNED = (3, 11)
_DLPACK_MANAGED = 13
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTES = (bytes, bytearray, memoryview)


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    dtype: str
    gpu: int | None
    owner: object
    """Keeps the memory valid."""


def gpu_of(name: str, array: Any) -> int | None:
    """The number of the GPU that holds an array, or None if the host does."""
    if not hasattr(array, "__dlpack_device__"):
        if hasattr(array, "__array_interface__") or isinstance(array, _BYTES):
            return None
        raise TypeError(
            f"{name} must be a NumPy array, a DLPack tensor or a list of either, "
            f"not {type(array).__name__}"
        )
    kind, number = array.__dlpack_device__()
    if kind == DLPACK_CPU or kind in _DLPACK_PINNED:
        return None
    managed = kind == _DLPACK_MANAGED and module().DLPACK_GPU == DLPACK_CUDA
    if kind != module().DLPACK_GPU and not managed:
        ours = "CUDA" if module().DLPACK_GPU == DLPACK_CUDA else "ROCm"
        raise ValueError(f"the installed variant runs on {ours}, not on DLPack's device {kind!r}")
    return int(number)


def dlpack_stream(stream: int) -> int:
    """DLPack's number for a stream: it spells CUDA's default stream 1."""
    return 1 if stream == 0 and module().DLPACK_GPU == DLPACK_CUDA else stream


def view_of(name: str, array: Any, stream: int) -> View:
    """On the GPU, `stream` is made to wait until the array is ready."""
    gpu = gpu_of(name, array)
    if hasattr(array, "getpixel"):  # Pillow's, beside a first input that is an array.
        import numpy

        array = numpy.asarray(array)
    if isinstance(array, _BYTES):
        owner = memoryview(array).cast("B")  # This keeps a bytearray from being resized.
        return View(module().address_of(owner), (len(owner),), (1,), "uint8", None, owner)
    if gpu is None and hasattr(array, "__array_interface__"):
        # Unlike DLPack before 1.0, this takes a read-only array.
        interface = array.__array_interface__
        if not isinstance(interface["data"], tuple):
            raise TypeError(f"pass numpy.asarray({name}), not {type(array).__name__}")
        owner, address = array, interface["data"][0]
        shape, strides = interface["shape"], interface.get("strides")
        dtype, size = _name_and_size(interface["typestr"])
        if interface["typestr"] == "<V2":  # ml_dtypes' bfloat16.
            dtype = str(array.dtype)
    else:
        options = {} if gpu is None else {"stream": dlpack_stream(stream)}
        owner = array.__dlpack__(**options)
        address, kind, bits, shape, strides = module().read_dlpack(owner)
        dtype = "bool" if kind == 6 else f"{_DLPACK_KINDS.get(kind, 'type ')}{bits}"
        size = bits // 8
        strides = strides and [stride * size for stride in strides]
    strides = strides or [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return View(address, tuple(shape), tuple(strides), dtype, gpu, owner)


def numpy_type(name: str) -> Any:
    if name != "bfloat16":
        return name
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        raise TypeError(
            "NumPy has no bfloat16: pass PyTorch's tensors, or install ml_dtypes"
        ) from None
    return bfloat16


@functools.cache
def _name_and_size(typestr: str) -> tuple[str, int]:
    """DALI's tensors spell their type in their own way, which NumPy also reads."""
    import numpy

    dtype = numpy.dtype(typestr)
    return str(dtype), dtype.itemsize
