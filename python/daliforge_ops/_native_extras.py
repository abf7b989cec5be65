"""The functions that cpp/operators/module.cc adds to the kit's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol, cast

from ._options import Plain
from ._runtime import kit, native


class Reading(Protocol):
    """One batch of a `Reader`. cpp/operators/load/bindings.h describes both."""

    def is_ready(self) -> bool: ...
    def outcomes(self) -> bytes: ...
    def decode(self, place: Any, first: int, end: int, pixels: int, damaged: int, /) -> object: ...
    def ticket(self) -> int: ...


class Reader(Protocol):
    def start(
        self,
        places: tuple[bytes, ...],
        rows: bytes,
        decodes: bool,
        resize: dict[str, Any] | None,
        seed: int,
        /,
    ) -> Reading: ...
    def concurrency(self) -> int: ...
    def latency(self) -> float: ...


class OwnFunctions(Protocol):
    USES_AVX2: bool
    MAX_BYTES: int
    MAX_PIXELS: int
    MAX_SIDE: int
    PART_BYTES: int
    Reader: Callable[[int, int], Reader]
    Reading: type[Reading]

    def draws(
        self, name: str, constants: Plain, seed: int, keys: list[int], height: int, width: int, /
    ) -> list[Any]: ...
    def replay(
        self,
        place: Any,
        nodes: bytearray,
        count: int,
        files: int,
        tables: int,
        damaged: int,
        addresses: list[int],
        /,
    ) -> object: ...
    def is_decodable(self, file: bytes, width: int, height: int, /) -> bool: ...
    def reason_to_refuse(self, file: bytes, /) -> str | None: ...
    def jpeg_header_length(self, file: bytes, /) -> int: ...
    def claimed_size(self, file: bytes, /) -> tuple[int, int]: ...


def extras() -> OwnFunctions:
    return cast(OwnFunctions, native())


def draws(
    operator: str, options: Plain, seed: int, keys: Iterable[int], size: tuple[int, int]
) -> list[Any]:
    """What an operator draws for each key, without running it. module.cc describes the tuples."""
    name = operator.capitalize()
    return extras().draws(name, kit.constants(name, options), seed, list(keys), *size)
