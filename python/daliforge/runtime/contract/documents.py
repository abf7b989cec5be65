"""Convert between JSON documents and the named tuples that describe them.

A field is a key. A field with a default is an optional key, and unknown keys are ignored, so that
adding such a field needs no new format number.
"""

from collections.abc import Mapping
from types import UnionType
from typing import Any, TypeVar

T = TypeVar("T")


class LaterFormatError(ValueError):
    """A later release wrote the document."""


def to_document(value: tuple[object, ...], format_number: int) -> dict[str, Any]:
    return {"format": format_number, **encode(value)}


def from_document(kind: type[T], document: object, newest: int) -> T:
    """Raises `ValueError`, whose message names the first key that is wrong."""
    found = decode(int, decode(dict, document).get("format", 1), "format")
    if found > newest:
        raise LaterFormatError(f"it has format {found}, and this release reads up to {newest}")
    return decode(kind, document)


def encode(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, tuple) else value


def decode(kind: type[T], value: object, key: str = "") -> T:
    decoded: T = _decode(kind, value, key)
    return decoded


def _decode(kind: Any, value: object, key: str) -> Any:
    if type(value) is kind or kind is Any:
        return value
    origin = getattr(kind, "__origin__", None)
    if isinstance(kind, UnionType):
        # Only the first member may be a tuple or a mapping, as in `Dali | None`.
        return value if type(value) in kind.__args__ else _decode(kind.__args__[0], value, key)
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(kind.__args__[0], item, key) for item in value)
    if origin is Mapping and isinstance(value, dict):
        return {at: _decode(kind.__args__[1], item, f"{key}.{at}") for at, item in value.items()}
    if hasattr(kind, "_fields") and isinstance(value, dict):
        fields = {
            name: _decode(field, value.get(name), f"{key}.{name}")
            for name, field in kind.__annotations__.items()
            if name in value or name not in kind._field_defaults
        }
        return kind(**fields)
    raise ValueError(f"{key.lstrip('.') or 'the document'} is missing or has the wrong type")
