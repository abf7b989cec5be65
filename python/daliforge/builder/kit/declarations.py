"""What a project's operators declare, as their compiled code reported it (cpp/kit/describe.cc)."""

import json
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from ...runtime.contract.errors import UsageError

DECLARED = "declared.json"
# The wrappers' own parameters, and the arguments that DALI gives every operator.
RESERVED_FIELDS = {"device", "key", "options", "seed", "stacked", "stream", "name", "preserve"}
RESERVED_FIELDS |= {"rng", "batch_size", "bytes_per_sample_hint", "max_batch_size", "num_threads"}
RESERVED_FUNCTIONS = ("fn", "load", "plugin_path", "tests")

Role = Literal["input", "argument", "output"]


class Field(TypedDict):
    role: Role
    name: str
    help: str
    types: list[str]
    """NumPy's names, or `void`, `str` or `dtype`."""
    extent: int
    """A tensor's rank or -1, an argument's number of values, or the most that a list holds."""
    required: bool
    per_sample: bool
    list: bool
    private: bool
    default: "str | Sequence[float] | None"


class Operator(TypedDict):
    name: str
    function: str
    help: str
    in_pipeline: bool
    private: bool
    random: bool
    fields: list[Field]


def fields_of(operator: Operator, *roles: Role) -> list[Field]:
    return [field for role in roles for field in operator["fields"] if field["role"] == role]


def read_operators(build: Path, root: Path) -> list[Operator]:
    """The operators that were compiled in `build` from the project in `root`, sorted by name."""
    path = build / DECLARED
    found: dict[str, tuple[str, Operator]] = {}
    for operator in json.loads(path.read_text("utf-8", "replace")) if path.exists() else ():
        place = f"{root / operator.pop('file')}:{operator.pop('line')}"
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", operator["name"])
        function = operator["function"] = words.lower()
        for cause, fix in _mistakes(operator):
            raise UsageError(f"{place}: {cause}", fix)
        if function in found:
            cause = f"Both {found[function][0]} and {place} declare the operator {function}."
            raise UsageError(cause, "Rename one.")
        found[function] = place, operator
    return sorted((operator for _, operator in found.values()), key=lambda one: one["name"])


def _mistakes(operator: Operator) -> Iterator[tuple[str, str]]:
    """What the compiler accepts, but Python or DALI would not."""
    name, function = operator["name"], operator["function"]
    if not _is_public_name(function.lstrip("_")) or function in RESERVED_FUNCTIONS or "__" in name:
        yield f"{function!r} cannot be an operator's name.", "Rename the struct."
    for one in (field["name"] for field in operator["fields"]):
        if not _is_public_name(one) or one in RESERVED_FIELDS:
            cause = f"{one!r} cannot be a field's name: it is reserved, or is not a Python name."
            yield cause, f"Choose another in {name}."
    names = [field["name"] for field in fields_of(operator, "input", "argument")]
    for one in names:
        if names.count(one) > 1:
            yield f"{name} has two fields named {one!r}.", "Rename one."
    required = [field["required"] for field in fields_of(operator, "input")]
    if not (any(required) and fields_of(operator, "output")):
        cause = f"{name} needs a first input that is required, and at least one output."
        yield cause, "Declare them as members, with Input<...> and Output<...>."
    if required != sorted(required, reverse=True):
        yield f"{name} has a required input after an optional one.", "Put the optional inputs last."


def _is_public_name(name: str) -> bool:
    return name.isidentifier() and name[0] != "_" and not keyword.iskeyword(name)


def require_same(by_variant: Mapping[str, Sequence[Operator]]) -> None:
    """Raise unless all variants, which go by their names, declare the same."""
    facts = {variant: dict(_facts(operators)) for variant, operators in by_variant.items()}
    for (first, ours), (second, theirs) in zip(facts.items(), [*facts.items()][1:], strict=False):
        # What one lacks altogether explains the other differences, so it comes first.
        for fact in sorted(ours | theirs, key=lambda fact: fact in ours and fact in theirs):
            here, there = ours.get(fact, "absent"), theirs.get(fact, "absent")
            if here != there:
                raise UsageError(
                    f"The variants declare different operators: {fact} is {here} in {first}, but "
                    f"{there} in {second}.",
                    "One shim serves them all, so declare the same operators, fields, defaults and "
                    "help in each. Keep #if inside the functions, and call Refuse() in Setup for "
                    "what a variant cannot do.",
                )


def _facts(operators: Sequence[Operator]) -> Iterator[tuple[str, str]]:
    """(subject, value) for all that is declared. A thing comes before its details."""
    things: list[tuple[str, Mapping[str, Any]]] = []
    for operator in operators:
        name, fields = operator["name"], operator["fields"]
        things.append((f"the operator {name}", operator))
        things += [(f"the {one['role']} {one['name']!r} of {name}", one) for one in fields]
    for subject, thing in things:
        yield subject, "present"
        for key, value in thing.items():
            shown = [field["name"] for field in value] if key == "fields" else value
            yield f"the property {key!r} of {subject}", json.dumps(shown)
