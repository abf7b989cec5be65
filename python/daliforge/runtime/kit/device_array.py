"""A plain array on the GPU, for callers that have neither PyTorch nor CuPy."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

from .declared import module
from .views import DLPACK_CUDA, numpy_type

# DLPack's type code and bits.
TYPES = {
    "bool": (6, 8),
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
}


class DeviceArray:
    """A dense array in GPU memory.

    The array functions return one for a GPU input that is not of PyTorch, CuPy or JAX. Any
    library's `from_dlpack` takes it without a copy. Freeing one waits for the GPU.
    """

    def __init__(self, shape: Sequence[int], dtype: str, device: int = 0, stream: int = 0) -> None:
        """Uninitialised memory, to be filled by work on `stream`."""
        if dtype not in TYPES:
            raise TypeError(f"a DeviceArray holds {', '.join(TYPES)}, not {dtype}")
        if any(side < 0 for side in shape):
            raise ValueError(f"a shape cannot be negative: {tuple(shape)}")
        self.shape = tuple(shape)
        self.dtype = dtype
        self.device = device
        self.nbytes = math.prod(shape) * TYPES[dtype][1] // 8
        self._stream = stream
        self._address: int = module().allocate(device, max(self.nbytes, 1))
        weakref.finalize(self, module().free, device, self._address).atexit = False

    @classmethod
    def from_numpy(cls, array: Any, device: int = 0) -> DeviceArray:
        """Copy an array to a GPU."""
        import numpy

        dense = numpy.asarray(array, order="C")
        copy = cls(dense.shape, str(dense.dtype), device)
        module().copy_and_wait(device, copy._address, dense.ctypes.data, copy.nbytes, True, 0)
        return copy

    def numpy(self) -> Any:
        """Wait until the array is filled, and copy it to the host."""
        import numpy

        copy = numpy.empty(self.shape, numpy_type(self.dtype))
        module().copy_and_wait(
            self.device, copy.ctypes.data, self._address, self.nbytes, False, self._stream
        )
        return copy

    def __dlpack_device__(self) -> tuple[int, int]:
        return module().DLPACK_GPU, self.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray lends only its own memory: use .numpy() for a copy")
        waiter = 0 if stream == 1 and module().DLPACK_GPU == DLPACK_CUDA else stream or 0
        if waiter not in (-1, self._stream):
            module().await_stream(self.device, waiter, self._stream)
        return module().lend_dlpack(
            self, self._address, self.device, *TYPES[self.dtype], self.shape
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets memory of its own."""
        return self.from_numpy, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype!r}, device={self.device})"
