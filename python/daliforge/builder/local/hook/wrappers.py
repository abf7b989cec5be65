"""Keep the wrappers of the kit's operators in step with the compiled code."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from .rebuild import Settings

if TYPE_CHECKING:
    from daliforge.builder.kit import declarations, wrappers
    from daliforge.runtime.contract.errors import UsageError
else:  # The install copies those packages into this one.
    from .builder.kit import declarations, wrappers
    from .runtime.contract.errors import UsageError


def refresh(settings: Settings) -> bool:
    """Write the wrappers into the source, where editors see them. Return whether there are any."""
    folder = Path(settings.package, wrappers.FOLDER)
    if os.environ.get("DALIFORGE_REBUILD") == "0" and folder.is_dir():
        return (folder / "fn.py").is_file()  # The existing wrappers match the last build.
    try:
        operators = declarations.read_operators(Path(settings.work, "build"), Path(settings.root))
        if operators:
            wrappers.write_wrappers(operators, Path(settings.package))
    except UsageError as error:
        raise ImportError(str(error)) from None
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
