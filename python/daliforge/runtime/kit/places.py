"""Where a call runs, and whose arrays it returns. The native module reads a place's attributes.

PyTorch's and CuPy's memory comes from their own pools, which know their streams, so a call never
waits for the GPU.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from . import arguments, pending
from .declared import NO_SAMPLE, Field
from .device_array import TYPES, DeviceArray
from .views import View, gpu_of, numpy_type, view_of

HOST = -1
_MOST_PINNED = 4  # Beyond that the host is far ahead, and pageable memory holds it back.

Made = tuple[Any, int]  # A new array and its address.


class Place:
    """The host, with NumPy's arrays."""

    shapes_only = False
    pooled = False  # Whether its memory may be freed while work on `stream` still needs it.
    tensor_type: type | None = None  # PyTorch's, if its tensors are ready for `stream`.
    types: Mapping[Any, str] = {}
    dispatches = False
    empty_strided: Callable[..., Any] | None = None  # Takes a shape, strides and one of `dtypes`.
    finish: Callable[[Any], Any] | None = None

    plain = staticmethod(arguments.plain)
    keys_of = staticmethod(arguments.keys_of)
    refuse_unknown = staticmethod(arguments.refuse_unknown)

    def __init__(self, device: int, stream: int = 0) -> None:
        self.device, self.stream = device, stream

    def empty(self, shape: Sequence[int], dtype: str) -> Made:
        if self.device != HOST:
            on_gpu = DeviceArray(shape, dtype, self.device, self.stream)
            return on_gpu, on_gpu._address
        import numpy

        array = numpy.empty(shape, numpy_type(dtype))
        return array, array.ctypes.data

    def pinned(self, size: int) -> Made | None:
        return None

    def draw_seed(self) -> int:
        return int.from_bytes(os.urandom(7), "little")

    def view_of(self, name: str, array: Any) -> View:
        with self._made_current():
            return view_of(name, array, self.stream)

    def keep_until_done(self, objects: object) -> None:
        pending.keep_until_done(self.device, self.stream, objects)

    def _made_current(self) -> AbstractContextManager[object]:
        """PyTorch and CuPy lend an array only while its GPU is their current one."""
        return nullcontext()


class TorchPlace(Place):
    pooled = True

    def __init__(
        self,
        device: int,
        stream: int,
        is_current: bool,
        dispatches: bool,
        on_current_gpu: bool = False,
    ) -> None:
        super().__init__(device, stream)
        torch = self._torch = sys.modules["torch"]
        self._where = torch.device("cpu") if device == HOST else torch.device("cuda", device)
        self.dtypes = {name: getattr(torch, name) for name in TYPES if hasattr(torch, name)}
        self._is_current = is_current
        if on_current_gpu:  # Inductor's own way to allocate, in a third of the time of torch.empty.
            self.empty_strided = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
        if is_current:
            self.tensor_type, self.dispatches = torch.Tensor, dispatches
            self.types = {dtype: name for name, dtype in self.dtypes.items()}

    def empty(self, shape: Sequence[int], dtype: str) -> Made:
        if self._is_current:
            tensor = self._torch.empty(shape, dtype=self.dtypes[dtype], device=self._where)
        else:
            cuda = self._torch.cuda
            given = self.stream and cuda.ExternalStream(self.stream, self.device)
            with cuda.stream(given or cuda.default_stream(self.device)):
                tensor = self._torch.empty(shape, dtype=self.dtypes[dtype], device=self._where)
        return tensor, tensor.data_ptr()

    def pinned(self, size: int) -> Made | None:
        if pending.count() >= _MOST_PINNED:
            return None
        tensor = self._torch.empty(size, dtype=self._torch.uint8, device="cpu", pin_memory=True)
        return tensor, tensor.data_ptr()

    def draw_seed(self) -> int:
        return int(draw_seed_tensor(self._torch))

    def _made_current(self) -> Any:
        return self._torch.cuda.device(self.device) if self.device != HOST else nullcontext()


