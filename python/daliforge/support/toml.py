"""Read TOML that users write into frozen models, with errors that name the setting."""

import difflib
import re
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from daliforge.errors import UsageError
from daliforge.runtime.contract.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PASTE_DAMAGE = {
    "^\\s*```": "a Markdown fence; delete it",
    "\u00a0": "a no-break space; type a plain one",
    "= *[\\[{]? *[\u2018\u201c]": 'typographic quotes; type plain ones (")',
    "\r.": "a lone CR as its line end; save the file with LF or CRLF",
}


class Table(BaseModel):
    """A TOML table: frozen, with dashes in its keys, and with no unknown key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.replace("_", "-"),
        defer_build=True,
    )


T = TypeVar("T", bound=Table)


def read_toml(path: Path) -> dict[str, Any]:
    """Parse `path`, also as Windows editors save it (a BOM, UTF-16)."""
    try:
        text = decode_text(path.read_bytes())
        document: dict[str, Any] = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"Line {line} of {path} is not UTF-8.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.", _paste_damage(text)) from None
    return document


def _paste_damage(text: str) -> str:
    """What a web page or a word processor may have done to the text."""
    for number, line in enumerate(text.split("\n"), 1):
        for pattern, what in PASTE_DAMAGE.items():
            if re.search(pattern, line):
                return f"Line {number} has {what}."
    return ""


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The one of `known` that `word` may be a misspelling of."""
    return next(iter(difflib.get_close_matches(word.lower().replace("_", "-"), list(known))), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or lists them all."""
    choices = sorted(known)
    near = nearest(word, choices)
    return f"Did you mean {near!r}?" if near else f"Choose from: {', '.join(choices)}."


def check_format(document: Mapping[str, Any], newest: int, path: Path) -> None:
    """Refuse a file whose `format` a later toolkit wrote. A file without one has format 1."""
    found = document.get("format", 1)
    if isinstance(found, int) and found > newest:
        raise UsageError(
            f"{path} has format {found}; this daliforge reads up to format {newest}.",
            "Upgrade daliforge.",
        )


def parse(model: type[T], data: object, path: Path, prefix: str = "") -> T:
    """Validate `data`, which is in `path` under the dotted key `prefix`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # pydantic also calls a list too short when its items are wrong.
        errors = (one for one in error.errors() if one["type"] != "too_short" or not one["input"])
        problems = dict.fromkeys(_describe(model, prefix, one) for one in errors)
        raise UsageError("\n".join(f"{path}: {problem}" for problem in problems)) from None


def _describe(model: type[Table], prefix: str, problem: Mapping[str, Any]) -> str:
    location = problem["loc"]
    key = prefix + "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in location)
    key = key.lstrip(".").removesuffix(".[key]")
    if problem["type"] == "extra_forbidden":
        known = _keys(_table_at(model, location[:-1]))
        return f"unknown setting {key}. {suggestion(str(location[-1]), known)}"
    if problem["type"] == "missing":
        return f"{key} is missing; add it."
    if problem["type"] == "too_short":
        return f"{key}: the list is empty; add an item."
    message = problem["msg"].removeprefix("Value error, ")
    message = message.replace("a valid tuple", "a list, in [ ]")
    if problem["type"] in ("model_type", "dict_type"):
        message = "Input should be a table, in { }"
    given = problem["input"]
    choices = re.findall(r"[\w']+", problem.get("ctx", {}).get("expected", ""))
    if isinstance(given, str) and given.isdigit() and given in choices:
        message = "write the number without quotes"
    elif problem["type"] == "int_type":
        message = "write a whole number, without quotes"
    elif problem["type"] == "string_type":
        message = "write one text, in quotes"
    found = "" if isinstance(given, dict) else f" (found {given!r})"
    return f"{key}: {message}{found}."


def _keys(model: type[Table]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _table_at(model: type[Table], location: tuple[int | str, ...]) -> type[Table]:
    for at in location:
        model = next(_tables_in(_keys(model).get(str(at))), model)
    return model


def _tables_in(annotation: object) -> Iterator[type[Table]]:
    arguments = typing.get_args(annotation)
    if not arguments and isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in arguments:
        yield from _tables_in(argument)
