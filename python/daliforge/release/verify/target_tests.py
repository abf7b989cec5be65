"""Run a native wheel's tests in a clean environment, as a training node would."""

import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError
from daliforge.project.config import Project
from daliforge.release.verify.reports import read_report
from daliforge.release.verify.test_wheels import Native, kit
from daliforge.runtime.contract.report import DeviceReport
from daliforge.support.paths import cache_root
from daliforge.support.process import Command, CommandError, run
from daliforge.toolchain.python import interpreter

MAX_SHOWN = 10


@dataclass(frozen=True)
class Result:
    native: Native
    log: Path
    report_path: Path
    report: DeviceReport | None
    error: str | None


def run_tests(native: Native, project: Project, reports: Path, *, require_gpu: bool) -> Result:
    """The report, JUnit file and log go into `reports`, under the wheel's name."""
    report, junit, log = (
        reports.absolute() / f"{native.path.stem}.{kind}" for kind in ("json", "xml", "log")
    )
    reports.mkdir(parents=True, exist_ok=True)
    for earlier in (report, junit):
        earlier.unlink(missing_ok=True)
    options: list[str | Path] = ["--wheel", native.path, "--report", report, "--junit", junit]
    options += ["--require-gpu"] * require_gpu
    # Beside the cache, uv can link DALI's files instead of copying them.
    scratch = cache_root() / "work"
    scratch.mkdir(parents=True, exist_ok=True)
    error: str | None
    with (
        log.open("w", encoding="utf-8") as output,
        tempfile.TemporaryDirectory(prefix="test-", dir=scratch) as folder,
    ):
        try:
            python = _environment(native, project, Path(folder), output)
        except DaliforgeError as failure:
            error = f"The environment could not be made. {failure}"
            print(error, file=output)
        else:
            command: Command = [python, "-m", native.manifest.package, "test", *options]
            error = _failures(command, folder, output, _clean_variables(native.manifest.package))
    return Result(native, log, report, read_report(report) if report.exists() else None, error)


def _failures(command: Command, folder: str, log: TextIO, env: dict[str, str]) -> str | None:
    """pytest's line for each failed test; after a crash, the last that was printed."""
    try:
        run(command, log=log, cwd=Path(folder), env=env)
    except CommandError as error:
        failed = re.findall(r"(?m)^(FAILED|ERROR) (?:\S*/tests/)?(.*)", error.output)
        return "\n".join(" ".join(line) for line in failed[:MAX_SHOWN]) or str(error)
    return None


def _environment(native: Native, project: Project, folder: Path, log: TextIO) -> Path:
    wheels = kit(native, project)
    uv = [sys.executable, "-m", "uv", "--no-config", "--offline"]
    python = folder / "env" / "bin" / "python"
    base = interpreter(native.manifest.python, log).executable
    run([*uv, "venv", "--python", base, folder / "env"], log=log, cwd=folder)
    # uv checks that the kit is whole, since it may look nowhere else.
    run([*uv, "pip", "install", "--python", python, "--no-index", *wheels], log=log)
    return python


def _clean_variables(package: str) -> dict[str, str]:
    """The user's variables, less those that would bring in other packages or another variant."""
    choices = ("DALIFORGE_VARIANT", f"{package.upper()}_VARIANT")
    foreign = ("PYTHONPATH", "PYTHONHOME", "DALI_PRELOAD_PLUGINS", *choices)
    kept = {name: value for name, value in os.environ.items() if name not in foreign}
    return {**kept, "COLUMNS": "240"}  # Or pytest cuts the reason off a failure's line.
