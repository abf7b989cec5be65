import os
import sys
from pathlib import Path

import pytest
import stand_in_indexes
from stand_in_nodes import Node
from support import Env, uv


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
    monkeypatch.setenv("PIP_COMPILE", "0")
    for name in ("TWINE_USERNAME", "TWINE_PASSWORD", "DALIFORGE_VARIANT", "DALIFORGE_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def compiled_pip(tmp_path_factory):
    """Compiling pip anew for each environment would take most of a test's time."""
    folder = tmp_path_factory.mktemp("pip")
    uv("pip", "install", "-q", "--compile-bytecode", "--target", folder, "pip")
    return folder


@pytest.fixture
def node(request, wheelhouse, compiled_pip, tmp_path, monkeypatch):
    """With uv, or with pip if the test is parametrised so."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    node = Node(tmp_path, wheelhouse)
    if getattr(request, "param", "uv") == "pip":
        (node.packages / "pip").symlink_to(compiled_pip / "pip")
    return node
