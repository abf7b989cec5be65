"""The native module's side of the kit, as <daliforge/module.h> defines it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, cast

from .. import native

ANY_RANK = -1
Constants = Mapping[str, "str | list[int] | list[float]"]


class KitModule(Protocol):
    DLPACK_GPU: int

    def describe(self, name: str, /) -> tuple[str, list[Any], bool, str | None]: ...
    def check(self, name: str, constants: Constants, /) -> None: ...
    def run(self, name: str, constants: Constants, batch: Any, place: Any, /) -> list[Any]: ...
    def address_of(self, buffer: object, /) -> int: ...
    def allocate(self, device: int, size: int, /) -> int: ...
    def free(self, device: int, address: int, /) -> None: ...
    def copy_and_wait(
        self, device: int, to: int, source: int, size: int, to_device: bool, stream: int, /
    ) -> None: ...
    def await_stream(self, device: int, waiter: int, producer: int, /) -> None: ...
    def read_dlpack(
        self, capsule: object, /
    ) -> tuple[int, int, int, list[int], list[int] | None]: ...
    def lend_dlpack(
        self,
        owner: object,
        address: int,
        device: int,
        code: int,
        bits: int,
        shape: Sequence[int],
        /,
    ) -> object: ...


def module() -> KitModule:
    return cast(KitModule, native())


class Field(NamedTuple):
    role: str
    name: str
    type: str
    """NumPy's name for an element, or "str"."""
    extent: int
    """A tensor's rank, or the number of an argument's values."""
    required: bool
    on_host: bool
    per_sample: bool


class Operator(NamedTuple):
    package: str
    name: str
    inputs: list[Field]
    arguments: list[Field]
    outputs: list[Field]
    random: bool
    gpu_device: str | None
    """DALI's name for where it runs on the GPU: "gpu", "mixed", or None if it does not."""

    @property
    def samples(self) -> str:
        """What messages call the samples: "images" if that is the first input."""
        return self.inputs[0].name if self.inputs[0].name.endswith("s") else "samples"


@functools.cache
def operator(name: str) -> Operator:
    package, rows, random, gpu_device = module().describe(name)
    fields = [Field(*row) for row in rows]
    inputs, arguments, outputs = (
        [field for field in fields if field.role == role]
        for role in ("input", "argument", "output")
    )
    return Operator(package, name, inputs, arguments, outputs, random, gpu_device)
