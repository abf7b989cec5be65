"""What a project's operators declare, and the native module's side of the kit."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from .. import MismatchError, native

PACKAGE = __name__.rsplit(".", 3)[0]
NO_SAMPLE = object()
ANY_RANK = -1
Constants = Mapping[str, "str | list[int] | list[float]"]


class KitModule(Protocol):
    DLPACK_GPU: int

    def describe(self) -> str: ...
    def runs_on_gpu(self, name: str, /) -> bool: ...
    def samples_are_independent(self, name: str, /) -> bool: ...
    def check(self, name: str, constants: Constants, /) -> bool:
        """Also says whether the operator draws random numbers with them."""

    def run(
        self,
        name: str,
        values: dict[str, Any],
        place: Any,
        seed: int | None,
        key: Any,
        stacked: bool,
        /,
    ) -> Any: ...
    def record(self, device: int, stream: int, /) -> int: ...
    def await_event(self, device: int, event: int, /) -> None: ...
    def ignore_others_captures(self) -> None: ...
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


@functools.cache
def module() -> KitModule:
    """Jobs that build one variant each cannot compare their declarations, so this does."""
    found = cast(KitModule, native())
    compiled = {one["name"]: one["fields"] for one in json.loads(found.describe())}
    for one in _described():
        if compiled.get(one["name"]) != one["fields"]:
            raise MismatchError(
                f"The installed variant does not declare {one['name']} as the shim does.",
                "Declare the same operators and fields in every variant, and build them again.",
            )
    return found


class Field(NamedTuple):
    name: str
    type: str
    """NumPy's name for an argument's numbers, "str" or "dtype"."""
    extent: int
    """A tensor's rank, the number of an argument's values, or the most that a list holds."""
    required: bool
    on_host: bool
    per_sample: bool
    is_list: bool
    stacked: bool


class Operator(NamedTuple):
    name: str
    function: str
    inputs: list[Field]
    arguments: list[Field]
    outputs: list[Field]
    random: bool

    def lead(self, values: Mapping[str, Any]) -> tuple[Field, Any]:
        """The input that says where a call runs, and its first sample."""
        found = None
        for field in self.inputs:
            value = values.get(field.name)
            if isinstance(value, (list, tuple)):
                value = value[0] if value else NO_SAMPLE
            if value is not NO_SAMPLE and (field.required or value is not None):
                if not field.on_host:
                    return field, value
                found = found or (field, value)
        return found or (self.inputs[0], NO_SAMPLE)


@functools.cache
def operators() -> dict[str, Operator]:
    return {one["name"]: _operator_of(one) for one in _described()}


def _described() -> Any:
    """From the file that the build writes beside the wrappers, so that no binary is needed."""
    files = (
        Path(folder, "_operators", "declared.json") for folder in sys.modules[PACKAGE].__path__
    )
    return next((json.loads(file.read_bytes()) for file in files if file.is_file()), [])


def _operator_of(described: Mapping[str, Any]) -> Operator:
    traits = ("extent", "required", "on_host", "per_sample", "list", "stacked")
    inputs, arguments, outputs = (
        [
            Field(f["name"], f["types"][0], *map(f.get, traits))
            for f in described["fields"]
            if f["role"] == role
        ]
        for role in ("input", "argument", "output")
    )
    return Operator(
        described["name"], described["function"], inputs, arguments, outputs, described["random"]
    )


@functools.cache
def operator(name: str) -> Operator:
    try:
        return operators()[name]
    except KeyError:
        raise ValueError(f"this build has no operator {name}") from None
