"""Write the parts of the manual that come from the code. Usage: .venv/bin/python docs/generate.py

Each part stands between `<!-- generated: NAME -->` and `<!-- end -->` in a page. With --check,
nothing is written, and the exit status is 1 if a page is out of date.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import runpy
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import typer
from typer.cli import get_docs_for_click

from daliforge.cli.main import _application
from daliforge.project.pins import Pin
from daliforge.project.settings import PlatformSettings, Settings
from daliforge.project.vendors import VendorFile
from daliforge.runtime.commands import COMMANDS
from daliforge.support.toml import Table

MODULES = ("", ".fn", ".ops", ".data", ".timm", ".convnets")
NEEDS_PYTORCH = "daliforge_ops.loading.batches.loops"  # Already at import. It has no public name.
ABSENT = ("nvidia", "torch", "torchvision")


def toolkit_commands() -> str:
    command = typer.main.get_command(_application([]))
    text = get_docs_for_click(obj=command, ctx=typer.Context(command), name="daliforge", indent=1)
    text = re.sub(r"\*\*Usage\*\*:\n\n```console\n\$ (.*)\n```", r"    \1", text)
    text = re.sub(r"\* `--help`.*\n|\*\*Commands\*\*:\n\n(\* .*\n)+", "", text)
    text = re.sub(r"\*\*(Arguments|Options)\*\*:\n", "", text)
    text = re.sub(r"(?m)^    daliforge [a-z -]*\[OPTIONS\]( COMMAND.*)?$", "", text)
    text = re.sub(r"(?m)^(\* `[^-].*\.) +\[required\]$", r"\1", text)  # The usage line says that.
    text = re.sub(r" +\[x>=\d\]|; x>=\d| range(?=>)| <list\S*>", "", text)
    return re.sub(r"\n{3,}", "\n\n", _with_shared_options(text))


def _with_shared_options(text: str) -> str:
    """Describe each option that three commands or more share once, and name it under each."""
    counts = Counter(re.findall(r"(?m)^\* `--.*\n", text))
    shared = [line for line, count in counts.items() if count > 2]
    sections = ["## Shared options\n\n" + "".join(shared)]
    for section in re.split(r"(?m)^(?=#)", text):
        lines = section.splitlines(keepends=True)
        names = ", ".join(
            f"`{line[3:].split()[0].strip('`:')}`" for line in lines if line in shared
        )
        own = "".join(line for line in lines if line not in shared).rstrip()
        sections.append(f"{own}\n\nShared options: {names}.\n" if names else f"{own}\n")
    return "\n".join(sections)


def shim_commands() -> str:
    commands = [["daliforge_ops", name] for name in (*COMMANDS, "bench")]
    commands.append(["daliforge_ops.launch"])
    return "\n".join(
        f"### `python -m {' '.join(words)}`\n\n{_fenced(_help_of(words))}" for words in commands
    )


def _help_of(words: list[str]) -> str:
    with (
        mock.patch("sys.argv", [*words, "--help"]),
        mock.patch.dict(os.environ, COLUMNS="100", NO_COLOR="1"),
        # Only a built shim has a matrix.
        mock.patch("daliforge_ops._runtime.testing.read_matrix") as read_matrix,
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        read_matrix().package = "daliforge_ops"
        try:
            runpy.run_module(words[0], run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise
    # argparse's usage line repeats the options below it.
    text = re.sub(r"(?s)\Ausage: [^\n]*\[-h\].*?\n\n", "", output.getvalue())
    text = re.sub(r"  -h, --help.*\n|\s+\(default:\s+(None|False)\)", "", text)
    # Before Python 3.13, argparse repeats the value after each spelling of an option.
    return re.sub(r"(-[\w-]+) (\S+), (--[\w-]+) \2", r"\1, \3 \2", text)


class Placeholder(ModuleType):
    """Stands for PyTorch and DALI, which `.venv` lacks. It prints as the expression for it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Placeholder(f"{self.__name__}.{name}")

    def __call__(self, *arguments: object) -> Any:
        return Placeholder(f"{self.__name__}({', '.join(map(repr, arguments))})")

    def __getitem__(self, parameters: object) -> Any:
        return self

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()

    def __repr__(self) -> str:
        return self.__name__


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not error.name or error.name.partition(".")[0] not in ABSENT:
            raise
        sys.modules[error.name] = Placeholder(error.name)
        sys.modules[error.name].__path__ = []
        return _imported(name)


