"""The processes that index shards on all cores."""

from __future__ import annotations

import contextlib
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

from ..errors import DatasetError
from . import shard_index
from .shard_index import Job

_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[1:]
from {shard_index.__name__} import serve
serve()
"""


class Worker:
    """It is a new interpreter: a fork would copy the script's threads' locks, and multiprocessing
    would run the script again. It holds no lock, and ends when it finds its parent gone."""

    def __init__(self) -> None:
        # Without `site` it starts quickly. An editable install is not on the path, so it is added.
        path = [*map(str, sys.path), str(Path(__file__).parents[3])]
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _PROGRAM, *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent, which ends its workers.
        )

    def make_index(self, job: Job, report: Callable[[int], None]) -> bytes:
        jobs, answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            pickle.dump(job, jobs)
            jobs.flush()
            while isinstance(answer := pickle.load(answers), int):
                report(answer)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            self.kill()
            raise DatasetError(
                f"The process that was indexing {job.shard} ended with the status "
                f"{self._process.wait()}. If it printed no error, the node may be out of memory."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return cast(bytes, answer)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self.kill()
