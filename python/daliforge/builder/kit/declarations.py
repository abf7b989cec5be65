"""Read the operators that a project declares with <daliforge/operator.h>.

They are read from the source text, not from a compiled library, because the shim must depend only
on the project's files. Only the wrappers' signatures and help come from here. At run time,
arguments are checked against the compiled declaration.
"""

import keyword
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...runtime.contract.text import decode_text
from .tokens import Token, closing, items, literal, tokens_of

MACROS = ("DALIFORGE_OPERATOR", "DALIFORGE_ARRAY_FUNCTION")
SUFFIXES = (".cc", ".cpp", ".cxx", ".cu")
INPUTS = ("Input", "HostInput")
ARGUMENTS = ("Argument", "PerSample", "Text")
# The wrappers' own parameters, and the arguments that DALI gives every operator.
RESERVED_FIELDS = {
    "device",
    "key",
    "options",
    "seed",
    "stacked",
    "stream",
    "name",
    "preserve",
    "rng",
}
RESERVED_FIELDS |= {"batch_size", "bytes_per_sample_hint", "max_batch_size", "num_threads"}
RESERVED_FUNCTIONS = ("fn", "load", "plugin_path", "tests")
_PYTHON_TYPES = {"bool": "bool", "float": "float", "int": "int", "int32_t": "int", "int64_t": "int"}


@dataclass(frozen=True)
class Field:
    kind: str
    name: str
    help: str
    type: str
    """An argument's type in Python, or a tensor's element type in C++."""
    extent: str | None
    """The rank, or the number of values, as it is spelled."""
    required: bool
    default: object
    """None if it is not a literal. The compiled default then applies."""


@dataclass(frozen=True)
class Operator:
    name: str
    help: str
    types: tuple[str, ...]
    fields: tuple[Field, ...]
    random: bool
    in_pipeline: bool

    @property
    def function(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", self.name).lower()

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]


class _ParseError(Exception):
    def __init__(self, at: Token, cause: str, fix: str) -> None:
        self.line, self.cause, self.fix = at.line, cause, fix


class DeclarationError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix


def operators_of(files: Iterable[Path]) -> list[Operator]:
    """The operators that `files` declare, sorted by name."""
    found: dict[str, tuple[Path, Operator]] = {}
    for path in files:
        for operator in operators_in(path):
            first, known = found.setdefault(operator.function, (path, operator))
            if known is not operator:
                raise DeclarationError(
                    f"Both {first} and {path} declare the operator {operator.function}.",
                    "Rename one, or leave its file out of tool.daliforge.sources.",
                )
    return [found[function][1] for function in sorted(found)]


def operators_in(path: Path) -> list[Operator]:
    source = re.sub(r"\r\n?", "\n", decode_text(path.read_bytes(), "replace"))
    if not any(macro in source for macro in MACROS):
        return []
    tokens = list(tokens_of(source))
    try:
        return [
            _operator(tokens, position)
            for position, token in enumerate(tokens[:-1])
            if token.is_(*MACROS) and tokens[position + 1].is_("(")
        ]
    except _ParseError as error:
        raise DeclarationError(f"{path}, line {error.line}: {error.cause}", error.fix) from None


def _operator(tokens: Sequence[Token], position: int) -> Operator:
    macro, parts = tokens[position], items(tokens, position + 1)
    summary = literal(parts[1]) if len(parts) > 1 else None
    if not isinstance(summary, str) or len(parts[0]) != 1:
        raise _ParseError(
            macro,
            f"{macro.text} needs the name of a struct and a string literal.",
            f'Write {macro.text}(Name, "What it does."); in the namespace of the struct.',
        )
    members = list(_members(_body(tokens, parts[0][0])))
    fields = [_field(member) for member in members if member[0].is_(*INPUTS, *ARGUMENTS, "Output")]
    operator = Operator(
        name=parts[0][0].text,
        help=summary,
        types=tuple(part[-1].text for part in parts[2:]),
        fields=tuple(fields),
        random=any(member[0].is_("Random") for member in members),
        in_pipeline=macro.is_(MACROS[0]),
    )
    _check(operator, macro)
    return operator


