"""The fixtures that all areas share, and the order in which the workers take the tests."""

import os
from pathlib import Path

import pytest
from builds import Builds, dali_links, fetch_dali_wheel
from support import Env, daliforge

# Fixtures that compile or download something. A test that uses one, even indirectly, is slow.
SLOW_FIXTURES = {"builds", "dali_wheel", "compilers", "driver", "hip_compiler"}
SLOW_FIXTURES |= {"checkout", "lint", "programs", "repositories"}
# These groups are long, or take gigabytes for a while. So they start while the caches are small.
FIRST = [
    "test_arm",
    "test_tutorial",
    "test_real_dali",
    "index",
    "test_libraries",
    "release",
    "wheel",
]


def group_of(item):
    """The slow tests of a group share costly fixtures, and so stay on one worker."""
    area = item.path.parent.name
    return area if area in ("index", "release", "wheel") else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def place(item):
        """The quick tests come last, and keep both workers busy until the end."""
        if not item.get_closest_marker("slow"):
            return len(FIRST) + 1
        return [*FIRST, group_of(item)].index(group_of(item))

    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=place)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that every process of this run sees."""
    if given := os.environ.get("DALIFORGE_TEST_FOLDER"):
        return Path(given).resolve()
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def builds(shared):
    return Builds(shared)


@pytest.fixture(scope="session")
def wheelhouse(builds):
    return builds.wheelhouse()


@pytest.fixture(scope="session")
def demo_wheelhouse(builds):
    return builds.demo_wheelhouse()


@pytest.fixture(scope="session")
def ops_env(builds):
    return builds.ops_env


@pytest.fixture(scope="session")
def torch_env(builds):
    return builds.torch_env()


@pytest.fixture(scope="session")
def dali_wheel():
    return fetch_dali_wheel


@pytest.fixture(scope="session")
def links(wheelhouse):
    return (wheelhouse, *dali_links())


@pytest.fixture(scope="session")
def make_env(links, tmp_path_factory):
    def make(*requirements, root=None):
        env = Env.create(root or tmp_path_factory.mktemp("env"), links)
        if requirements:
            env.install(*requirements)
        return env

    return make


@pytest.fixture
def make_pip_env(make_env, tmp_path):
    """pip copies what uv links, so an environment with pip lasts only as long as its test."""
    return lambda *requirements: make_env("pip", *requirements, root=tmp_path / "pip-env")


@pytest.fixture
def small_project(tmp_path):
    daliforge("new", "demo-ops", cwd=tmp_path)
    return tmp_path / "demo-ops"
