"""Run Ninja, and put what it built where the shim finds it."""

import fcntl
import filecmp
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from . import clangd, headers
from .compiler_errors import Folders, errors_in
from .known_errors import known_fix

SETTINGS_FILE = "settings.json"
REINSTALL = "Install the project again, with `pip install -e .` or `uv sync --reinstall`."


class Settings(NamedTuple):
    root: str
    package: str
    work: str
    native: str
    """The name of the variant's package."""
    manifest: dict[str, Any]
    native_files: dict[str, str]
    """The names of the `plugin` and the `module`, which an edit may add or remove."""
    cmake: str
    ninja: str
    scrubbed: list[str]
    configuration: str
    clang_host: list[str]
    clang_device: list[str]
    foreign: list[str]
    """Folders with code that is not the project's own."""

    @property
    def site(self) -> str:
        return f"{self.work}/site"


def read_settings() -> Settings:
    return Settings(**json.loads(Path(__file__).with_name(SETTINGS_FILE).read_bytes()))


def configuration_of(root: Path) -> str:
    """A hash of the files that only a new install reads."""
    patches = sorted((root / "patches").rglob("*"))
    files = filter(Path.is_file, [root / "pyproject.toml", root / "daliforge.lock", *patches])
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest()


def rebuild(settings: Settings) -> None:
    """One process builds at a time. The others wait, and then find nothing left to do."""
    work = Path(settings.work)
    for needed in (work / "build" / "build.ninja", Path(settings.ninja)):
        if not needed.exists() and os.environ.get("DALIFORGE_REBUILD") != "0":
            raise ImportError(
                f"The editable install needs {needed}, which no longer exists.\n{REINSTALL}"
            )
    if os.environ.get("DALIFORGE_REBUILD") == "0":
        return
    if configuration_of(Path(settings.root)) != settings.configuration:
        message = f"The settings or patches in {settings.root} have changed since it was installed."
        raise ImportError(f"{message}\n{REINSTALL}")
    if not os.access(work, os.W_OK):
        raise ImportError(f"Cannot rebuild in {work}.\nSet DALIFORGE_REBUILD=0 to use it as it is.")
    with (work / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            _compile(settings, lock.fileno())
            prefix = work / "installing"
            shutil.rmtree(prefix, ignore_errors=True)
            _run(settings, lock.fileno(), settings.cmake, "--install", ".", "--prefix", str(prefix))
            publish(settings, prefix / settings.native)
        finally:  # A forked child of another thread may hold the file open.
            fcntl.flock(lock, fcntl.LOCK_UN)


def _compile(settings: Settings, lock: int) -> None:
    """Run Ninja until no object is left that a new header makes out of date."""
    build, jobs = Path(settings.work, "build"), os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL")
    started = headers.mark(build)

    def reused(_: Path, made: Path) -> bool:
        return made.stat().st_mtime_ns < started

    def outdated() -> list[Path]:
        records = build / headers.RECORDS
        return headers.outdated(Path(settings.ninja), build, records, started, reused)

    while True:
        try:
            _run(settings, lock, settings.ninja, *(["-j", jobs] if jobs else []))
        except ImportError:  # An outdated object may be the cause.
            if not (stale := outdated()):
                raise
        else:
            if not (stale := outdated()):
                return
        for path in stale:
            path.unlink()


def publish(settings: Settings, installed: Path) -> None:
    """Rename each changed file into place, so that processes with the old one are unharmed."""
    installed.mkdir(parents=True, exist_ok=True)
    present = {k: v if (installed / v).exists() else None for k, v in settings.native_files.items()}
    (installed / "manifest.json").write_text(json.dumps(settings.manifest | present, indent=2))
    (installed / "__init__.py").touch()
    target = Path(settings.site, settings.native)
    names = {path.relative_to(installed) for path in installed.rglob("*") if not path.is_dir()}
    for name in sorted(names):
        filecmp.clear_cache()
        if not ((target / name).exists() and filecmp.cmp(installed / name, target / name, False)):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (installed / name).replace(target / name)
    for path in target.rglob("*"):
        if path.is_file() and path.suffix != ".pyc" and path.relative_to(target) not in names:
            path.unlink()
    database = Path(settings.work, "build", clangd.DATABASE)
    clangd.translate(database, settings.clang_host, settings.clang_device)


def _run(settings: Settings, lock: int, *command: str) -> None:
    """The compilers inherit the lock, so that it outlasts a Python that is killed meanwhile."""
    env = {name: value for name, value in os.environ.items() if name not in settings.scrubbed}
    env.pop("DESTDIR", None)
    env["NINJA_STATUS"] = "[%f/%t] "
    with subprocess.Popen(
        command,
        cwd=Path(settings.work, "build"),
        env=env,
        pass_fds=[lock],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        output = process.communicate()[0]
    if process.returncode:
        raise ImportError(_explained(settings, output))
    if "[1/" in output:
        print(f"Rebuilt the native code of {settings.root}.", file=sys.stderr)


def _explained(settings: Settings, output: str) -> str:
    log = Path(settings.work, "rebuild.log")
    log.write_text(output, encoding="utf-8")
    foreign = list(map(Path, settings.foreign))
    errors = errors_in(output, Folders(log.with_name("build"), Path(settings.root), foreign))
    fixes = filter(None, dict.fromkeys(map(known_fix, errors)))
    return "\n".join([f"{settings.root} does not build:", *errors, *fixes, f"Log: {log}"])
