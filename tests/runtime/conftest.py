import pytest
from stand_in_hosts import build_driver
from support import ROOT

from daliforge.builder.matrix import shim_matrix
from daliforge.builder.request import Request
from daliforge.project.config import load_project


@pytest.fixture(scope="session")
def matrix():
    """This repository's own."""
    return shim_matrix(Request(load_project(ROOT), ROOT))


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(autouse=True)
def no_choice_from_outside(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "DALIFORGE_VARIANT", "CUDA_HOME", "ROCM_PATH"):
        monkeypatch.delenv(name, raising=False)
