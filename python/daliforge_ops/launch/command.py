"""`python -m daliforge_ops.launch`: becomes the script, in an environment that swaps its loaders.

The swap has to reach the processes that a wrapper starts, so it travels as a `sitecustomize`
module on PYTHONPATH (see `site/`), and the chosen backend as an environment variable.
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from .. import _watch, _work_queues

BACKENDS = ("dali-gpu", "dali-cpu", "pytorch")
FLAGS = ("--data-backends", "--data-backend")
VARIABLE = "DALIFORGE_DATA_BACKEND"
SKIP_FLAG, SKIP_VARIABLE = "--skip-corrupt", "DALIFORGE_SKIP_CORRUPT"

USAGE = f"""\
usage: python -m daliforge_ops.launch SCRIPT [ARGUMENT ...] [--data-backends {"|".join(BACKENDS)}]

Runs a training script of timm or DeepLearningExamples with its loaders replaced. SCRIPT may also be
a wrapper that starts it: distributed_train.sh, multiproc.py or torchrun. The flag may stand
anywhere, and may be spelt --data-backend. The default is ${VARIABLE}, or dali-gpu.
With {SKIP_FLAG}, timm's evaluation leaves corrupt files out and counts them."""


class _UsageError(Exception):
    pass


def main(argv: list[str]) -> int:
    try:
        backend, words = _take_backend(argv)
        if words[:1] in (["-h"], ["--help"]):
            print(USAGE)
            return 0
        environment = _environment(backend)
        if SKIP_FLAG in words:
            words = [word for word in words if word != SKIP_FLAG]
            environment[SKIP_VARIABLE] = "1"
        command = _command(words, environment["PATH"])
        os.execve(command[0], command, environment)
    except (_UsageError, OSError) as error:
        print(f"error: {error}\n{USAGE.splitlines()[0]}", file=sys.stderr)
        return 2


def _take_backend(argv: list[str]) -> tuple[str, list[str]]:
    backend = os.environ.get(VARIABLE) or BACKENDS[0]
    others = []
    words = iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in FLAGS:
            backend = value if equals else next(words, "")
        else:
            others.append(word)
    if backend not in BACKENDS:
        raise _UsageError(f"The data backend must be {', '.join(BACKENDS)}; not {backend!r}.")
    return backend, others


def _environment(backend: str) -> dict[str, str]:
    site = str(Path(__file__).absolute().with_name("site"))
    others = os.environ.get("PYTHONPATH")
    path = os.environ.get("PATH", os.defpath)
    # A wrapper's `torchrun` has to be this environment's, even if that is not activated.
    programs = str(Path(sys.executable).parent)
    if shutil.which("torchrun", path=programs):
        path = programs + os.pathsep + path
    python_path = site + os.pathsep + others if others else site
    environment = {**os.environ, VARIABLE: backend, "PYTHONPATH": python_path, "PATH": path}
    if backend != "pytorch":
        _work_queues.request(environment)
        environment[_watch.LAUNCHER] = str(os.getpid())  # The script keeps it, through exec.
    return environment


def _command(words: list[str], path: str) -> list[str]:
    if not words:
        raise _UsageError("Name the script to run.")
    script, *arguments = words
    if script == "-m":
        return [sys.executable, *words]
    if not Path(script).is_file():
        program = shutil.which(script, path=path)
        if program is None:
            raise _UsageError(f"There is no script or program {script!r} in {Path.cwd()} or PATH.")
        return [program, *arguments]
    if script.endswith(".py"):
        return [sys.executable, *words]
    if os.access(script, os.X_OK):
        return [str(Path(script).absolute()), *arguments]
    return [shutil.which("bash", path=path) or "/bin/sh", *words]
