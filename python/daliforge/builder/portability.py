"""Find what would keep a build from running on other machines, and name the files at fault."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from daliforge.builder.inputs import Inputs
from daliforge.builder.linked import linked_by
from daliforge.builder.local.hook.headers import arguments, compile_steps
from daliforge.errors import DaliforgeError
from daliforge.runtime.contract.gpu_apis import arch_names
from daliforge.support.process import Command, run
from daliforge.toolchain.hip import ARCH_FLAGS
from daliforge.wheel.architectures import lacking, runs_on_later_gpus, units
from daliforge.wheel.contents import BuildRoots, Library, read_library
from daliforge.wheel.elf import is_elf, mapped

NATIVE = re.compile(r"(?<![\w-])(-[\w-]*(arch|architecture|cpu)[= ]native|-xHost)\b")
LIBRARY_TARGET = re.compile(r"^(.+): \w+_(?:SHARED|MODULE)_LIBRARY_LINKER", re.MULTILINE)
# The header of an empty section that is executable but not loaded: the note by which an object asks
# for an executable stack. As bytes, it is found in static libraries too.
STACK_REQUEST = re.compile(rb"\x01\0\0\0\x04\0{15}.{8}\0{16}\x01\0{15}", re.DOTALL)


def refuse_native_flags(inputs: Inputs, build: Path) -> None:
    """The commands have every flag, however it was given."""
    ninja: Command = [inputs.tools.ninja, "-C", build, "-t"]
    targets = LIBRARY_TARGET.findall(run([*ninja, "targets", "all"]))
    built = [target for target in targets if (build / target).exists()]
    commands = run([*ninja, "commands", *built]).splitlines()
    steps = {line: line.rpartition(" -c ")[2].partition(" -o ")[0] for line in commands}
    for file in (*build.rglob("flags.make"), *build.glob("*/**/build.ninja")):  # ExternalProject's
        flags = re.findall(r"FLAGS = (.+)", file.read_text(errors="replace"))
        steps |= dict.fromkeys(flags, str(file.parent))
    for command, subject in steps.items():
        words = (word for word in arguments(command, build) if not word.startswith("-D"))
        if found := NATIVE.search(" ".join(words)):
            raise DaliforgeError(
                f"{found[0]} would tie the wheel to this machine's processor or GPU, and it would "
                f"crash on others. The flag is given for {subject[-200:]}.",
                "Name the oldest that it must run on, as in -march=x86-64-v3, or turn off the "
                "dependency's option for it. In CMakeLists.txt, if(DALIFORGE_EDITABLE) keeps a "
                "flag for editable installs.",
            )


def refuse_lost_flags(inputs: Inputs, build: Path) -> None:
    """A project that sets CMAKE_HIP_FLAGS anew loses what an architecture needs to be right."""
    for arch in sorted(ARCH_FLAGS.keys() & set(inputs.variant.arch)):
        flags = " ".join(ARCH_FLAGS[arch])
        for step in compile_steps(inputs.tools.ninja, build):
            if f"--offload-arch={arch}" in step["command"] and flags not in step["command"]:
                raise DaliforgeError(
                    f"{step['file']} was compiled for {arch} without {flags}, so it may compute "
                    "wrong results.",
                    "Append to CMAKE_HIP_FLAGS instead of setting it, or use `device-flags`.",
                )


def refuse_stack_code(inputs: Inputs, build: Path) -> None:
    """We link without an executable stack, so code that really needs one would crash."""
    for name, file in _linked_files(inputs, build):
        if STACK_REQUEST.search(file.read_bytes()):
            raise DaliforgeError(
                f"{name} needs an executable stack, which glibc 2.41 and later refuse a library.",
                "Do not take the address of a nested function. In assembly, leave the x flag out "
                "of .note.GNU-stack.",
            )


def without_ptx(inputs: Inputs, build: Path, libraries: Iterable[Path]) -> list[str]:
    """Those of `libraries` that would not run on GPUs after the declared ones."""
    return [
        library.name
        for path, library in _with_gpu_code(libraries)
        if not all(
            runs_on_later_gpus(unit, inputs.variant.ptx)
            for unit in units(library, is_third_party=not path.is_relative_to(build.parent))
        )
    ]


def lacking_architectures(inputs: Inputs, build: Path, libraries: Iterable[Path]) -> list[str]:
    """A sentence for each linked file whose code is in `libraries`, and lacks an architecture."""
    faulty: dict[bytes, str] = {}
    for path, library in _with_gpu_code(libraries):
        with mapped(path) as data:
            for part in (*library.parts, *library.relocatable):
                if missing := lacking(part.code, inputs.variant.arch):
                    faulty[data[part.start : part.end]] = arch_names(missing)
    contents = ((name, file.read_bytes()) for name, file in _linked_files(inputs, build) if faulty)
    found = ((name, faulty[code]) for name, data in contents for code in faulty if code in data)
    return [f"{name} has no code for {missing}." for name, missing in dict.fromkeys(found)]


def _with_gpu_code(paths: Iterable[Path]) -> Iterator[tuple[Path, Library]]:
    for path in (one for one in paths if one.is_file() and is_elf(one)):
        if b"_fatbin\0" in path.read_bytes():
            yield path, read_library(path.name, path, BuildRoots())


def _linked_files(inputs: Inputs, build: Path) -> Iterator[tuple[str, Path]]:
    """The compiled objects and the static libraries, each with a name that its author knows."""
    for step in compile_steps(inputs.tools.ninja, build):
        if (file := build / step["output"]).exists():
            yield step["file"], file
    yield from ((one.name, one) for one in linked_by(inputs, build).files if one.suffix == ".a")
