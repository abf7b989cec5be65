"""Run a program that may hang or crash."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..contract.errors import UsageError

TIMEOUT_VARIABLE = "DALIFORGE_PROBE_TIMEOUT"
DEFAULT_TIMEOUT = 10.0


class Output(NamedTuple):
    text: str = ""
    failure: str | None = None
    """How it hung or crashed. An error status does not count, since the text says more."""
    status: int | None = None


class Runner:
    """After one program has hung, the next ones get less time: they ask the same driver."""

    def __init__(self) -> None:
        given = os.environ.get(TIMEOUT_VARIABLE) or str(DEFAULT_TIMEOUT)
        try:
            self.timeout = float(given)
        except ValueError:
            self.timeout = 0.0
        if not 0 < self.timeout <= 86400:
            raise UsageError(
                f"{TIMEOUT_VARIABLE} is {given!r}.", "Set it to a number of seconds, such as 30."
            )

    def run(self, command: Sequence[str | Path]) -> Output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError:
            return Output()
        try:
            text = process.communicate(timeout=self.timeout)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            waited, self.timeout = self.timeout, min(self.timeout, 2.0)
            return Output(failure=f"gave no answer in {waited:g} s")
        finally:
            _abandon(process)
        if process.returncode < 0:
            return Output(
                failure=f"crashed ({signal.strsignal(-process.returncode)})",
                status=process.returncode,
            )
        return Output(text, status=process.returncode)


def _abandon(process: "subprocess.Popen[bytes]") -> None:
    """A process stuck in the kernel survives SIGKILL, so it is not waited for long."""
    if process.returncode is None:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(0.5)
    if process.stdout:
        process.stdout.close()