def _body(tokens: Sequence[Token], name: Token) -> Sequence[Token]:
    for position, token in enumerate(tokens[:-2]):
        if token.is_("struct", "class") and tokens[position + 1].is_(name.text):
            start = position + 2 + tokens[position + 2].is_("final")
            if tokens[start].is_("{"):
                return tokens[start + 1 : closing(tokens, start)]
    raise _ParseError(
        name,
        f"this file does not define the struct {name.text}, or the struct has a base class.",
        "Define it here with all its fields, because the Python wrappers are generated from them.",
    )


def _members(body: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """The tokens of each data member, without a leading `const` or namespace."""
    start = position = 0
    while position < len(body):
        token = body[position]
        if token.is_("{", "("):
            position = closing(body, position)
        if token.is_(";", "{", "(", ":"):
            member = body[start : position + 1]
            while len(member) > 2 and (member[1].is_("::") or member[0].is_("::", "const")):
                member = member[1:]
            if len(member) > 1 and not token.is_("("):
                yield member
            start = position + 1
        position += 1


def _field(member: Sequence[Token]) -> Field:
    kind = member[0].text
    parameters = items(member, 1) if member[1].is_("<") else []
    brace = next((at for at, token in enumerate(member) if token.is_("{")), None)
    parts = [] if brace is None else items(member, brace)
    name, summary = (literal(parts[at]) if 2 <= len(parts) <= 3 else None for at in (0, -1))
    if not (isinstance(name, str) and isinstance(summary, str)):
        raise _ParseError(
            member[0],
            f"this {kind} needs a name and a help text, as string literals.",
            'Write {"name", "Help."} after it, or {"name", default, "Help."}.',
        )
    if (
        not name.isidentifier()
        or name[0] == "_"
        or keyword.iskeyword(name)
        or name in RESERVED_FIELDS
    ):
        cause = f"{name!r} cannot be a field's name: it is reserved, or is not a Python name."
        raise _ParseError(member[0], cause, "Choose another.")
    element = parameters[0][-1].text if parameters else "str"
    if kind in ARGUMENTS and parameters:
        if element not in _PYTHON_TYPES:
            cause = f"the argument {name} cannot be of type {element}."
            raise _ParseError(member[0], cause, "Use bool, int, int64_t or float.")
        element = _PYTHON_TYPES[element]
    extent = "".join(token.text for token in parameters[1]) if len(parameters) > 1 else None
    if (extent and extent.endswith("kAnyRank")) or (kind in ARGUMENTS and extent == "1"):
        extent = None
    default = literal(parts[1]) if len(parts) == 3 else None
    if default is not None and (kind in INPUTS or isinstance(default, str) != (kind == "Text")):
        cause = f"the default of {name} is not of its type."
        raise _ParseError(
            member[0],
            cause,
            "The default is a string for Text, numbers for an argument, and kOptional for an "
            "input.",
        )
    return Field(kind, name, summary, element, extent, len(parts) == 2, default)


def _check(operator: Operator, at: Token) -> None:
    inputs = operator.of_kind(*INPUTS)
    if not (inputs and inputs[0].required and operator.of_kind("Output")):
        cause = f"{operator.name} needs a first input that is required, and at least one output."
        raise _ParseError(at, cause, "Declare them as members, with Input<...> and Output<...>.")
    required = [field.required for field in inputs]
    if required != sorted(required, reverse=True):
        cause = f"{operator.name} has a required input after an optional one."
        raise _ParseError(at, cause, "Put the optional inputs last.")
    names = [field.name for field in operator.of_kind(*INPUTS, *ARGUMENTS)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise _ParseError(at, f"{operator.name} has two fields named {twice[0]!r}.", "Rename one.")
    function = operator.function
    if keyword.iskeyword(function) or function in RESERVED_FUNCTIONS or "__" in operator.name:
        raise _ParseError(at, f"{function!r} cannot be an operator's name.", "Rename the struct.")
