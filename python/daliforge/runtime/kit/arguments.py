"""Convert Python values to the plain form of an operator's arguments.

Only types and shapes are checked here. The operator checks ranges and names.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from .declared import Field, Operator


def given_arguments(declared: Operator, values: Mapping[str, Any]) -> Iterator[tuple[Field, Any]]:
    """The arguments that were given. One that is None keeps its default."""
    known = {field.name for field in (*declared.inputs, *declared.arguments)}
    if unknown := [name for name in values if name not in known]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    for field in declared.arguments:
        if (value := values.get(field.name)) is not None:
            yield field, value
        elif field.required:
            raise TypeError(f"the argument {field.name} is required")


def given_inputs(declared: Operator, values: Mapping[str, Any]) -> list[tuple[Field, Any]]:
    """The inputs up to the last that is given. A required one is passed on even if it is None."""
    inputs = [(field, values.get(field.name)) for field in declared.inputs]
    while inputs[-1][1] is None and not inputs[-1][0].required:
        inputs.pop()
    return inputs


def constant(field: Field, value: Any) -> Any:
    """A string, or a list of numbers."""
    if field.type == "str":
        return as_text(field.name, value)
    return [_number(field, one) for one in (flat(value) if field.extent > 1 else [value])]


def varies(field: Field, value: Any) -> bool:
    """Whether `value` has an entry for each sample."""
    if not (field.per_sample and is_several(value)):
        return False
    return field.extent == 1 or len(value) == 0 or is_several(value[0])


def for_each_sample(declared: Operator, field: Field, value: Any, count: int) -> list[Any]:
    """A flat list of all samples' numbers."""
    if field.extent == 1:
        numbers = flat(value)
        require_one_each(declared, field.name, len(numbers), count)
    else:
        rows = [flat(row) for row in (value.tolist() if hasattr(value, "tolist") else value)]
        require_one_each(declared, field.name, len(rows), count)
        if wrong := [len(row) for row in rows if len(row) != field.extent]:
            raise ValueError(
                f"{field.name} must hold {field.extent} values for each sample, not {wrong[0]}"
            )
        numbers = [number for row in rows for number in row]
    return [_number(field, number) for number in numbers]


def require_one_each(declared: Operator, name: str, given: int, count: int) -> None:
    if given != count:
        raise ValueError(
            f"{name} needs one entry for each of {count} {declared.samples}, not {given}"
        )


def flat(value: Any) -> list[Any]:
    """The numbers of a sequence or of an array of any shape, or a number alone."""
    if getattr(value, "ndim", 0):
        return list(value.reshape(-1).tolist())
    return list(value) if is_several(value) else [value]


def is_several(value: object) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def as_float(name: str, value: Any) -> float:
    if getattr(value, "ndim", 0) and math.prod(value.shape) == 1:
        value = value.item()
    if not hasattr(value, "__float__") or is_several(value):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def as_int(name: str, value: Any, bits: int = 32) -> int:
    if not isinstance(value, int) and not (hasattr(value, "__index__") and len(flat(value)) == 1):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise ValueError(f"{name} must fit a signed {bits}-bit integer, not {number}")
    return number


def as_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    return value


def given_seed(seed: int | None) -> int | None:
    """None where the caller left the choice open, which DALI spells -1."""
    number = -1 if seed is None else as_int("seed", seed, 64)
    if number < -1:
        raise ValueError(f"seed must be 0 or more, or None, not {number}")
    return None if number == -1 else number


def _number(field: Field, value: Any) -> float:
    if field.type == "float32":
        return as_float(field.name, value)
    if field.type != "bool":
        return as_int(field.name, value, 64 if field.type == "int64" else 32)
    if is_several(value) or value not in (False, True):
        raise TypeError(f"{field.name} must be True or False, not {value!r}")
    return bool(value)
