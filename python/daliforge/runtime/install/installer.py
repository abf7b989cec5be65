"""Drive this environment's pip, or uv if it has none, so that downloading comes before changing."""

import abc
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from ..contract.errors import DaliforgeError
from ..contract.versions import canonical
from ..contract.wheel_name import WheelName
from ..diagnose.environment import Distribution
from ..diagnose.fixes import has_pip, pip_words
from .index_client import Index
from .pip_session import keyring_provider, pip_session, provide_pip

Settings = dict[str, str]
"""Environment variables, which unlike arguments keep a password off the process list."""


class Installer(abc.ABC):
    """`scratch` holds what is downloaded, until it is installed."""

    name: str

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.settings: Settings = {}
        self._staged: list[tuple[Sequence[str], Settings]] = []

    def stage(self, requirements: Sequence[str], home: Index | None, *, afresh: bool) -> None:
        """Download `requirements` from `home` if it has them all, else as the user configured.

        `afresh` says that some of what is installed now will be gone by then.
        """
        if not requirements or (not afresh and self._are_installed(requirements)):
            return
        sources = {home.url: self._only(home)} if home else {}
        failures = []
        for source, settings in {**sources, f"{self.name}'s own indexes": {}}.items():
            try:
                self._download(requirements, settings)
            except DaliforgeError as error:
                failures.append(f"From {source}, {error}")
            else:
                self._staged.append((requirements, settings))
                return
        raise DaliforgeError("\n".join(failures), "Nothing was changed.")

    def uninstall(self, names: Sequence[str]) -> dict[str, Path]:
        """Return the copies that stayed. Installers skip one outside the environment."""
        for name in names:
            _remove_unfinished(name)
        copies = {name: found for name in names for found in _copies(name)[:1]}
        if copies:
            self._run("uninstall", list(copies))
        return {name: copy.parent for name, copy in copies.items() if (copy / "METADATA").exists()}

    def install_wheels(self, wheels: Sequence[Path]) -> None:
        """Install exactly these files. Those in `scratch` go by name, for `pip freeze`."""
        names = [
            "===".join(WheelName.parse(wheel.name)[:2])
            if wheel.parent == self.scratch
            else str(wheel)
            for wheel in wheels
        ]
        for unused in set(self.scratch.glob("*.whl")) - set(wheels):
            unused.unlink()
        for wheel in wheels:
            _remove_unfinished(WheelName.parse(wheel.name).project)
        if wheels:
            options = ["--no-index", "--no-deps", "--force-reinstall"]
            self._run("install", [*options, *names], self._only_scratch())

    def install_staged(self) -> None:
        for requirements, settings in self._staged:
            self._install_downloaded(requirements, settings)

    def _are_installed(self, requirements: Sequence[str]) -> bool:
        try:
            self._run("install", ["--dry-run", "--no-index", *requirements], self._only_scratch())
        except DaliforgeError:
            return False
        return True

    def _run(self, verb: str, arguments: Sequence[str], settings: Mapping[str, str] = {}) -> None:
        done = subprocess.run(
            [*self._words(verb), *arguments],
            env={**os.environ, **self.settings, **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            tail = "\n".join(done.stdout.strip().splitlines()[-8:])
            raise DaliforgeError(f"{self.name} {verb} failed:\n{tail}")

    def _words(self, verb: str) -> list[str]:
        return pip_words(verb)

    @abc.abstractmethod
    def _only(self, index: Index) -> Settings: ...

    @abc.abstractmethod
    def _only_scratch(self) -> Settings: ...

    @abc.abstractmethod
    def _download(self, requirements: Sequence[str], settings: Settings) -> None: ...

    @abc.abstractmethod
    def _install_downloaded(self, requirements: Sequence[str], settings: Settings) -> None: ...


class Pip(Installer):
    name = "pip"

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self.settings = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        self._downloads = scratch / "requirements"

    def _only(self, index: Index) -> Settings:
        if _is_flat(index):
            return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": index.url}
        # pip ignores an empty variable, so a blank is needed to override a configured list.
        return {"PIP_INDEX_URL": index.full_url, "PIP_EXTRA_INDEX_URL": " ", "PIP_NO_INDEX": "0"}

    def _only_scratch(self) -> Settings:
        return {"PIP_FIND_LINKS": self.scratch.as_uri()}

    def _download(self, requirements: Sequence[str], settings: Settings) -> None:
        # A source package would need the index again to be built, and DALI's are only stubs.
        options = ["--only-binary=:all:", "--progress-bar=off", "--dest", str(self._downloads)]
        settings = {"PIP_KEYRING_PROVIDER": keyring_provider(), **settings}
        self._run("download", [*options, *requirements], settings)

    def _install_downloaded(self, requirements: Sequence[str], settings: Settings) -> None:
        self._run(
            "install", ["--no-index", *requirements], {"PIP_FIND_LINKS": self._downloads.as_uri()}
        )


class Uv(Installer):
    name = "uv"

    def __init__(self, scratch: Path, program: str) -> None:
        super().__init__(scratch)
        self._program = program
        if os.environ.get("UV_NO_CACHE", "").lower() not in ("", "0", "false", "no"):
            self.settings = {"UV_NO_CACHE": "0", "UV_CACHE_DIR": str(scratch / "cache")}

    def fetch_pip(self, index: Index) -> Path:
        """A folder with pip in it, for a Python that does not bundle one."""
        self.stage(["pip"], index, afresh=True)
        self._staged.pop()
        return self.scratch / "requirements"

    def _words(self, verb: str) -> list[str]:
        return [self._program, *pip_words(verb)[1:]]

    def _only(self, index: Index) -> Settings:
        if _is_flat(index):
            return {"UV_OFFLINE": "1", "UV_FIND_LINKS": index.url}
        return {"UV_DEFAULT_INDEX": index.full_url, "UV_INDEX": index.full_url}

    def _only_scratch(self) -> Settings:
        return {"UV_FIND_LINKS": str(self.scratch)}

    def _download(self, requirements: Sequence[str], settings: Settings) -> None:
        """uv has no download command. Installing to a spare folder fills its cache."""
        options = ["--only-binary=:all:", "--target", str(self.scratch / "requirements")]
        self._run("install", [*options, *requirements], settings)

    def _install_downloaded(self, requirements: Sequence[str], settings: Settings) -> None:
        arguments = ["--only-binary=:all:", *requirements]
        try:
            self._run("install", ["--offline", *arguments], settings)
        except DaliforgeError:  # A server may forbid caching its pages.
            self._run("install", arguments, settings)


def find_installer(scratch: Path) -> Installer:
    if has_pip():
        return Pip(scratch)
    beside = str(Path(sys.executable).parent)
    if uv := os.environ.get("UV") or shutil.which("uv") or shutil.which("uv", path=beside):
        return Uv(scratch, uv)
    raise DaliforgeError(
        "This environment has no pip, and uv is not on PATH.",
        f"Install uv, or run: {sys.executable} -m ensurepip",
    )


def connect(scratch: Path, url: str) -> Any:
    """A session for the index at `url`, even in an environment without pip."""
    provide_pip(lambda: cast(Uv, find_installer(scratch)).fetch_pip(Index(url)))
    return pip_session(url)


def pip_setting(name: str) -> str | None:
    """A value in pip's configuration files."""
    if not has_pip():
        return None
    command = [sys.executable, "-m", "pip", "config", "list"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    values = {key: value[1:-1] for key, _, value in (line.partition("=") for line in lines)}
    return values.get(f"install.{name}") or values.get(f"global.{name}")


def _copies(name: str) -> list[Path]:
    """The `.dist-info` folders of a distribution, in the order of Python's path."""
    folders = (one for entry in sys.path for one in Path(entry).glob("*.dist-info"))
    return [one for one in folders if canonical(one.name.partition("-")[0]) == canonical(name)]


def _remove_unfinished(name: str) -> None:
    """pip refuses to replace a distribution whose installer was killed before its RECORD."""
    for copy in _copies(name):
        if copy.is_relative_to(sys.prefix) and Distribution(name, "", copy).is_unfinished:
            shutil.rmtree(copy)


def _is_flat(index: Index) -> bool:
    return index.folder is not None and any(index.folder.glob("*.whl"))
