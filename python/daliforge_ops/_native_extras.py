"""The functions that cpp/operators/module.cc adds to the kit's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, cast

from ._options import Plain
from ._runtime import kit, native


class OwnFunctions(Protocol):
    USES_AVX2: bool
    MAX_BYTES: int
    MAX_PIXELS: int
    MAX_SIDE: int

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
    def claimed_size(self, file: bytes, /) -> tuple[int, int]: ...


def extras() -> OwnFunctions:
    return cast(OwnFunctions, native())


def draws(
    operator: str, options: Plain, seed: int, keys: Iterable[int], size: tuple[int, int]
) -> list[Any]:
    """What an operator draws for each key, without running it. module.cc describes the tuples."""
    name = operator.capitalize()
    return extras().draws(name, kit.constants(name, options), seed, list(keys), *size)
