"""Put conda-forge's build of this Python under the running virtual environment.

It is compiled with a profile, and runs the tests' programs in 0.7 of the time of a plain build such
as pyenv's. It is also ours to change, so the environments that others make get quick_start.py too.
"""

import subprocess
import sys
from pathlib import Path

from daliforge.project.choose import running_python
from daliforge.support.files import ensure_folder
from daliforge.toolchain import conda
from daliforge.toolchain.python import conda_spec

QUICK_START = Path(__file__).resolve().with_name("quick_start.py")


def add_quick_start(prefix):
    """The Python at `prefix` then imports it, in every environment that is made from that."""
    (library,) = prefix.glob("lib/python3.??")
    (library / "sitecustomize.py").symlink_to(QUICK_START)


def install(prefix):
    conda.install("Python", [conda_spec(running_python())], prefix)
    add_quick_start(prefix)


if __name__ == "__main__":
    env = Path(sys.prefix)
    base = ensure_folder(env / "base", install)
    for link in env.glob("bin/python*"):
        link.unlink()
    subprocess.run(
        [base / "bin/python", "-m", "venv", "--upgrade", "--without-pip", env], check=True
    )