def python_api() -> str:
    sys.modules[NEEDS_PYTORCH] = Placeholder(NEEDS_PYTORCH)
    parts, seen = [], set()
    described: set[str] = set()
    for module in (_imported(f"daliforge_ops{name}") for name in MODULES):
        parts.append(f"## `{module.__name__}`\n\n{inspect.getdoc(module)}\n")
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.ismodule(value) and value not in seen:
                seen.add(value)
                entry = _without_repeats(_entry(name, value), described)
                parts.append(f"### `{module.__name__}.{name}`\n\n{_fenced(entry)}")
    return "\n".join(parts)


def _without_repeats(entry: str, described: set[str]) -> str:
    """Leave out what an earlier entry says of an argument or a member in the same words."""
    entry += "\n"
    for text in re.findall(r"(?m)^ {8}(?:\w+: |[A-Z]).*\n(?: {12}.*\n)*", entry):
        if text in described:
            entry = entry.replace(text, "")
        described.add(text)
    return re.sub(r"\n {4}(Args|Returns):\n(?! {8})", "", entry)


def _entry(name: str, value: Any) -> str:
    """A signature and its docstring, followed by the public members if it is a class."""
    members = []
    if isinstance(value, property):
        head = name
    elif not inspect.isclass(value):
        head = name + _parameters(value)
    elif issubclass(value, Exception):
        head = f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
    else:
        head = f"class {name}{_parameters(value)}"
        members = [
            _entry(key, member)
            for key, member in inspect.getmembers(value)
            if not key.startswith("_") and (callable(member) or isinstance(member, property))
        ]
    body = "\n\n".join(filter(None, [inspect.getdoc(value), *members]))
    head = textwrap.fill(head, 100, subsequent_indent=" " * 8, break_on_hyphens=False)
    return f"{head}\n{textwrap.indent(body, '    ')}".rstrip()


def _parameters(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return str(inspect.Signature(plain))


def _fenced(text: str) -> str:
    return f"```text\n{text.strip()}\n```\n"


def keys_of(model: type[Table]) -> str:
    return "\n".join(["| key | default | meaning |", "|---|---|---|", *_rows(model, "")])


def _rows(model: type[Table], prefix: str) -> Iterator[str]:
    for field in model.model_fields.values():
        if isinstance(field.default, Table):
            yield from _rows(type(field.default), f"{field.alias}.")
            continue
        default = "required" if field.is_required() else ""
        if not default and field.default:
            default = f"`{json.dumps(field.default)}`"
        yield f"| `{prefix}{field.alias}` | {default} | {field.description} |"


PARTS: dict[str, Callable[[], str]] = {
    "toolkit-commands": toolkit_commands,
    "shim-commands": shim_commands,
    "python-api": python_api,
    "settings": lambda: keys_of(Settings),
    "platforms": lambda: keys_of(PlatformSettings),
    "pins": lambda: keys_of(Pin),
    "vendor": lambda: keys_of(VendorFile),
}


def main() -> int:
    check, unused, stale = sys.argv[1:] == ["--check"], dict(PARTS), []
    for page in sorted(Path(__file__).parent.glob("*.md")):
        old = page.read_text(encoding="utf-8")
        new = re.sub(
            r"(?s)(<!-- generated: (\S+) -->).*?(<!-- end -->)",
            lambda found: f"{found[1]}\n\n{unused.pop(found[2])().strip()}\n\n{found[3]}",
            old,
        )
        # White space is ignored, because each Python wraps argparse's help in its own way.
        if "".join(new.split()) != "".join(old.split()):
            stale.append(page.name)
            print(f"docs/{page.name} {'is out of date' if check else 'was updated'}.")
            if not check:
                page.write_text(new, encoding="utf-8")
    if unused:
        sys.exit(f"No page has the line <!-- generated: {next(iter(unused))} -->.")
    return 1 if check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
