"""Write the typed, documented Python functions of a project's operators.

`<package>/_operators/__init__.py` has the functions on arrays, and `fn.py` beside it has those for
a DALI pipeline. `declared.json` has the declarations, which the runtime reads without the binary.
"""

import ast
import json
import math
import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...runtime.contract.errors import UsageError
from .declarations import DECLARED, Field, Operator, Role, fields_of

FOLDER = "_operators"
_HEAD = '''\
# Written by daliforge from the operators' C++ declarations. `daliforge wrappers` writes it again.
# fmt: off
# ruff: noqa
"""{summary}"""

from __future__ import annotations

from .._runtime import kit as _kit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TypedDict
{types}
__all__ = {names}
'''
_PIPELINE_TYPES = """
    from nvidia.dali.data_node import DataNode
    from typing_extensions import Unpack

    class DaliOptions(TypedDict, total=False):
        device: str
        name: str
        preserve: bool
        bytes_per_sample_hint: int
"""
_ARRAY_OPTIONS = {
    "seed": ("int | None = None", "Without a seed, each call draws anew."),
    "key": ("Iterable[int] | None = None", "An integer for each sample; by default 0, 1, 2, ..."),
    "stacked": ("bool = False", "Whether an array is a batch, or a list gives stacked results."),
    "device": ("Any = None", "'cpu' or 'gpu'; by default, where the inputs are."),
    "stream": ("Any = None", "By default, the current stream of the inputs' library."),
}
_PIPELINE_OPTIONS = {
    "seed": ("int | None = None", "By default, it follows from the pipeline's seed."),
    "key": ("DataNode | None = None", "A CPU node with an integer for each sample."),
}
_PYTHON_TYPES = {"int32": "int", "int64": "int", "float32": "float", "float64": "float"}
_PYTHON_TYPES |= {"bool": "bool", "str": "str", "dtype": "object"}


def render(operators: Sequence[Operator], *, stubs: bool = False) -> dict[str, str]:
    """The text of each file, by its name in FOLDER."""
    in_pipeline = [operator for operator in operators if operator["in_pipeline"]]
    keywords = "".join(map(_keywords, operators))
    modules = {
        "__init__": ("The operators as functions on arrays.", keywords, operators, False),
        "fn": ("The operators, for use in a DALI pipeline.", _PIPELINE_TYPES, in_pipeline, True),
    }
    files = {
        f"{module}.pyi" if stubs else f"{module}.py": _HEAD.format(
            summary=summary, types=types, names=_public(listed)
        )
        + "".join(_function(operator, pipeline, stubs) for operator in listed)
        for module, (summary, types, listed, pipeline) in modules.items()
    }
    return files if stubs else {DECLARED: _document(operators), **files}


def _document(operators: Sequence[Operator]) -> str:
    """JSON with a line for each field, since a project may commit it."""
    texts = (
        json.dumps({**one, "fields": []}).replace('"fields": []', f'"fields": [\n  {fields}\n]')
        for one in operators
        for fields in [",\n  ".join(map(json.dumps, one["fields"]))]
    )
    return "[" + ",\n".join(texts) + "]\n"


def _public(operators: Sequence[Operator]) -> list[str]:
    return [operator["function"] for operator in operators if not operator["private"]]


def write_wrappers(operators: Sequence[Operator], package: Path) -> list[Path]:
    """Bring the wrappers in a package's source up to date. Returns the files that changed."""
    _require_ours(package)
    files = {package / FOLDER / name: text for name, text in render(operators).items()}
    changed = [path for path, text in files.items() if not _has_text(path, text)]
    for path in changed:
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.part")  # Other ranks may be importing it.
        draft.write_text(files[path], encoding="utf-8")
        draft.replace(path)
    return changed


def add_wrappers(operators: Sequence[Operator], package: Path) -> None:
    """Write wrappers and stubs into a copy of the package, and export any that it lacks."""
    if not operators:
        return
    _require_ours(package)
    shutil.rmtree(package / FOLDER, ignore_errors=True)
    (package / FOLDER).mkdir()
    for name, text in {**render(operators), **render(operators, stubs=True)}.items():
        (package / FOLDER / name).write_text(text, encoding="utf-8")
    (package / "py.typed").touch()
    fn = package / "fn" / "__init__.py" if (package / "fn").is_dir() else package / "fn.py"
    dots = "." * len(fn.relative_to(package).parts)
    _export(fn, f"{dots}{FOLDER}.fn", _public([one for one in operators if one["in_pipeline"]]))
    _export(package / "__init__.py", f".{FOLDER}", _public(operators))
    _export(package / "__init__.py", ".", ["fn"])


def _require_ours(package: Path) -> None:
    for path in (package / f"{FOLDER}.py", package / FOLDER / "__init__.py"):
        if path.is_file() and not path.read_bytes().startswith(b"# Written by daliforge"):
            raise UsageError(
                f"The package has its own {FOLDER}, where the operators' wrappers belong.",
                "Rename that module.",
            )


