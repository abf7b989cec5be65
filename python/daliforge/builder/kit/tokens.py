"""Just enough of C++'s lexical rules to read an operator's declaration."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<skip>//(?:\\\n|[^\n])*|/\*.*?\*/|^[ \t]*\#(?:\\\n|[^\n])*|\s)
    |(?P<raw>R"(?P<mark>[^\s()]*)\((?P<body>.*?)\)(?P=mark)")
    |(?P<string>"(?:\\.|[^"\\\n])*")
    |(?P<number>\.?\d(?:[eEpP][+-]|[\w.'])*)
    |(?P<word>[^\W\d]\w*)
    |(?P<other>'(?:\\.|[^'\\\n])+'|::|.)""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_CLOSING = {"(": ")", "{": "}", "[": "]", "<": ">"}


class Token(NamedTuple):
    kind: str
    text: str
    """A string literal's value, or any other token's spelling."""
    line: int

    def is_(self, *spellings: str) -> bool:
        return self.kind != "string" and self.text in spellings


def tokens_of(source: str) -> Iterator[Token]:
    """The tokens of `source`, without comments and preprocessor lines."""
    line = 1
    for match in _TOKEN.finditer(source):
        if match["raw"]:
            yield Token("string", match["body"], line)
        elif match["string"]:
            yield Token("string", re.sub(r"\\(.)", _unescaped, match[0][1:-1], flags=re.S), line)
        elif match.lastgroup != "skip":
            yield Token(match.lastgroup or "", match[0], line)
        line += match[0].count("\n")


def _unescaped(match: re.Match[str]) -> str:
    known = {"n": "\n", "t": "\t", "\n": "", '"': '"', "'": "'", "\\": "\\"}
    return known.get(match[1], match[0])


def closing(tokens: Sequence[Token], start: int) -> int:
    """The position of the bracket that closes the one at `start`, or the end."""
    opening, depth = tokens[start].text, 0
    for position in range(start, len(tokens)):
        depth += tokens[position].is_(opening) - tokens[position].is_(_CLOSING[opening])
        if depth == 0:
            return position
    return len(tokens)


def items(tokens: Sequence[Token], start: int) -> list[list[Token]]:
    """The contents of the bracket at `start`, split at its top-level commas."""
    found: list[list[Token]] = [[]]
    position, end = start + 1, closing(tokens, start)
    while position < end:
        last = closing(tokens, position) if tokens[position].is_("(", "{", "[") else position
        if tokens[position].is_(","):
            found.append([])
        else:
            found[-1] += tokens[position : last + 1]
        position = last + 1
    return [item for item in found if item]


def literal(tokens: Sequence[Token]) -> object:
    """The value of strings, a number, a quotient of reals or a list of numbers. Otherwise None."""
    if all(token.kind == "string" for token in tokens):
        return "".join(token.text for token in tokens)
    if tokens[0].is_("{"):
        values = tuple(literal(item) for item in items(tokens, 0))
        return None if None in values else values
    text = "".join(token.text for token in tokens).replace("'", "")
    if text in ("true", "false"):
        return text == "true"
    number = r"(-?(?:0|[1-9]\d*|(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d+)?))[fF]?"
    if not (match := re.fullmatch(f"{number}(?:/{number})?", text)):
        return None
    value, divisor = (ast.literal_eval(part or "1") for part in match.groups())
    if match[2] is None:
        return value
    return value / divisor if divisor and float in (type(value), type(divisor)) else None
