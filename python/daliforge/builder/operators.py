"""The operators that a project declares with the kit, and their wrappers in its package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daliforge.builder.kit.declarations import SUFFIXES, DeclarationError, Operator, operators_of
from daliforge.builder.sources import project_files
from daliforge.errors import UsageError
from daliforge.project.config import Project


def declared_operators(project: Project) -> list[Operator]:
    """The operators in the project's C++ and CUDA files, or only in `sources`, sorted by name."""
    root = project.root
    tops = [Path(name) for name in project.settings.sources or ["."]]
    files = (
        root / path
        for path in map(Path, project_files(root, root))
        if path.suffix in SUFFIXES
        and any(map(path.is_relative_to, tops))
        and not any((root / folder / "pyproject.toml").exists() for folder in path.parents[:-1])
    )
    with as_usage_errors():
        return operators_of(files)


@contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except DeclarationError as error:
        raise UsageError(error.cause, error.fix) from None
