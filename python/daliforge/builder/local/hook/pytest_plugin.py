"""Give pytest the `device` fixture and the operator markers, but only inside the project."""

from pathlib import Path

import pytest

from . import PACKAGE
from .rebuild import read_settings


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    root = Path(read_settings().root)
    places = (early_config.rootpath, early_config.invocation_params.dir)
    if any(place.resolve().is_relative_to(root) for place in places):
        try:
            early_config.pluginmanager.import_plugin(f"{PACKAGE}._runtime.testing.plugin")
        except ImportError as error:  # The compiler's message says more than a traceback would.
            raise pytest.UsageError(str(error.__cause__ or error)) from None
