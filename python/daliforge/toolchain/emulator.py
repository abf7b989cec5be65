"""Run another processor's programs, and its Python, under QEMU without binfmt or root."""

import shlex
from pathlib import Path
from typing import TextIO

from daliforge.errors import UsageError
from daliforge.toolchain import conda
from daliforge.toolchain.base import pins
from daliforge.toolchain.python import conda_python


def emulator(cpu: str, log: TextIO | None) -> list[str]:
    """The start of a command that runs a program for `cpu`."""
    if f"qemu-{cpu}" not in pins()["conda"]:
        raise UsageError(f"No emulator is pinned for {cpu}.", f"Use an {cpu} machine.")
    qemu = conda.environment(f"qemu-{cpu}", log).prefix
    return [
        str(qemu / "bin" / f"qemu-execve-{cpu}"),
        *("-L", str(qemu / f"{cpu}-conda-linux-gnu" / "sysroot")),
        *("-E", "CUDA_VISIBLE_DEVICES="),  # An emulated program cannot load the GPU's driver.
    ]


def write_emulated_environment(folder: Path, python: str, cpu: str, log: TextIO | None) -> None:
    """Make `folder` a virtual environment whose `bin/python` is a script that starts QEMU.

    Python takes that script for its own executable, so its child processes are emulated too.
    """
    command = emulator(cpu, log)
    prefix = conda_python(python, log, cpu)
    command += ["-E", f"LD_LIBRARY_PATH={prefix / 'lib'}"]
    program = shlex.quote(str(prefix / "bin" / f"python{python}"))
    script = folder / "bin" / "python"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} -0 "$0" {program} "$@"\n')
    script.chmod(0o755)
    (folder / "lib" / f"python{python}" / "site-packages").mkdir(parents=True, exist_ok=True)
    settings = f"home = {prefix / 'bin'}\ninclude-system-site-packages = false\n"
    (folder / "pyvenv.cfg").write_text(settings)
