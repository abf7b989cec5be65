"""What an operator draws, without running it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._options import Plain
from ._runtime import native


def draws(
    operator: str, options: Plain, seed: int, keys: Iterable[int], size: tuple[int, int]
) -> list[Any]:
    """A tuple for each key; cpp/bindings/draws.h says what each operator's holds."""
    found: list[Any] = native().draws(operator, options, seed, list(keys), *size)
    return found


def checked(operator: str, options: Plain) -> Plain:
    """Raise ValueError now for what the operator would refuse later."""
    draws(operator, options, 0, (), (1, 1))
    return options