def draw_seed_tensor(torch: Any) -> Any:
    """From the CPU's generator, so that it needs no wait for the GPU."""
    return torch.randint(1 << 56, (), device="cpu")


class CupyPlace(Place):
    pooled = True

    def __init__(self, device: int, stream: int | None) -> None:
        self._cupy = sys.modules["cupy"]
        with self._cupy.cuda.Device(device):
            self._queue = self._cupy.cuda.get_current_stream()
        if stream not in (None, self._queue.ptr):
            self._queue = self._cupy.cuda.ExternalStream(stream, device)
        super().__init__(device, self._queue.ptr)

    def empty(self, shape: Sequence[int], dtype: str) -> Made:
        with self._made_current(), self._queue:
            array = self._cupy.empty(shape, numpy_type(dtype))
        return array, array.data.ptr

    def _made_current(self) -> Any:
        return self._cupy.cuda.Device(self.device)


class JaxPlace(Place):
    def __init__(self, device: int, stream: int, like: Any) -> None:
        super().__init__(device, stream)
        jax = sys.modules["jax"]
        on_host = functools.partial(jax.device_put, device=next(iter(like.devices())))
        self.finish = on_host if device == HOST else jax.dlpack.from_dlpack


_torch_place = functools.lru_cache(256)(TorchPlace)
_HOST = Place(HOST)


def place_of(
    field: Field, lead: Any, device: object, stream: object, dispatches: bool
) -> tuple[Place, bool]:
    """For a call whose first sample is `lead`. Also says whether arrays on the host must go to
    that GPU, and their results back."""
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(lead, torch.Tensor)
    if is_tensor and device is None and stream is None and lead.is_cuda and not field.on_host:
        return _on_current_stream(torch, lead.get_device(), dispatches), False
    if is_tensor and (lead.is_cuda or lead.is_cpu):
        has = lead.get_device()
    else:
        has = HOST if lead is NO_SAMPLE or (gpu := gpu_of(field.name, lead)) is None else gpu
    if field.on_host and has != HOST:
        raise ValueError(f"{field.name} must be on the CPU")
    where = has if device is None else gpu_named(device, max(has, 0))
    if has not in (HOST, where):
        raise ValueError(f"{field.name} is on GPU {has}, but device is {device!r}")
    if stream is not None and where == HOST:
        raise ValueError(f"stream is for {field.name} on the GPU, and these are on the CPU")
    handle = None if stream is None else _handle_of(stream)
    if has != where and not field.on_host and lead is not NO_SAMPLE:
        return Place(where, handle or 0), True
    if torch and (is_tensor or (has != where and isinstance(device, torch.device))):
        if has != where:
            torch.cuda.init()
        if where == HOST:
            return _torch_place(HOST, 0, True, dispatches), False
        place = _on_current_stream(torch, where, dispatches and handle is None)
        if handle is None or (handle == place.stream and not getattr(lead, "requires_grad", False)):
            return place, False
        return _torch_place(where, handle, False, False), False
    if isinstance(lead, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return CupyPlace(where, handle), False
    if isinstance(lead, getattr(sys.modules.get("jax"), "Array", ())):
        return JaxPlace(where, handle or 0, lead), False
    return _HOST if where == HOST else Place(where, handle or 0), False


def _on_current_stream(torch: Any, gpu: int, dispatches: bool) -> Place:
    stream, current = torch._C._cuda_getCurrentRawStream(gpu), torch._C._cuda_getDevice()
    return _torch_place(gpu, stream, True, dispatches, gpu == current)


def gpu_named(device: object, default: int) -> int:
    if str(device) == "cpu":
        return HOST
    if not (match := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", str(device))):
        raise ValueError(f"device must be 'cpu' or 'gpu', or one such as 'cuda:1', not {device!r}")
    return int(match[1] or default)


def _handle_of(stream: Any) -> int:
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return arguments.as_int("stream", handle, 64)
