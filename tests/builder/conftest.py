import pytest
from support import ROOT, daliforge
from tiny import Tiny


@pytest.fixture(scope="session")
def compilers():
    """Provisioned in the real cache, which the tests' private caches then borrow from."""
    daliforge("toolchain", "install", "cuda13", cwd=ROOT)


@pytest.fixture
def tiny(compilers, tmp_path):
    return Tiny.create(tmp_path)