def _export(module: Path, source: str, names: Sequence[str]) -> None:
    module.touch()
    try:
        tree = ast.parse(module.read_bytes())
    except (SyntaxError, ValueError):
        return  # Importing the module reports that, with its line.
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    bound = {alias.asname or alias.name for node in imports for alias in node.names}
    bound |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    assigned = (one for node in tree.body if isinstance(node, ast.Assign) for one in node.targets)
    bound |= {target.id for target in assigned if isinstance(target, ast.Name)}
    with module.open("a") as file:
        file.writelines(f"\nfrom {source} import {n} as {n}\n" for n in names if n not in bound)


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text("utf-8", "replace") == text


def _shown(operator: Operator, *roles: Role) -> list[Field]:
    return [field for field in fields_of(operator, *roles) if not field["private"]]


def _keywords(operator: Operator) -> str:
    """A TypedDict of the optional arguments, for a project's function that forwards `**options`."""
    lines = "".join(
        f"        {field['name']}: {_annotation(field, False)} | None\n"
        for field in _shown(operator, "argument")
        if not field["required"] and not field["per_sample"]
    )
    head = f"\n    class {operator['name']}Arguments(TypedDict, total=False):\n"
    return head + lines if lines else ""


def _function(operator: Operator, pipeline: bool, stub: bool) -> str:
    inputs, arguments = _shown(operator, "input"), _shown(operator, "argument")
    options = dict(_PIPELINE_OPTIONS if pipeline else _ARRAY_OPTIONS)
    if not operator["random"]:
        del options["seed"], options["key"]
    # On arrays, required arguments may follow the inputs by position.
    by_position = not pipeline and all(field["required"] for field in inputs)
    positional = [field for field in arguments if field["required"] and by_position]
    keywords = [_parameter(field, pipeline) for field in arguments if field not in positional]
    keywords += [f"{name}: {spelling}" for name, (spelling, _) in options.items()]
    parameters = [_parameter(field, pipeline) for field in (*inputs, *positional)]
    parameters += ["*", *keywords] if keywords else []
    parameters += ["**options: Unpack[DaliOptions]"] if pipeline else []
    results = ["DataNode" if pipeline else "Any"] * len(fields_of(operator, "output"))
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"

    listed = (f"    {one}," for one in parameters)
    lines = [f"def {operator['function']}(", *listed, f") -> {result}:"]
    help_text = "\n".join(_help(operator, {name: text for name, (_, text) in options.items()}))
    escaped = help_text.replace("\\", "\\\\").replace('"', '\\"')
    lines.append(textwrap.indent(f'"""{escaped}\n"""', "    "))
    if not stub:
        names = (field["name"] for field in (*inputs, *arguments))
        values = "".join(f"        {name!r}: {name},\n" for name in names)
        rest = ", ".join(f"{name}={name}" for name in options)
        if pipeline:
            rest = "{**options, 'seed': seed, 'key': key}" if operator["random"] else "options"
        call = "in_pipeline" if pipeline else "on_arrays"
        lines.append(f"    _result: {result} = _kit.{call}({operator['name']!r}, {{")
        lines += [f"{values}    }}, {rest})", "    return _result"]
    return "\n\n" + "\n".join(lines) + "\n"


def _parameter(field: Field, pipeline: bool) -> str:
    parameter, default = f"{field['name']}: {_annotation(field, pipeline)}", field["default"]
    if field["required"]:
        return parameter
    if default is None:
        return f"{parameter} | None = None"
    if isinstance(default, str):
        return f"{parameter} = {default!r}"
    values = [_literal(value, field["types"][0]) for value in default]
    if not field["list"] and field["extent"] == 1:
        return f"{parameter} = {values[0]}"
    return f"{parameter} = ({', '.join(values)}{',' * (len(values) == 1)})"


def _literal(value: float, element: str) -> str:
    if not math.isfinite(value):
        return f"float('{value}')"
    return repr(bool(value) if element == "bool" else value)


def _annotation(field: Field, pipeline: bool) -> str:
    varying = "DataNode" if pipeline else "Any"
    if field["role"] == "input":
        return varying
    one = " | ".join(dict.fromkeys(_PYTHON_TYPES[element] for element in field["types"]))
    if field["list"]:
        return f"Sequence[{one}]"
    given = f"{one} | Sequence[{one}]" if field["extent"] > 1 else one
    return f"{given} | {varying}" if field["per_sample"] else given


def _help(operator: Operator, options: dict[str, str]) -> Iterator[str]:
    for paragraph in textwrap.dedent(operator["help"]).strip().splitlines():
        yield textwrap.fill(paragraph, 92)
    entries = {
        "Args": [
            *map(_described, _shown(operator, "input", "argument")),
            *(f"{name}: {text}" for name, text in options.items()),
        ],
        "Returns": list(map(_described, _shown(operator, "output"))),
    }
    for title, listed in entries.items():
        yield f"\n{title}:"
        for entry in listed:
            yield textwrap.fill(entry, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)


def _described(field: Field) -> str:
    types = "" if "void" in field["types"] else " or ".join(field["types"])
    facts = ", ".join(filter(None, [types, f"{field['extent']}-D" * (field["extent"] >= 0)]))
    is_tensor = field["role"] != "argument"
    return f"{field['name']}: {field['help']}{f' ({facts})' if facts and is_tensor else ''}"
