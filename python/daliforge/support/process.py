"""Run other programs, with their output in a log."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError
from daliforge.support.passwords import TOKEN

Command = Sequence[str | os.PathLike[str]]
# A password may hold a slash that its owner forgot to encode. A port is not a password.
LOGIN = re.compile(r"://(?:[^/\s\"]+|[^/\s\":@]+:(?!\d+/)[^\s\"]*)@")


def redacted(text: str) -> str:
    """`text` without the credentials of its URLs."""
    return TOKEN.sub(r"\1/t/****", LOGIN.sub("://****@", text))


class CommandError(DaliforgeError):
    """A program failed. `output` has all that it printed."""

    def __init__(self, command: Command, status: int, output: str) -> None:
        tail = "\n".join(output.strip().splitlines()[-8:])
        super().__init__(f"{Path(command[0]).name} failed with status {status}:\n{tail}")
        self.output = output


def run(
    command: Command,
    *,
    log: TextIO | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> str:
    """Run `command` without a shell, and return its output, which `log` gets as it comes."""
    words = [os.fspath(word) for word in command]
    if log:
        print("$", redacted(shlex.join(words)), file=log, flush=True)
    try:
        process = subprocess.Popen(
            words,
            cwd=cwd,
            env=env,
            pass_fds=pass_fds,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except (FileNotFoundError, PermissionError) as error:
        raise DaliforgeError(
            f"Cannot run {words[0]}: {error.strerror}.", f"Install {Path(words[0]).name}."
        ) from None
    lines = []
    with process:
        for line in map(redacted, process.stdout or ()):
            lines.append(line)
            if log:
                log.write(line)
                log.flush()
    output = "".join(lines)
    if process.returncode:
        raise CommandError(words, process.returncode, output)
    return output
