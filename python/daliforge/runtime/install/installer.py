"""Drive this environment's pip, or uv if it has none, so that downloading comes before changing."""

import abc
import functools
import importlib
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from ..contract.errors import DaliforgeError
from ..contract.versions import numbers
from ..contract.wheel_name import WheelName
from ..diagnose.environment import Distribution
from ..diagnose.fixes import has_pip, pip_words
from .archives import paths_in
from .index_client import Index
from .pip_session import pip_session, provide_pip
from .settings import Settings, pip_install_settings
from .undo import copies

WHEELS_ONLY = "--only-binary=:all:"
"""A source package would need the index again to be built, and DALI's are only stubs."""


class Installer(abc.ABC):
    """`scratch` holds what is downloaded, until it is installed."""

    name: str

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # The installer's own temporary files then go with `scratch`, even if it is killed.
        self.settings: Settings = {"TMPDIR": str(scratch)}
        self._downloads = scratch / "requirements"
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
        raise self._refusal("\n".join(failures))

    def uninstall(self, names: Sequence[str]) -> dict[str, Path]:
        """Return the copies that stayed. Installers skip one outside the environment."""
        for name in names:
            _remove_unfinished(name)
        found = {name: copy for name in names for copy in copies(name)[:1]}
        if found:
            self._run("uninstall", list(found))
        return {name: copy.parent for name, copy in found.items() if (copy / "METADATA").exists()}

    def rehearse(self, wheels: Sequence[Path]) -> None:
        """Raise what `install_wheels` would for the user's settings, such as a constraint."""
        for unused in set(self.scratch.glob("*.whl")) - set(wheels):
            unused.unlink()
        try:
            if wheels:
                self._pretend(self._exactly(wheels))
        except DaliforgeError as error:
            raise self._refusal(error.cause) from None

    def install_wheels(self, wheels: Sequence[Path]) -> None:
        for wheel in wheels:
            _remove_unfinished(WheelName.parse(wheel.name).project)
        if wheels:
            arguments = ["--force-reinstall", *self._exactly(wheels)]
            self._run("install", arguments, self._only_scratch())

    def _exactly(self, wheels: Sequence[Path]) -> list[str]:
        """The arguments for these files alone. Those in `scratch` go by name, for `pip freeze`."""
        names = [
            "===".join(WheelName.parse(wheel.name)[:2])
            if wheel.parent == self.scratch
            else str(wheel)
            for wheel in wheels
        ]
        return ["--no-index", "--no-deps", WHEELS_ONLY, *names]

    def _pretend(self, arguments: Sequence[str]) -> None:
        self._run("install", ["--dry-run", "--force-reinstall", *arguments], self._only_scratch())

    def _refusal(self, cause: str) -> DaliforgeError:
        return DaliforgeError(
            cause,
            f"Nothing was changed. If one of {self.name}'s settings forbids this, such as a "
            f"constraint ({self.name.upper()}_CONSTRAINT) or require-hashes, change that setting.",
        )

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
        with subprocess.Popen(
            [*self._words(verb), *arguments],
            env={**os.environ, **self.settings, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            close_fds=False,  # It shares the lock on the environment.
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                # pip asks the keyring only if it may also prompt, so its prompts get blank answers.
                output = process.communicate("\n" * 100)[0]
            finally:  # It must not still be writing when its work is undone.
                process.kill()
                process.wait()
        if process.returncode:
            tail = "\n".join(output.strip().splitlines()[-12:])
            raise DaliforgeError(f"{self.name} {verb} failed:\n{tail}")

    def _words(self, verb: str) -> list[str]:
        return pip_words(verb)

    @abc.abstractmethod
    def staged_paths(self) -> list[str]:
        """The files that `install_staged` may write, relative to site-packages."""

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
        self.settings |= {**pip_settings(), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

    def staged_paths(self) -> list[str]:
        return [path for wheel in self._downloads.glob("*.whl") for path in paths_in(wheel)]

    def _pretend(self, arguments: Sequence[str]) -> None:
        if numbers(importlib.import_module("pip").__version__) >= (22, 2):
            super()._pretend(arguments)
        else:  # It has no --dry-run, but resolves a download in the same way.
            options = ["--dest", str(self.scratch / "rehearsal")]
            self._run("download", [*options, *arguments], self._only_scratch())

    def _only(self, index: Index) -> Settings:
        if _is_flat(index):
            return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": index.url}
        # pip ignores an empty variable, so a blank is needed to override a configured list.
        return {"PIP_INDEX_URL": index.full_url, "PIP_EXTRA_INDEX_URL": " ", "PIP_NO_INDEX": "0"}

    def _only_scratch(self) -> Settings:
        return {"PIP_FIND_LINKS": self.scratch.as_uri()}

    def _download(self, requirements: Sequence[str], settings: Settings) -> None:
        options = [WHEELS_ONLY, "--progress-bar=off", "--dest", str(self._downloads)]
        self._run("download", [*options, *requirements], settings)

    def _install_downloaded(self, requirements: Sequence[str], settings: Settings) -> None:
        arguments = ["--no-index", WHEELS_ONLY, *requirements]
        self._run("install", arguments, {"PIP_FIND_LINKS": self._downloads.as_uri()})


class Uv(Installer):
    name = "uv"

    def __init__(self, scratch: Path, program: str) -> None:
        super().__init__(scratch)
        self._program = program
        if os.environ.get("UV_NO_CACHE", "").lower() not in ("", "0", "false", "no"):
            self.settings |= {"UV_NO_CACHE": "0", "UV_CACHE_DIR": str(scratch / "cache")}

    def fetch_pip(self, index: Index) -> Path:
        """A folder with pip in it, for a Python that does not bundle one."""
        self.stage(["pip"], index, afresh=True)
        self._staged.pop()
        return self._downloads.rename(self.scratch / "pip")

    def staged_paths(self) -> list[str]:
        return [str(path.relative_to(self._downloads)) for path in self._downloads.rglob("*")]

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
        options = [WHEELS_ONLY, "--target", str(self._downloads)]
        self._run("install", [*options, *requirements], settings)

    def _install_downloaded(self, requirements: Sequence[str], settings: Settings) -> None:
        arguments = [WHEELS_ONLY, *requirements]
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


@functools.cache
def pip_settings() -> Settings:
    return pip_install_settings() if has_pip() else {}


def _remove_unfinished(name: str) -> None:
    """pip refuses to replace a distribution whose installer was killed before its RECORD."""
    for copy in copies(name):
        is_ours = copy.suffix == ".dist-info" and copy.is_relative_to(sys.prefix)
        if is_ours and Distribution(name, "", copy).is_unfinished:
            shutil.rmtree(copy)


def _is_flat(index: Index) -> bool:
    return index.folder is not None and any(index.folder.glob("*.whl"))
