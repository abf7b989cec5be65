"""What tests of every area share: the command line, and clean environments."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from daliforge.support.paths import cache_root

ROOT = Path(__file__).resolve().parents[1]
PYTHON_TAG = f"cp{sys.version_info.major}{sys.version_info.minor}"


def run(*command, cwd=None, env=None, status=0):
    """Run a program with `env` added to the environment. `status=None` takes any exit status."""
    done = subprocess.run(
        [os.fspath(word) for word in command],
        cwd=cwd,
        env={**os.environ, **{name: os.fspath(value) for name, value in (env or {}).items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    output = f"{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    assert status in (None, done.returncode), f"exit {done.returncode} from {command}\n{output}"
    return done


def daliforge(*arguments, **options):
    return run(sys.executable, "-m", "daliforge", *arguments, **options)


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", *arguments, **options)


@dataclass(frozen=True)
class Env:
    """A virtual environment. `links` are folders of wheels that `install` looks in."""

    root: Path
    links: tuple = ()

    @classmethod
    def create(cls, root, links=(), pip=False):
        uv("venv", "-q", "--python", sys.executable, root)
        env = cls(root, tuple(links))
        if pip:
            env.install("pip")
        return env

    @property
    def python(self):
        return self.root / "bin" / "python"

    def install(self, *requirements):
        links = [f"--find-links={folder}" for folder in self.links]
        # uv remembers such wheels by their path, which an earlier run may have used too.
        folders = [folder for folder in self.links if not folder.is_relative_to(cache_root())]
        built = {wheel.name.split("-")[0] for folder in folders for wheel in folder.glob("*.whl")}
        fresh = [f"--refresh-package={name}" for name in built]
        flags = ("-q", "--python", self.python, f"--excludes={ROOT}/tests/excluded_packages.txt")
        uv("pip", "install", *flags, *links, *fresh, *requirements)

    def run(self, *arguments, cwd=None, **options):
        return run(self.python, *arguments, cwd=cwd or self.root, **options)
