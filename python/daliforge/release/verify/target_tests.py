"""Run a native wheel's tests in a clean environment, as a training node would."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError
from daliforge.project.config import Project
from daliforge.release.verify.earlier_reports import drop_superseded, set_aside
from daliforge.release.verify.reports import read_report
from daliforge.release.verify.test_wheels import Native, own_wheels, wheels_to_install
from daliforge.runtime.contract.report import DeviceReport, write_report
from daliforge.runtime.diagnose.in_use import variant_variables
from daliforge.support.files import ensure_folder, file_sha256, hold, is_complete, key_of, locked
from daliforge.support.paths import cache_root
from daliforge.support.process import Command, CommandError, run
from daliforge.toolchain.emulator import write_emulated_environment
from daliforge.toolchain.python import interpreter
from daliforge.wheel.contents import read_manifest
from daliforge.wheel.reader import Wheel

MAX_SHOWN = 10


@dataclass(frozen=True)
class Options:
    require_gpu: bool = False
    fresh: bool = False
    """Whether to make the environment again, even if an earlier run left one that fits."""
    pytest_arguments: Sequence[str] = ()


@dataclass(frozen=True)
class Result:
    native: Native
    log: Path
    report_path: Path
    report: DeviceReport | None
    error: str | None


def run_tests(native: Native, project: Project, reports: Path, options: Options) -> Result:
    """The report, JUnit file and log go into `reports`, under the wheel's name."""
    report, junit, log = (
        reports.absolute() / f"{native.path.stem}.{kind}" for kind in ("json", "xml", "log")
    )
    reports.mkdir(parents=True, exist_ok=True)
    set_aside(report)
    junit.unlink(missing_ok=True)
    flags: list[str | Path] = ["--wheel", native.path, "--report", report, "--junit", junit]
    flags += [*["--require-gpu"] * options.require_gpu, "--", *options.pytest_arguments]
    error: str | None
    with log.open("w", encoding="utf-8") as output, ExitStack() as stack:
        try:
            python = stack.enter_context(_environment(native, project, output, options.fresh))
        except DaliforgeError as failure:
            error = f"The environment could not be made. {failure}"
            print(error, file=output)
        else:
            command: Command = [python, "-m", native.manifest.package, "test", *flags]
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="daliforge-test-"))
            error = _failures(command, folder, output, _clean_variables(native.manifest.package))
    drop_superseded(report)
    outcome = read_report(report) if report.exists() else None
    if outcome and native.is_foreign:
        write_report(report, outcome := outcome._replace(emulated=True))
    return Result(native, log, report, outcome, error)


def _failures(command: Command, folder: str, log: TextIO, env: dict[str, str]) -> str | None:
    """pytest's line for each failed test; after a crash, the last that was printed."""
    try:
        run(command, log=log, cwd=Path(folder), env=env)
    except CommandError as error:
        failed = re.findall(r"(?m)^(FAILED|ERROR) (?:\S*/tests/)?(.*)", error.output)
        return "\n".join(" ".join(line) for line in failed[:MAX_SHOWN]) or str(error)
    return None


@contextmanager
def _environment(native: Native, project: Project, log: TextIO, fresh: bool) -> Iterator[Path]:
    """Yield the environment's Python. Only the project's two wheels are reinstalled each run."""
    base, own = interpreter(native.manifest.python, log).executable, own_wheels(native)
    needs, cpu = [*map(_needs, own[:2]), *map(file_sha256, own[2:])], native.manifest.processor
    key = key_of(base, native.variant, cpu, needs)
    folder = cache_root() / "envs" / f"{native.manifest.name}-{native.variant}-{key[:8]}"
    python = folder / "env" / "bin" / "python"
    # In our cache, uv needs no home folder, and can link DALI's files instead of copying them.
    hold(store := cache_root() / "uv")
    uv: Command = [sys.executable, "-m", "uv", "--no-config", "--offline", "--cache-dir", store]
    install: Command = [*uv, "pip", "install", "--python", python, "--no-index"]

    def prepare_emulation() -> None:
        write_emulated_environment(folder / "env", native.manifest.python, cpu, log)

    def fill(_: Path) -> None:
        if native.is_foreign:
            prepare_emulation()
        else:
            run([*uv, "venv", "--python", base, folder / "env"], log=log, cwd=folder)
        # uv may look nowhere else, so this also checks that no dependency is missing.
        run([*install, *wheels_to_install(native, project)], log=log)

    with locked(folder.with_name(f"{folder.name}-run")):
        if fresh:
            shutil.rmtree(folder, ignore_errors=True)
        if is_complete(folder):
            print(f"Reusing the environment in {folder}", file=log)
            if native.is_foreign:  # `cache prune` may have taken the emulator.
                prepare_emulation()
        ensure_folder(folder, fill)
        run([*install, "--no-deps", "--reinstall", *own[:2]], log=log)
        yield python


def _needs(path: Path) -> object:
    """What a wheel needs of its environment. Our own distributions count without their version."""
    with Wheel(path) as wheel:
        lines = wheel.headers("METADATA").get_all("Requires-Dist", [])
        manifest = read_manifest(wheel)
        ours = f"=={wheel.version.public}"
        return [str(line).replace(ours, "") for line in lines], manifest and manifest.dali.sha256


def _clean_variables(package: str) -> dict[str, str]:
    """The user's variables, except those that would bring in other packages or another variant."""
    foreign = ("PYTHONPATH", "PYTHONHOME", "DALI_PRELOAD_PLUGINS", *variant_variables(package))
    kept = {name: value for name, value in os.environ.items() if name not in foreign}
    return {**kept, "COLUMNS": "240"}  # So that pytest does not truncate a failure's reason.
