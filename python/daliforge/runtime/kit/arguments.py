"""Convert Python values to the plain form of an operator's arguments.

Only types and shapes are checked here. The operator checks ranges and names.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from operator import index
from typing import Any

from .declared import Field, Operator, operator

DALI_TYPES = {"float32": "FLOAT", "float64": "FLOAT64", "float16": "FLOAT16", "bool": "BOOL"}
DALI_TYPES |= {
    f"{sign}int{bits}": f"{sign.upper()}INT{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)
}
_NUMPY_NAMES = {theirs: ours for ours, theirs in DALI_TYPES.items()} | {"bool_": "bool"}


def refuse_unknown(name: str, values: Mapping[str, Any]) -> None:
    known = {field.name for field in (*operator(name).inputs, *operator(name).arguments)}
    if unknown := [key for key in values if key not in known]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")


def given_arguments(declared: Operator, values: Mapping[str, Any]) -> Iterator[tuple[Field, Any]]:
    """The arguments that were given. One that is None keeps its default."""
    refuse_unknown(declared.name, values)
    for field in declared.arguments:
        if (value := values.get(field.name)) is not None:
            yield field, value
        elif field.required:
            raise TypeError(f"the argument {field.name} is required")


def constant(field: Field, value: Any) -> Any:
    """A string, or a list of numbers."""
    if field.type == "str":
        return as_text(field.name, value)
    if field.type == "dtype":
        return as_type_name(field.name, value)
    several = field.is_list or field.extent > 1
    return [_number(field, one) for one in (flat(value) if several else [value])]


def plain(name: str, argument: str, value: Any, count: int) -> tuple[Any, bool]:
    """A constant or all samples' numbers, and which of the two it is."""
    declared = operator(name)
    (field,) = (one for one in declared.arguments if one.name == argument)
    if varies(field, value):
        return _for_each_sample(declared, field, value, count), True
    return constant(field, value), False


def keys_of(key: Any) -> list[int]:
    several = isinstance(key, Iterable) and not hasattr(key, "ndim")
    return [as_int("key", one, 64) for one in (key if several else flat(key))]


def varies(field: Field, value: Any) -> bool:
    """Whether `value` has an entry for each sample."""
    if not (field.per_sample and is_several(value)):
        return False
    return field.extent == 1 or len(value) == 0 or is_several(value[0])


def _for_each_sample(declared: Operator, field: Field, value: Any, count: int) -> list[Any]:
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
        samples = declared.inputs[0].name if declared.inputs[0].name.endswith("s") else "samples"
        raise ValueError(f"{name} needs one entry for each of {count} {samples}, not {given}")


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
    number = index(value)
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise ValueError(f"{name} must fit a signed {bits}-bit integer, not {number}")
    return number


def as_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    return value


def as_type_name(name: str, dtype: object) -> str:
    """NumPy's name for a type of NumPy, PyTorch, JAX or DALI, or for a name."""
    spelt = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    found = _NUMPY_NAMES.get(spelt, spelt.removeprefix("torch."))
    if found not in (*DALI_TYPES, "bfloat16"):
        raise ValueError(f"{name} {spelt} is not supported: give a type such as 'float16'")
    return found


def given_seed(seed: int | None) -> int | None:
    """None where the caller left the choice open, which DALI spells -1."""
    number = -1 if seed is None else as_int("seed", seed, 64)
    if number < -1:
        raise ValueError(f"seed must be 0 or more, or None, not {number}")
    return None if number == -1 else number


def _number(field: Field, value: Any) -> float:
    if field.type.startswith("float"):
        return as_float(field.name, value)
    if field.type != "bool":
        return as_int(field.name, value, 64 if field.type == "int64" else 32)
    if is_several(value) or value not in (False, True):
        raise TypeError(f"{field.name} must be True or False, not {value!r}")
    return bool(value)
