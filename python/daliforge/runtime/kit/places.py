"""Where a call runs, and whose arrays it returns.

PyTorch's and CuPy's memory comes from their own pools, which know their streams, so a call never
waits for the GPU. The native module reads `device`, `stream` and `workspace` of a `Gpu`,
and makes each output with `empty`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .arguments import as_int
from .declared import Field
from .device_array import DeviceArray
from .views import gpu_of


class Place:
    device: int | None = None
    stream: int | None = None

    def made_current(self) -> AbstractContextManager[object]:
        """PyTorch and CuPy lend an array only while its GPU is their current one."""
        return nullcontext()


class Host(Place):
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


class Gpu(Place):
    device: int
    stream: int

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

    def made_current(self) -> Any:
        return self._torch.cuda.device(self.device)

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

    def made_current(self) -> Any:
        return self._cupy.cuda.Device(self.device)

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, int]:
        with self._cupy.cuda.Device(self.device), self._queue:
            array = self._cupy.empty(shape, dtype)
        return array, array.data.ptr


def place_of(
    inputs: Mapping[Field, Sequence[Any]], device: object, stream: object
) -> tuple[Place, bool]:
    """Where to run, and whether arrays on the host must go to that GPU and their results back."""
    found = {field: _gpu_of_all(field, arrays) for field, arrays in inputs.items() if arrays}
    movable = [field for field in found if not field.on_host]
    for field, gpu in found.items():
        if gpu != (None if field.on_host else found[movable[0]]):
            wanted = "the CPU" if field.on_host else f"the device of {movable[0].name}"
            raise ValueError(f"{field.name} must be on {wanted}")
    has = found[movable[0]] if movable else None
    gpu = has if device is None else _gpu_named(device, has or 0)
    if has not in (None, gpu):
        raise ValueError(f"{movable[0].name} is on GPU {has}, but device is {device!r}")
    library = _library_of(inputs[(movable or [*found])[0]][0]) if found else "other"
    if gpu is None:
        if stream is not None:
            name = next(iter(inputs)).name
            raise ValueError(f"stream is for {name} on the GPU, and these are on the CPU")
        return Host(library), False
    if has is None:
        library = "torch" if type(device).__module__ == "torch" and not movable else "other"
    kind = {"torch": TorchGpu, "cupy": CupyGpu}.get(library, Gpu)
    return kind(gpu, _handle_of(stream)), has is None and bool(movable)


def _gpu_of_all(field: Field, arrays: Sequence[Any]) -> int | None:
    gpu, *others = {gpu_of(field.name, array) for array in arrays}
    if others:
        raise ValueError(f"the {field.name} of one call must all be on one device")
    return gpu


def _gpu_named(device: object, default: int) -> int | None:
    if str(device) == "cpu":
        return None
    if not (match := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", str(device))):
        raise ValueError(f"device must be 'cpu' or 'gpu', or one such as 'cuda:1', not {device!r}")
    return int(match[1] or default)


def _library_of(array: object) -> str:
    for library, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(library), kind, ())):
            return library
    return "other"


def _handle_of(stream: Any) -> int | None:
    if stream is None:
        return None
    return as_int("stream", getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), 64)
