"""Bring the native code up to date, and import the package from its source folder."""

import importlib
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from . import wrappers
from .rebuild import read_settings, rebuild


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        settings = read_settings()
        rebuild(settings)
        if settings.site not in sys.path:
            sys.path.append(settings.site)
        has_wrappers = wrappers.refresh(settings)
        super().exec_module(module)
        if has_wrappers:
            wrappers.export(module)
        for name in ("load", "plugin_path"):  # As in every shim.
            if name not in vars(module):
                runtime = importlib.import_module("._runtime", module.__name__)
                setattr(module, name, getattr(runtime, name))


def spec_of(name: str) -> ModuleSpec | None:
    source = Path(read_settings().package)
    init = str(source / "__init__.py")
    generated = Path(__file__).parents[1].joinpath(*name.split("."))
    folders = [str(source), str(generated)]
    return spec_from_file_location(
        name, init, loader=_Loader(name, init), submodule_search_locations=folders
    )
