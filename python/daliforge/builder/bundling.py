"""Bundle the shared libraries that a wheel needs, under private names, with auditwheel repair."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO

from daliforge.builder.inputs import Inputs
from daliforge.builder.linked import linked_by, refuse_other_abi
from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.values import CUDA_LIBRARIES
from daliforge.support.process import run
from daliforge.toolchain.cuda_libraries import uses_sdk
from daliforge.wheel import manylinux
from daliforge.wheel.elf import is_elf, needed_by, read_elf


@dataclass(frozen=True)
class Bundle:
    libraries: tuple[Path, ...] = ()
    """The files to copy into the wheel."""
    folders: tuple[Path, ...] = ()
    """Where auditwheel finds them."""


def plan_bundle(inputs: Inputs, native: Path, build: Path) -> Bundle:
    """Find the libraries that `native` needs and that manylinux, DALI and the requirements lack."""
    ours = [path for path in sorted(native.rglob("*")) if path.is_file() and is_elf(path)]
    provided = [*_provided_elsewhere(inputs), *manylinux.system_libraries(inputs.variant.processor)]
    needed = {name for path in ours for name in needed_by(path)} - {path.name for path in ours}
    _refuse_undeclared(inputs, needed)
    if all(any(fnmatchcase(name, pattern) for pattern in provided) for name in needed):
        return Bundle()

    from auditwheel.lddtree import ldd, load_ld_paths
    from auditwheel.libc import Libc

    folders = linked_by(inputs, build).folders
    libraries: dict[str, Path] = {}
    for path in ours:
        searched = {**load_ld_paths(Libc.GLIBC), "env": list(map(str, folders))}
        tree = ldd(path, ldpaths=searched, exclude=frozenset(provided))
        _refuse_undeclared(inputs, set(tree.libraries))
        for name, library in tree.libraries.items():
            if library.realpath is not None:
                libraries[name] = library.realpath.resolve()
            elif not name.startswith("libpython"):  # auditwheel drops the link to that one.
                raise DaliforgeError(
                    f"{path.name} needs {name}, which cannot be bundled because it was not found.",
                    "Name its folder with target_link_directories(), or add its package to "
                    "tool.daliforge.libraries.",
                )
    libraries = {name: at for name, at in libraries.items() if not at.is_relative_to(native)}
    called = {name for path in ours for name in read_elf(path).imports if name.startswith("_Z")}
    direct = (at for name, at in libraries.items() if name in needed)
    refuse_other_abi(inputs, (at for at in direct if called & read_elf(at).exports))
    return Bundle(tuple(sorted(set(libraries.values()))), folders)


def repair(inputs: Inputs, wheel: Path, bundle: Bundle, log: TextIO) -> Path:
    """The wheel with the libraries in `<distribution>.libs/`. Its tag is left as it is."""
    variant = inputs.variant
    options = [f"--plat={manylinux.newest(variant.processor)}", "--only-plat"]
    if variant.is_cross:  # auditwheel accepts only this machine's policies by name.
        system = manylinux.system_libraries(variant.processor) - {"libc.so.6"}
        options = ["--plat=auto", *(f"--exclude={name}" for name in sorted(system))]
    options += ["--no-update-tags", "--disable-isa-ext-check", "--zip-compression-level=0"]
    options += ["--strip"] if inputs.request.strips else []
    options += [f"--exclude={pattern}" for pattern in _provided_elsewhere(inputs)]
    linker = run([inputs.toolchain.host.path, "-print-prog-name=ld"]).strip()
    programs = [str(inputs.tools.patchelf.parent), str(Path(linker).parent), *os.get_exec_path()]
    env = {name: value for name, value in os.environ.items() if not name.startswith("AUDITWHEEL_")}
    env["PATH"] = os.pathsep.join(folder for folder in programs if folder != ".")
    env["AUDITWHEEL_LD_LIBRARY_PATH"] = os.pathsep.join(map(str, bundle.folders))
    out = wheel.parent / "repaired"
    run(
        [sys.executable, "-m", "auditwheel", "repair", *options, "-w", out, wheel], log=log, env=env
    )
    return next(out.glob("*.whl"))


def _provided_elsewhere(inputs: Inputs) -> list[str]:
    """The libraries that DALI, the driver, a vendor's SDK or NVIDIA's own wheels provide."""
    variant = inputs.variant
    names: Sequence[str] = inputs.request.project.settings.cuda_libraries
    starts = [*variant.sdk_libraries]
    if uses_sdk(variant):
        names, starts = list(CUDA_LIBRARIES), [*starts, "libcudart.so"]
    starts += [f"lib{name}" for name in names]
    return [*manylinux.PROVIDED, *(f"{start}*" for start in starts)]


def _refuse_undeclared(inputs: Inputs, needed: set[str]) -> None:
    declared = inputs.request.project.settings.cuda_libraries
    for name in () if uses_sdk(inputs.variant) else sorted(set(CUDA_LIBRARIES) - set(declared)):
        if found := [one for one in sorted(needed) if one.startswith(f"lib{name}")]:
            raise UsageError(
                f"The operators link to {found[0]}, which a wheel must not bundle.",
                f'Add "{name}" to tool.daliforge.cuda-libraries, so that the wheel requires it.',
            )
