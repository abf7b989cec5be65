"""Read a downloaded wheel."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..contract.errors import DaliforgeError
from ..diagnose.libraries import requirements


def requirements_of(wheel: Path) -> list[str]:
    with opened(wheel) as archive:
        return requirements(member(archive, r"[^/]+\.dist-info/METADATA") or "")


def paths_in(wheel: Path) -> list[str]:
    with opened(wheel) as archive:
        return archive.namelist()


def is_installed(wheel: Path, site: Path) -> bool:
    """Whether `site` has every file of `wheel`, byte for byte. Installers rewrite only RECORD."""
    with opened(wheel) as archive:
        names = (name for name in archive.namelist() if not name.endswith(("/RECORD", "/")))
        return all(
            (site / name).is_file() and (site / name).read_bytes() == archive.read(name)
            for name in names
        )


@contextmanager
def opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            yield archive
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError) as error:
        raise DaliforgeError(
            f"{wheel.name} is damaged, or is not what its name says ({error}).",
            "Check what is on the index.",
        ) from None


def member(archive: zipfile.ZipFile, pattern: str) -> str | None:
    names = (name for name in archive.namelist() if re.fullmatch(pattern, name))
    return next((archive.read(name).decode(errors="replace") for name in names), None)
