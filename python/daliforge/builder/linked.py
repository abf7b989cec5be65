"""The libraries that a build linked to, and whether their C++ ABI is DALI's."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from daliforge.builder.inputs import Inputs
from daliforge.errors import DaliforgeError
from daliforge.support.process import run

LIBRARY = re.compile(r"[^-].*\.(a|so(\.\d+)*)")
NEW_ABI, OLD_ABI = re.compile(rb"St7__cxx11|B5cxx11"), re.compile(rb"_ZNK?Ss\w")
UNDEFINED = re.compile(r"undefined reference to [`'](?:[\w:]*::)?(\w+)(?:\[abi:cxx11\])?\(")


@dataclass(frozen=True)
class Linked:
    files: tuple[Path, ...]
    folders: tuple[Path, ...]
    """Where the shared libraries are, and those that they need in turn."""


def linked_by(inputs: Inputs, build: Path) -> Linked:
    """The linked libraries, read from Ninja's link commands."""
    commands = run([inputs.tools.ninja, "-C", build, "-t", "commands"]).splitlines()
    words = [word for line in commands if " -shared " in line for word in shlex.split(line)]
    text = re.sub(r"\n(-L|-l)\n", r"\n\1", "\n".join(words))
    folders = [build / one for one in re.findall(r"(?m)^-L(.+)", text)]
    for listed in re.findall(r"(?m)^-Wl,-rpath-link,(.+)", text):
        folders += [build / one for one in listed.split(":")]
    files = [build / word for word in words if LIBRARY.fullmatch(word)]
    for name in re.findall(r"(?m)^-l(.+)", text):
        files += [folder / f"lib{name}{suffix}" for folder in folders for suffix in (".so", ".a")]
    files = [file for file in dict.fromkeys(files) if file.is_file()]
    folders += [file.resolve().parent for file in files if file.suffix != ".a"]
    first = [inputs.libraries / "lib"] if inputs.libraries else []
    everywhere = [*first, *folders, *inputs.toolchain.host.library_folders]
    return Linked(tuple(files), tuple(dict.fromkeys(everywhere)))


def refuse_other_abi(inputs: Inputs, libraries: Iterable[Path]) -> None:
    """Raise if one of `libraries`, whose C++ functions the operators call, has the other ABI."""
    dalis = inputs.facts["cxx11_abi"]
    for library in libraries:
        content = library.read_bytes()
        theirs = 1 if NEW_ABI.search(content) else 0 if OLD_ABI.search(content) else dalis
        if theirs != dalis:
            raise DaliforgeError(
                f"{library.name} was compiled with _GLIBCXX_USE_CXX11_ABI={theirs}, and DALI "
                f"{inputs.variant.dali.version} with {dalis}, so they cannot share C++ types.",
                "Compile that library in the project, with FetchContent for example, or use its C "
                f"interface, or do not build for {inputs.variant.target}.",
            )


def explain_undefined(inputs: Inputs, build: Path, output: str) -> None:
    """Raise if a function that the linker could not find is in a library of the other ABI."""
    names = {f"{len(name)}{name}".encode() for name in UNDEFINED.findall(output)}
    if names:
        files = (one for one in linked_by(inputs, build).files if one.parent != inputs.tree.lib)
        refuse_other_abi(inputs, (f for f in files if any(map(f.read_bytes().__contains__, names))))
