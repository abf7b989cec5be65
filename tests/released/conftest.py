import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """A copy of what the release wrote."""
    return Path(shutil.copytree(Path(__file__).with_name("389d501"), tmp_path / "released"))
