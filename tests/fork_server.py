"""Run `daliforge` in a fork of a process that has imported it.

The tests give about a thousand commands, and the imports take longer than most of those do.
"""

import atexit
import gc
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


class ForkServer(threading.local):
    """Each thread has its own server, which ends when its pipe is closed."""

    process = None

    def __init__(self, env):
        self.env = env

    def can_run(self, env):
        return _read_at_start(env) == _read_at_start(self.env)

    def run(self, arguments, cwd, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # A server whose answer was never read, because a test timed out, is not used again.
        process, self.process = self.process, None
        process = process or subprocess.Popen([sys.executable, __file__], env=self.env, **pipes)
        with tempfile.TemporaryDirectory() as folder:
            outputs = [f"{folder}/stdout", f"{folder}/stderr"]
            umask = re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[1]
            request = [arguments, os.fspath(Path(cwd or "").absolute()), env, umask, outputs]
            print(json.dumps(request), file=process.stdin, flush=True)
            status, self.process = int(process.stdout.readline()), process
            texts = [Path(one).read_text("utf-8", "replace") for one in outputs]
        return subprocess.CompletedProcess(["daliforge", *arguments], status, *texts)


def _leave(status):
    """The last of the exit handlers. Taking the modules apart would double a command's time."""
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*status)


def _serve():
    atexit.register(_leave, status := [])
    from daliforge.cli.main import COMMANDS, main
    from daliforge.support.toml import Table

    for name in COMMANDS:
        importlib.import_module(f"daliforge.cli.{name.replace('-', '_')}")
    for model in Table.__subclasses__():
        model.model_rebuild()
    gc.freeze()
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        sys.argv[1:], cwd, env, umask, outputs = json.loads(line)
        for number, path in enumerate([os.devnull, *outputs]):
            os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
        os.chdir(cwd)
        os.umask(int(umask, 8))
        os.environ.clear()
        os.environ.update(env)
        try:
            sys.exit(main())
        except SystemExit as end:
            status.append(end.code or 0)
            raise


if __name__ == "__main__":
    del sys.path[0]  # The toolkit must not import the tests' folders, such as `wheel`.
    _serve()
