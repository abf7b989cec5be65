"""Keep the wrappers of the kit's operators in step with the files that are compiled."""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from . import clangd
from .rebuild import Settings

if TYPE_CHECKING:
    from daliforge.builder.kit import declarations, wrappers
else:  # The install copies that package into this one.
    from .builder.kit import declarations, wrappers


def refresh(settings: Settings) -> bool:
    """Write the wrappers into the source, where editors see them. Return whether there are any."""
    folder = Path(settings.package, wrappers.FOLDER)
    if os.environ.get("DALIFORGE_REBUILD") == "0" and folder.is_dir():
        return (folder / "fn.py").is_file()  # The existing wrappers match the last build.
    database = Path(settings.work, "build", clangd.DATABASE)
    entries = json.loads(database.read_bytes()) if database.is_file() else []
    files = sorted({Path(entry["file"]) for entry in entries})
    try:
        operators = declarations.operators_of(filter(Path.is_file, files))
        if operators:
            wrappers.write_wrappers(operators, Path(settings.package))
    except declarations.DeclarationError as error:
        raise ImportError(f"{error.cause}\n{error.fix}") from None
    return bool(operators)


def export(package: ModuleType) -> None:
    """Add to the package and its `fn` each wrapper that they do not define, as a shim does."""
    name = package.__name__
    generated = importlib.import_module(f"{name}.{wrappers.FOLDER}")
    for_pipelines = importlib.import_module(f"{generated.__name__}.fn")
    if not importlib.util.find_spec(f"{name}.fn"):
        sys.modules[f"{name}.fn"] = vars(package)["fn"] = for_pipelines
    for source, target in (
        (generated, package),
        (for_pipelines, importlib.import_module(f"{name}.fn")),
    ):
        for function in source.__all__:
            if not hasattr(target, function):
                setattr(target, function, getattr(source, function))
