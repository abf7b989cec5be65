"""Where a call runs, and whose arrays it returns.

PyTorch's and CuPy's memory comes from their own pools, which know their streams, so a call never
waits for the GPU. The native module reads `device`, `stream` and `workspace` of a `Gpu`.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from .._options import as_int
from .device_array import DeviceArray
from .views import gpu_of


class Host:
    stream = None

    def __init__(self, library: str) -> None:
        self._library = library

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, int]:
        """A new array and its address."""
        if self._library == "torch":
            torch = sys.modules["torch"]
            tensor = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
            return tensor, tensor.data_ptr()
        import numpy

        array = numpy.empty(shape, dtype)
        return array, array.ctypes.data


class Gpu:
    def __init__(self, device: int, stream: int | None) -> None:
        self.device = device
        self.stream = stream or 0
        self.in_use: list[object] = []

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, int]:
        array = DeviceArray(shape, dtype, self.device, self.stream)
        # Freeing the workspace now would wait for the GPU, so it lives as long as the result.
        array._in_use = self.in_use
        return array, array._address

    def workspace(self, size: int) -> int:
        array = DeviceArray((size,), "uint8", self.device, self.stream)
        self.in_use.append(array)
        return array._address


class PooledGpu(Gpu):
    def workspace(self, size: int) -> int:
        array, address = self.empty((size,), "uint8")
        self.in_use.append(array)
        return address


class TorchGpu(PooledGpu):
    def __init__(self, device: int, stream: int | None) -> None:
        self._torch = sys.modules["torch"]
        current = self._torch.cuda.current_stream(device).cuda_stream
        super().__init__(device, current if stream is None else stream)
        self._is_current = self.stream == current

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, int]:
        torch, cuda = self._torch, self._torch.cuda
        options = {"dtype": getattr(torch, dtype), "device": torch.device("cuda", self.device)}
        if self._is_current:
            tensor = torch.empty(shape, **options)
        else:
            given = self.stream and cuda.ExternalStream(self.stream, self.device)
            with cuda.stream(given or cuda.default_stream(self.device)):
                tensor = torch.empty(shape, **options)
        return tensor, tensor.data_ptr()


class CupyGpu(PooledGpu):
    def __init__(self, device: int, stream: int | None) -> None:
        self._cupy = sys.modules["cupy"]
        with self._cupy.cuda.Device(device):
            self._queue = self._cupy.cuda.get_current_stream()
        if stream not in (None, self._queue.ptr):
            self._queue = self._cupy.cuda.ExternalStream(stream, device)
        super().__init__(device, self._queue.ptr)

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, int]:
        with self._cupy.cuda.Device(self.device), self._queue:
            array = self._cupy.empty(shape, dtype)
        return array, array.data.ptr


def place_of(arrays: Sequence[Any], stream: Any) -> Host | Gpu:
    devices = {gpu_of(array) for array in arrays}
    if len(devices) > 1:
        raise ValueError("the images of one call must all be on one device")
    device = devices.pop() if devices else None
    library = _library_of(arrays[0]) if arrays else "numpy"
    if device is None:
        if stream is not None:
            raise ValueError("stream is for images on the GPU, and these are on the CPU")
        return Host(library)
    return {"torch": TorchGpu, "cupy": CupyGpu}.get(library, Gpu)(device, _handle_of(stream))


def _library_of(array: object) -> str:
    for library, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(library), kind, ())):
            return library
    return "other"


def _handle_of(stream: Any) -> int | None:
    if stream is None:
        return None
    return as_int("stream", getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), 64)
