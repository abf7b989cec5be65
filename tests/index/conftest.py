import functools
import os
import sys
from pathlib import Path

import pytest
import stand_in_indexes
from stand_in_nodes import Node, shim_wheel
from support import Env, uv

from daliforge.runtime.install.pip_session import NEWEST_PIP, OLDEST_PIP

PIPS = {"pip": NEWEST_PIP, "oldest pip": OLDEST_PIP, "pip 23.0": "23.0.1"}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    env = Env.create(tmp_path_factory.mktemp("servers"))
    env.install(*stand_in_indexes.SERVERS)
    return env.root / "bin"


@pytest.fixture(scope="session")
def servers(programs, tmp_path_factory):
    with (
        stand_in_indexes.pypiserver(programs, tmp_path_factory.mktemp("pypiserver")) as pypiserver,
        stand_in_indexes.devpi(programs, tmp_path_factory.mktemp("devpi")) as devpi,
    ):
        yield {"pypiserver": pypiserver, "devpi": devpi}


@pytest.fixture(params=["pypiserver", "devpi"])
def server(request, servers):
    return servers[request.param]


@pytest.fixture(autouse=True)
def plain_machine(monkeypatch):
    """No GPU and no stored password count, and uv can be found."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for name in ("TWINE_USERNAME", "TWINE_PASSWORD", "DALIFORGE_VARIANT", "DALIFORGE_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def pips(tmp_path_factory):
    """Compiling pip anew for each environment would take most of a test's time."""

    @functools.cache
    def compiled(name):
        if name != "pip" and sys.version_info >= (3, 12):
            pytest.skip("pip runs on Python 3.12 only from 23.1.2 on")
        folder = tmp_path_factory.mktemp("pip")
        uv("pip", "install", "-q", "--compile-bytecode", "--target", folder, f"pip=={PIPS[name]}")
        return folder

    return compiled


@pytest.fixture(scope="session")
def compiled_pip(pips):
    return pips("pip")


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return shim_wheel(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def node(request, shim, pips, tmp_path):
    """With uv, or with one of `PIPS` if the test is parametrised so."""
    node = Node(tmp_path, shim)
    if (installer := getattr(request, "param", "uv")) != "uv":
        (node.packages / "pip").symlink_to(pips(installer) / "pip")
    return node
