"""The functions that cpp/operators/module.cc adds to the kit's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, cast

from ._options import Plain
from ._runtime import kit, native


class OwnFunctions(Protocol):
    USES_AVX2: bool

    def draws(
        self, name: str, constants: Plain, seed: int, keys: list[int], height: int, width: int, /
    ) -> list[Any]: ...
    def check_size(self, height: int, width: int, /) -> None: ...


def draws(
    operator: str, options: Plain, seed: int, keys: Iterable[int], size: tuple[int, int]
) -> list[Any]:
    """What an operator draws for each key, without running it. module.cc describes the tuples."""
    name = operator.capitalize()
    return cast(OwnFunctions, native()).draws(
        name, kit.constants(name, options), seed, list(keys), *size
    )


def check_size(height: int, width: int) -> None:
    """Raise ValueError for an image that the operators would refuse."""
    cast(OwnFunctions, native()).check_size(height, width)
