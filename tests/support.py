"""What tests of every area share: the command line, and clean environments."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fork_server import ForkServer

from daliforge.support.paths import cache_root

ROOT = Path(__file__).resolve().parents[1]
PYTHON_TAG = f"cp{sys.version_info.major}{sys.version_info.minor}"

# No test reaches a vendor's real index, downloads a Python, or finds this machine's SDK.
os.environ["DALIFORGE_PPU_INDEX"] = (ROOT / "tests" / "no-such-index").as_uri()
os.environ["UV_PYTHON_DOWNLOADS"] = "never"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
# Without cached byte code, most programs that the tests start would take twice as long.
for name in ("PPU_SDK", "PPU_HOME", "PPU_PATH", "DTKROOT", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
# Idle threads of NumPy and PyTorch would spin, on cores that other tests need.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
os.environ["PIP_COMPILE"] = "0"  # pip would compile every module, and a test imports few.
# Each pip would ask rustup for Rust's version, which takes a fifth of its time.
os.environ["PATH"] = ":".join(one for one in os.get_exec_path() if not one.endswith("/.cargo/bin"))
os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = "2"  # Several builds run at once.
_server = ForkServer(dict(os.environ))


def _with(env):
    return {**os.environ, **{name: os.fspath(value) for name, value in (env or {}).items()}}


def _checked(done, status):
    output = f"{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    assert status in (None, done.returncode), f"exit {done.returncode} from {done.args}\n{output}"
    return done


def run(*command, cwd=None, env=None, status=0):
    """Run a program with `env` added to the environment. `status=None` takes any exit status."""
    done = subprocess.run(
        [os.fspath(word) for word in command],
        cwd=cwd,
        env=_with(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    return _checked(done, status)


def daliforge(*arguments, cwd=None, env=None, status=0):
    """A variable that Python reads at its start, such as PYTHONHASHSEED, gets a new Python."""
    if not _server.can_run(_with(env)):
        return run(sys.executable, "-m", "daliforge", *arguments, cwd=cwd, env=env, status=status)
    return _checked(_server.run([os.fspath(word) for word in arguments], cwd, _with(env)), status)


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", *arguments, **options)


@dataclass(frozen=True)
class Env:
    """A virtual environment. `links` are folders of wheels that `install` looks in."""

    root: Path
    links: tuple = ()

    @classmethod
    def create(cls, root, links=(), pip=False, base=None):
        """`base` is a conda environment, whose Python and packages this one then has."""
        python = (base / "bin/python", "--system-site-packages") if base else (sys.executable,)
        uv("venv", "-q", "--python", *python, root)
        env = cls(root, tuple(links))
        (packages,) = root.glob("lib/*/site-packages")
        if base:  # Any other has it from the tests' own Python.
            (packages / "quick_start.py").symlink_to(ROOT / "tests" / "quick_start.py")
            (packages / "quick_start.pth").write_text("import quick_start\n")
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
