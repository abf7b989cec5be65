"""Gather all that one variant is compiled from: toolchain, DALI tree, patches and Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from daliforge.builder.request import Request
from daliforge.errors import UsageError
from daliforge.patching.series import load_series
from daliforge.project.lock import Lock
from daliforge.project.variants import Variant
from daliforge.source.fetch import DaliWheel, fetch_dali
from daliforge.source.tree import PatchedTree, dali_facts, patched_tree, pristine_tree
from daliforge.toolchain import cuda_libraries
from daliforge.toolchain.base import Toolchain
from daliforge.toolchain.emulator import emulator
from daliforge.toolchain.libraries import provide_libraries
from daliforge.toolchain.python import Interpreter, cross_interpreter, interpreter
from daliforge.toolchain.resolve import resolve
from daliforge.toolchain.tools import Tools, build_tools


@dataclass(frozen=True)
class Inputs:
    request: Request
    variant: Variant
    toolchain: Toolchain
    tools: Tools
    python: Interpreter
    dali: DaliWheel
    facts: Mapping[str, Any]
    tree: PatchedTree
    cuda: Sequence[Path]
    """Folders with the headers and libraries that complete the pinned CUDA toolkit."""
    libraries: Path | None
    """The prefix with the project's conda-forge packages."""
    emulator: Sequence[str]
    """The command that runs a cross-built program. It is empty for this machine's processor."""


def gather(request: Request, variant: Variant, stage: Callable[[str], None], log: TextIO) -> Inputs:
    project = request.project
    lock = Lock(project.lock_path, request.locked)
    for_compiler = (variant.compiler, *variant.vendor.data.toolchain.patches)
    patches = load_series(project.patch_folders(variant.vendor.name, *for_compiler))

    with request.network.in_force():
        # The toolchain comes first: a variant whose SDK is absent downloads nothing.
        stage("toolchain")
        toolchain = resolve(variant, log)
        tools = build_tools(log)
        if variant.is_cross:
            python = cross_interpreter(variant.python, variant.processor, log)
            qemu = emulator(variant.processor, log)
        else:
            python, qemu = interpreter(variant.python, log), []
        cuda = cuda_libraries.provide(variant, toolchain, project.settings.cuda_libraries, log)
        libraries = provide_libraries(project.settings.libraries, lock, variant.processor, log)

        stage("fetch")
        dali = fetch_dali(variant.dali, lock, variant.python, log)
        pristine = pristine_tree(dali)
        facts = dali_facts(pristine)
        _check_against_pin(variant, dali.path, facts)

    stage("patch")
    tree = patched_tree(pristine, patches, variant.dali)
    for patch in tree.patches:
        print(f"{patch['name']}: {patch['status']}", file=log)
    log.write(tree.notes)
    return Inputs(
        request, variant, toolchain, tools, python, dali, facts, tree, cuda, libraries, qemu
    )


def _check_against_pin(variant: Variant, wheel: Path, facts: Mapping[str, Any]) -> None:
    """A plugin with the wrong ABI flag links and installs, and then crashes the interpreter."""
    pinned = variant.dali.pin.cxx11_abi
    if pinned is not None and pinned != facts["cxx11_abi"]:
        raise UsageError(
            f"The pin says cxx11-abi = {pinned}, but {wheel.name} has {facts['cxx11_abi']}.",
            "Correct the pin, or leave the key out.",
        )
