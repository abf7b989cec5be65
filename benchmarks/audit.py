"""`daliforge audit` against `auditwheel show` on a pinned DALI wheel.

python benchmarks/audit.py cuda13 2.4.0
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from daliforge.project.choose import running_python
from daliforge.project.config import find_project
from daliforge.release.pinned_dali import pinned_wheel


def measure(*arguments: str | Path) -> tuple[float, str]:
    """The seconds that `python -m ...` takes, and a line that describes the run."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{arguments[0]} failed.")
    cpu = usage.ru_utime + usage.ru_stime
    return seconds, f"{seconds:.1f} s ({cpu:.1f} s of CPU), {usage.ru_maxrss >> 10} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform")
    parser.add_argument("version")
    options = parser.parse_args()
    project = find_project(Path.cwd())
    wheel = pinned_wheel(project, options.platform, options.version, running_python()).path
    print(wheel.name)
    ours, our_run = measure("daliforge", "audit", wheel)
    theirs, their_run = measure("auditwheel", "show", wheel)
    print(f"daliforge audit: {our_run}\nauditwheel show: {their_run}\nratio: {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
