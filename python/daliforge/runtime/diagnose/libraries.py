"""The libraries that DALI loads from wheels of their own, such as nvImageCodec."""

import email.parser
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..contract.text import read_text
from ..contract.versions import canonical
from ..host.model import Problem
from .environment import COMPANION, Distribution, Environment


class LibraryFault(NamedTuple):
    problem: Problem
    leaving: tuple[Distribution, ...] = ()
    """What must be uninstalled before DALI's requirements are installed again."""


def library_faults(environment: Environment) -> Iterator[LibraryFault]:
    dali = environment.dali
    if dali is None or len(dali.owners) != 1 or dali.is_condas:
        return
    families: dict[str, list[Distribution]] = {}
    for one in environment.companions:
        families.setdefault(one.name.rpartition("-")[0], []).append(one)
    for first, *others in families.values():
        if twins := [one for one in others if one.folder.parent == first.folder.parent]:
            names = " and ".join(f"{one.name} {one.version}" for one in (first, *twins))
            cause = f"{names} are installed together. They overwrite each other's files."
            yield LibraryFault(Problem("two-libraries", cause), (first, *twins))
        elif missing := _missing_file(first):
            cause = (
                f"{first.name} {first.version}, which DALI loads, is missing files: it lacks "
                f"{missing}. Uninstalling its build for another CUDA major can cause this."
            )
            yield LibraryFault(Problem("damaged-library", cause), (first,))
    installed = {one.name for one in environment.companions}
    for name in map(required_name, requirements(read_text(dali.owners[0].folder / "METADATA"))):
        if re.fullmatch(COMPANION, name) and name not in installed:
            cause = f"{name}, which DALI loads, is not installed."
            yield LibraryFault(Problem("no-library", cause))


def requirements(metadata: str) -> list[str]:
    """What a distribution needs without its extras. The installer evaluates other markers."""
    needs = email.parser.HeaderParser().parsestr(metadata).get_all("Requires-Dist", [])
    return [need for need in needs if not re.search(r";.*\bextra\b", need)]


def required_name(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement.strip())[0])


def _missing_file(library: Distribution) -> str | None:
    if library.is_unfinished:
        return "RECORD"
    files = (name for name in library.files() if re.search(r"\.so(\.[\d.]+)?$", name))
    site = library.folder.parent
    return next((name for name in files if not os.access(site / name, os.F_OK)), None)
