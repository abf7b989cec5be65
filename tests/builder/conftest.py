import pytest
from support import ROOT, Env, daliforge
from tiny import Tiny


@pytest.fixture(scope="session")
def compilers():
    """Provisioned in the real cache, which the tests' private caches then borrow from."""
    daliforge("toolchain", "install", "cuda13", cwd=ROOT)


@pytest.fixture
def tiny(compilers, tmp_path):
    return Tiny.create(tmp_path)


@pytest.fixture
def dali_env(dali_wheel, tmp_path):
    """A clean node with these wheels, and DALI for CUDA 13."""

    def make(*wheels):
        env = Env.create(tmp_path / "env", [dali_wheel("cuda13", "2.4.0").parent])
        env.install(*wheels)
        return env

    return make
