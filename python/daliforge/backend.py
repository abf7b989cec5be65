"""The build backend of operator projects: the hooks of PEP 517 and PEP 660."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daliforge.builder.local import editable, sdist, wheel
from daliforge.builder.local.choice import ConfigSettings, choose_build, project_here
from daliforge.errors import DaliforgeError, from_os_error


def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings | None = None,
    metadata_directory: str | None = None,
) -> str:
    with _errors_reported():
        return wheel.build(choose_build(Path(wheel_directory), config_settings), sys.stdout).name


def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings | None = None,
    metadata_directory: str | None = None,
) -> str:
    with _errors_reported():
        chosen = choose_build(Path(wheel_directory), config_settings, editable=True)
        return editable.build(chosen, sys.stdout).name


def build_sdist(sdist_directory: str, config_settings: ConfigSettings | None = None) -> str:
    with _errors_reported():
        return sdist.build(project_here(), Path(sdist_directory)).name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: ConfigSettings | None = None
) -> str:
    with _errors_reported():
        chosen = choose_build(Path(metadata_directory), config_settings)
        return wheel.write_metadata(chosen, Path(metadata_directory)).name


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: ConfigSettings | None = None
) -> str:
    with _errors_reported():
        chosen = choose_build(Path(metadata_directory), config_settings, editable=True)
        return wheel.write_metadata(chosen, Path(metadata_directory)).name


@contextmanager
def _errors_reported() -> Iterator[None]:
    """The frontend shows what we print, and a traceback would bury it."""
    try:
        yield
    except (DaliforgeError, OSError) as error:
        failure = from_os_error(error) if isinstance(error, OSError) else error
        raise SystemExit(f"error: {failure}") from None
