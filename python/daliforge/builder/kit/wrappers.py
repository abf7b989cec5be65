"""Write the typed, documented Python functions of a project's operators.

`<package>/_operators/__init__.py` has the functions on arrays, and `fn.py` beside it has those for
a DALI pipeline.
"""

import ast
import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from .declarations import ARGUMENTS, INPUTS, DeclarationError, Field, Operator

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
    "stacked": ("bool = False", "Whether an array is a batch of samples, rather than one sample."),
    "device": ("Any = None", "'cpu' or 'gpu'; by default, where the inputs are."),
    "stream": ("Any = None", "By default, the current stream of the inputs' library."),
}
_PIPELINE_OPTIONS = {
    "seed": ("int | None = None", "By default, it follows from the pipeline's seed."),
    "key": ("DataNode | None = None", "A CPU node with an integer for each sample."),
}
_ELEMENTS = {"float": "float32", "double": "float64", "Half": "float16", "int": "int32"}


def render(operators: Sequence[Operator], *, stubs: bool = False) -> dict[str, str]:
    """The text of each file, by its name in FOLDER."""
    in_pipeline = [operator for operator in operators if operator.in_pipeline]
    keywords = "".join(map(_keywords, operators))
    modules = {
        "__init__": ("The operators as functions on arrays.", keywords, operators, False),
        "fn": ("The operators, for use in a DALI pipeline.", _PIPELINE_TYPES, in_pipeline, True),
    }
    return {
        f"{module}.pyi" if stubs else f"{module}.py": _HEAD.format(
            summary=summary, types=types, names=[operator.function for operator in listed]
        )
        + "".join(_function(operator, pipeline, stubs) for operator in listed)
        for module, (summary, types, listed, pipeline) in modules.items()
    }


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
    _export(fn, f"{dots}{FOLDER}.fn", [one.function for one in operators if one.in_pipeline])
    _export(package / "__init__.py", f".{FOLDER}", [one.function for one in operators])
    _export(package / "__init__.py", ".", ["fn"])


def _require_ours(package: Path) -> None:
    for path in (package / f"{FOLDER}.py", package / FOLDER / "__init__.py"):
        if path.is_file() and not path.read_bytes().startswith(b"# Written by daliforge"):
            raise DeclarationError(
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


def _keywords(operator: Operator) -> str:
    """A TypedDict of the optional arguments, for a project's function that forwards `**options`."""
    fields = [field for field in operator.of_kind("Argument", "Text") if not field.required]
    lines = "".join(f"        {one.name}: {_annotation(one, False)} | None\n" for one in fields)
    return (
        f"\n    class {operator.name}Arguments(TypedDict, total=False):\n{lines}" if lines else ""
    )


def _function(operator: Operator, pipeline: bool, stub: bool) -> str:
    inputs, arguments = operator.of_kind(*INPUTS), operator.of_kind(*ARGUMENTS)
    options = dict(_PIPELINE_OPTIONS if pipeline else _ARRAY_OPTIONS)
    if not operator.random:
        del options["seed"], options["key"]
    if inputs[0].extent is not None:
        options.pop("stacked", None)
    # On arrays, required arguments may follow the inputs by position.
    positional = [f for f in arguments if f.required and not pipeline and inputs[-1].required]
    keywords = [_parameter(field, pipeline) for field in arguments if field not in positional]
    keywords += [f"{name}: {spelling}" for name, (spelling, _) in options.items()]
    parameters = [_parameter(field, pipeline) for field in (*inputs, *positional)]
    parameters += ["*", *keywords] if keywords else []
    parameters += ["**options: Unpack[DaliOptions]"] if pipeline else []
    results = ["DataNode" if pipeline else "Any"] * len(operator.of_kind("Output"))
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"

    lines = [f"def {operator.function}(", *(f"    {one}," for one in parameters), f") -> {result}:"]
    help_text = "\n".join(_help(operator, {name: text for name, (_, text) in options.items()}))
    escaped = help_text.replace("\\", "\\\\").replace('"', '\\"')
    lines.append(textwrap.indent(f'"""{escaped}\n"""', "    "))
    if not stub:
        values = "".join(f"        {one.name!r}: {one.name},\n" for one in (*inputs, *arguments))
        rest = ", ".join(f"{name}={name}" for name in options)
        if pipeline:
            rest = "{**options, 'seed': seed, 'key': key}" if operator.random else "options"
        call = "in_pipeline" if pipeline else "on_arrays"
        lines.append(f"    _result: {result} = _kit.{call}({operator.name!r}, {{")
        lines += [f"{values}    }}, {rest})", "    return _result"]
    return "\n\n" + "\n".join(lines) + "\n"


def _parameter(field: Field, pipeline: bool) -> str:
    annotation = _annotation(field, pipeline)
    if field.required:
        return f"{field.name}: {annotation}"
    if field.default is None:
        return f"{field.name}: {annotation} | None = None"
    convert = {"float": float, "int": int, "bool": bool, "str": str}[field.type]
    several = isinstance(field.default, tuple)
    values = map(convert, field.default if isinstance(field.default, tuple) else [field.default])
    return f"{field.name}: {annotation} = {tuple(values) if several else next(values)!r}"


def _annotation(field: Field, pipeline: bool) -> str:
    varying = "DataNode" if pipeline else "Any"
    if field.kind in INPUTS:
        return varying
    one = f"{field.type} | Sequence[{field.type}]" if field.extent else field.type
    return f"{one} | {varying}" if field.kind == "PerSample" else one


def _help(operator: Operator, options: dict[str, str]) -> Iterator[str]:
    for paragraph in textwrap.dedent(operator.help).strip().splitlines():
        yield textwrap.fill(paragraph, 92)
    entries = {
        "Args": [(f.name, _described(operator, f)) for f in operator.of_kind(*INPUTS, *ARGUMENTS)]
        + list(options.items()),
        "Returns": [(f.name, _described(operator, f)) for f in operator.of_kind("Output")],
    }
    for title, listed in entries.items():
        yield f"\n{title}:"
        for name, text in listed:
            yield textwrap.fill(
                f"{name}: {text}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8
            )


def _described(operator: Operator, field: Field) -> str:
    if field.kind in ARGUMENTS:
        return field.help
    builtin = field.type in (*_ELEMENTS, "bool", "void") or field.type.endswith("_t")
    names = [field.type] if builtin else operator.types
    types = " or ".join(
        _ELEMENTS.get(one, one.removesuffix("_t")) for one in names if one != "void"
    )
    facts = ", ".join(filter(None, [types, field.extent and f"{field.extent}-D"]))
    return f"{field.help} ({facts})" if facts else field.help
