"""One call's images, with the outputs made for them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._runtime import native
from .device_array import TYPES
from .places import Gpu, place_of
from .views import View, view_of

FrameShape = Callable[[int, int], tuple[int, int, int]]


class Block(NamedTuple):
    """Samples of one shape, as cpp/bindings/inputs.h reads them. Strides are in bytes."""

    address: int
    samples: int
    frames: int
    height: int
    width: int
    channels: int
    sample_stride: int
    frame_stride: int
    row_stride: int
    pixel_stride: int
    channel_stride: int
    output: int
    output_stride: int


class Batch:
    """An NHWC or NFHWC array, or a list of HWC or FHWC arrays of any sizes."""

    def __init__(self, images: Any, stream: Any) -> None:
        self._listed = isinstance(images, list | tuple)
        arrays = images if self._listed else [images]
        self.place = place_of(arrays, stream)
        self.gpu = self.place if isinstance(self.place, Gpu) else None
        self._views = [view_of(array, self.place.stream) for array in arrays]
        for view in self._views:
            self._check(view.shape)
        self.count = len(arrays) if self._listed else self._views[0].shape[0]

    def prepare(self, frame_shape: FrameShape, dtype: str = "uint8") -> tuple[Any, list[Block]]:
        """The output, in the form that the images came in, and the blocks that lead to it."""
        outputs, blocks = [], []
        for view in self._views:
            *outer, height, width, _ = view.shape
            frame = frame_shape(height, width)
            output, address = self.place.empty((*outer, *frame), dtype)
            outputs.append(output)
            blocks.append(self._block(view, address, math.prod(frame) * TYPES[dtype][1] // 8))
        return outputs if self._listed else outputs[0], blocks

    def _block(self, view: View, output: int, frame_bytes: int) -> Block:
        shape, strides = list(view.shape), list(view.strides)
        if self._listed:
            shape, strides = [1, *shape], [0, *strides]
        if len(shape) == 4:
            shape.insert(1, 1)
            strides.insert(1, 0)
        return Block._make((view.address, *shape, *strides, output, shape[1] * frame_bytes))

    def _check(self, shape: tuple[int, ...]) -> None:
        if len(shape) + self._listed not in (4, 5):
            wanted = "HWC or FHWC in a list" if self._listed else "NHWC or NFHWC"
            raise ValueError(f"images must be {wanted}, not of shape {shape}")
        *_, height, width, channels = shape
        if channels != 3:
            raise ValueError(
                f"images must have 3 channels (RGB) in their last dimension, not shape {shape}"
            )
        # Before an output is made for it.
        native().check_size(height, width)
