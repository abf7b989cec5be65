"""Run git on a scratch copy of a few files."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from daliforge.errors import DaliforgeError
from daliforge.patching.draft import File, Files, decode, encode, read_file, write_files


def git(*arguments: str, files: Files, stdin: str = "") -> tuple[int, str, Files]:
    """Return the status, the output and the resulting files. git sees no repository or settings."""
    if not (program := shutil.which("git")):
        raise DaliforgeError("Patching needs git, which is not on PATH.", "Install git.")
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= dict.fromkeys(["GIT_DIR", "HOME", "XDG_CONFIG_HOME"], os.devnull)
    env |= {"GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
    command = [program, *arguments]
    with tempfile.TemporaryDirectory(prefix="daliforge-") as cwd:
        write_files(Path(cwd), {name: file for name, file in files.items() if file})
        done = subprocess.run(command, input=encode(stdin), cwd=cwd, env=env, capture_output=True)
        after = {name: read_file(Path(cwd, name)) for name in files}
    return done.returncode, decode(done.stdout + done.stderr), after


def render_diff(name: str, before: File | None, after: File | None) -> str:
    sides = {f"a/{name}": before, f"b/{name}": after}
    paths = [path if file else os.devnull for path, file in sides.items()]
    return git("diff", "--no-index", "--no-prefix", "--text", *paths, files=sides)[1]
