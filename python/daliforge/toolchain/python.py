"""Find, or provision, the Python that a wheel is built for."""

import functools
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError
from daliforge.project.choose import running_python
from daliforge.project.values import processor
from daliforge.support.files import ensure_folder, file_sha256, key_of
from daliforge.support.paths import cache_root, user_path
from daliforge.support.process import run
from daliforge.toolchain import conda

PROBE = """\
import json, sys, sysconfig
names = "INCLUDEPY", "EXT_SUFFIX", "MULTIARCH"
print(json.dumps([sys._base_executable, *map(sysconfig.get_config_var, names)]))
"""
SYMBOL = re.compile(rb"\b_?Py\w+")
SYMBOL_OPTIONS = "python-symbols.txt"
"""A file beside the headers, with linker options that allow only Python's undefined symbols."""


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    """The base interpreter, since a virtual environment may be a temporary one of pip's."""
    module_suffix: str
    headers: Path
    """A copy of its headers in the cache, named after a hash of their contents."""


@functools.cache
def _on_this_machine(version: str) -> Interpreter | None:
    found = (_probe(candidate, version) for candidate in _candidates(version))
    return next(filter(None, found), None)


def interpreter(version: str, log: TextIO | None = None) -> Interpreter:
    """A CPython `version` with headers: this machine's if it has one, else conda-forge's."""
    if found := _on_this_machine(version):
        return found
    fix = f"Install Python {version} with its headers, and put python{version} on PATH."
    try:
        prefix = conda_python(version, log)
    except DaliforgeError as error:
        raise DaliforgeError(error.cause, f"{fix}\nOr: {error.fix}") from error
    if found := _probe(prefix / "bin" / "python", version):
        return found
    raise DaliforgeError(f"conda-forge's Python {version} does not run here.", fix)


def cross_interpreter(version: str, cpu: str, log: TextIO | None = None) -> Interpreter:
    """This machine's Python to run the build, with the headers and module names of `cpu`'s."""
    own = interpreter(version, log)
    include = conda_python(version, log, cpu) / "include" / f"python{version}"
    suffix = own.module_suffix.replace(processor(), cpu)
    return Interpreter(own.executable, suffix, _copy_headers(include, ""))


def conda_python(version: str, log: TextIO | None = None, cpu: str | None = None) -> Path:
    """The prefix of conda-forge's CPython. For another `cpu`, it also has the C++ runtime."""
    specs = [conda_spec(version), *(["libstdcxx"] if cpu else [])]
    return conda.environment(f"python-{version}", log, specs=specs, cpu=cpu).prefix


def conda_spec(version: str) -> str:
    """From 3.13 on, the build string distinguishes the ordinary and free-threaded interpreters."""
    build = "cpython" if int(version[2:]) < 13 else f"cp{version.replace('.', '')}"
    return f"python {version}.* *_{build}"


def _candidates(version: str) -> Iterator[Path]:
    if version == running_python():
        yield Path(sys.executable)
    home = user_path("~")
    pyenv = Path(os.environ.get("PYENV_ROOT") or home / ".pyenv")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python")
    # pyenv's shims are slow and fail for inactive versions, so its folders are searched below.
    for folder in map(Path, os.get_exec_path()):
        if folder != pyenv / "shims":
            yield folder / f"python{version}"
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True)
    yield from sorted(uv.glob(f"cpython-{version}.*/bin/python{version}"), reverse=True)


def _probe(candidate: Path, version: str) -> Interpreter | None:
    """None unless `candidate` is an ordinary CPython of this version, with its headers."""
    if not os.access(candidate, os.X_OK):
        return None
    try:
        answer = run([candidate, "-I", "-c", PROBE]).splitlines()[-1]
        executable, include, suffix, multiarch = json.loads(answer)
    except (DaliforgeError, ValueError, IndexError):
        return None
    headers = Path(include)
    ordinary = suffix.startswith(f".cpython-{version.replace('.', '')}-")
    if not ordinary or not (headers / "Python.h").is_file():
        return None
    return Interpreter(Path(executable), suffix, _copy_headers(headers, multiarch or ""))


def _copy_headers(include: Path, multiarch: str) -> Path:
    files = {path.relative_to(include).as_posix(): path for path in sorted(include.rglob("*.h"))}
    # Debian's pyconfig.h forwards to a folder that the pinned compiler's sysroot lacks.
    real_config = include.parent / multiarch / include.name / "pyconfig.h"
    if real_config.is_file():
        files["pyconfig.h"] = real_config

    def fill(folder: Path) -> None:
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        names = {one for path in files.values() for one in SYMBOL.findall(path.read_bytes())}
        options = (b"--ignore-unresolved-symbol=%s\n" % name for name in sorted(names))
        (folder / SYMBOL_OPTIONS).write_bytes(b"".join(options))

    key = key_of(SYMBOL_OPTIONS, {name: file_sha256(path) for name, path in files.items()})
    return ensure_folder(cache_root() / "toolchains" / f"headers-{include.name}-{key[:8]}", fill)
