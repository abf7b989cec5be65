import pytest
from made_up import COUNT, write_numbered


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("folder"), COUNT)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DALIFORGE_CACHE", str(path))
    return path
