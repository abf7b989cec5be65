"""Records a call of a kit operator, of any project, on deferred images."""

from __future__ import annotations

import math
from typing import Any

import torch
from PIL import Image

from .images import image_of, recordable
from .methods import fits
from .pixels import Kind, Root, root_of
from .tables import levels
from .tensors import Cell, rendered, tensor_in
from .values import Output, Picture, Value, compute


class OperatorCall:
    def __init__(self, request: Any, pictures: dict[str, Picture]) -> None:
        """`request` is a `_runtime.kit.images.Request`, and `pictures` has its inputs."""
        self.request = request
        self.inputs = {name: rendered(picture) for name, picture in pictures.items()}
        self.shapes = {name: (*one.shape[1:], one.shape[0]) for name, one in pictures.items()}
        self.stage: int = 1 + max(root_of(one.pixels).stage for one in pictures.values())
        self._computed: list[torch.Tensor] | None = None

    def computed(self) -> list[torch.Tensor]:
        if self._computed is None:
            inputs = {
                name: compute(one).view(self.shapes[name]) for name, one in self.inputs.items()
            }
            (self._computed,) = self.request.run([self.request], [inputs])
        return self._computed


class Given(Root):
    """An image that an operator gives."""

    __slots__ = ("channels", "value")

    def __init__(self, value: Value, size: tuple[int, int], channels: int, stage: int) -> None:
        super().__init__(Kind.GIVEN, size, stage)
        self.value, self.channels = value, channels

    def _compute(self) -> Image.Image:
        mode = "L" if self.channels == 1 else "RGB"
        return Image.frombytes(mode, self.size, compute(self.value).numpy().tobytes())


def record_call(call: Any) -> list[Any] | None:
    """The outputs of a `_runtime.kit.images.Call`, or None if it has to run now."""
    pictures = {}
    for name, image in call.images.items():
        if not (pixels := recordable(image)):
            return None
        pictures[name] = Picture(pixels, levels(len(image.getbands())), planar=False)
    recorded = OperatorCall(call.request, pictures)
    results: list[Any] = []
    for number, (shape, dtype, mode) in enumerate(call.request.outputs(recorded.shapes)):
        if None in shape or mode == "RGBA" or (mode and not fits(shape[:2])):
            return None
        value = Value(Output(recorded, number), getattr(torch, dtype), math.prod(shape))
        if mode:
            given = Given(value, (shape[1], shape[0]), len(mode), recorded.stage)
            results.append(image_of(given, mode))
        else:
            stride = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            results.append(tensor_in(Cell(value), shape, stride))
    return results
