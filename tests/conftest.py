"""Fixtures that are costly to make, and so are made once for all areas and all workers."""

import os
from pathlib import Path

import pytest
from support import PYTHON_TAG, ROOT, Env, daliforge

from daliforge.project.choose import running_python
from daliforge.project.config import load_project
from daliforge.project.lock import Lock
from daliforge.project.variants import dali_release
from daliforge.source.fetch import fetch_dali
from daliforge.support.files import ensure_folder

TARGETS = ("cuda11-dali1.34.0", "cuda12-dali1.53.0", "cuda12-dali2.4.0", "cuda13-dali2.4.0")
TRAINING = ("torch==2.14.1", "torchvision==0.29.1", "timm", "pillow", "hypothesis", "scipy")
TRAINING += (
    "accelerate",
    "albumentations",
    "datasets",
    "google-crc32c",
    "pytorch-lightning",
    "tfrecord",
)
# Fixtures that compile or download something. A test that uses one, even indirectly, is slow.
SLOW_FIXTURES = {"wheelhouse", "demo_wheelhouse", "dali_wheel", "compilers", "driver", "ppu_sdk"}
SLOW_FIXTURES |= {"checkout", "lint", "programs", "repositories"}

# No test reaches a vendor's real index, downloads a Python, or finds this machine's SDK.
os.environ["DALIFORGE_PPU_INDEX"] = (ROOT / "tests" / "no-such-index").as_uri()
os.environ["UV_PYTHON_DOWNLOADS"] = "never"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
for name in ("PPU_SDK", "PPU_HOME", "PPU_PATH"):
    os.environ.pop(name, None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # Each area stays on one worker, so that its own session fixtures are made once.
        # The builder's files share none that are costly, and together they would end the run alone.
        area = item.path.parent.name
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem if area == "builder" else area))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that every worker of this run sees."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def wheelhouse(shared):
    """The real shim, and a native wheel of each CUDA major and each pinned DALI release."""
    if given := os.environ.get("DALIFORGE_TEST_WHEELHOUSE"):
        return Path(given).resolve()
    only = [f"--only={target}" for target in TARGETS]

    def build(folder):
        daliforge("build", *only, "--out", folder / "wheels", cwd=ROOT)

    return ensure_folder(shared / "wheelhouse", build) / "wheels"


@pytest.fixture(scope="session")
def dali_wheel():
    project = load_project(ROOT)

    def find(platform, version):
        release = dali_release(project, platform, version)
        return fetch_dali(release, Lock(project.lock_path, frozen=True), running_python()).path

    return find


@pytest.fixture(scope="session")
def links(wheelhouse, dali_wheel):
    return (wheelhouse, *(dali_wheel(*target.split("-dali")).parent for target in TARGETS))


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


@pytest.fixture(scope="session")
def ops_env(shared, wheelhouse, links):
    """An environment with the shim, one variant and its DALI. Tests must not change it."""

    def get(target, *others):
        platform, version = target.split("-dali")
        (native,) = wheelhouse.glob(f"*_{platform}-*+dali.{version}-{PYTHON_TAG}-*.whl")
        (shim,) = wheelhouse.glob("daliforge_ops-*.whl")

        def fill(folder):
            Env.create(folder / "env", links).install(f"{shim}[test]", native, *others)

        return Env(ensure_folder(shared / f"{target}-{len(others)}", fill) / "env", links)

    return get


@pytest.fixture(scope="session")
def torch_env(ops_env):
    return ops_env("cuda13-dali2.4.0", *TRAINING)


@pytest.fixture
def keep_bytecode(monkeypatch, shared):
    """Compiling PyTorch anew in every process would take most of a test's time."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(shared / "bytecode"))


@pytest.fixture
def small_project(tmp_path):
    daliforge("new", "demo-ops", cwd=tmp_path)
    return tmp_path / "demo-ops"


@pytest.fixture(scope="session")
def demo_wheelhouse(shared):
    """The shim and the cuda13 wheel of `daliforge new demo-ops`, as declared. Read-only."""

    def build(folder):
        daliforge("new", "demo-ops", cwd=folder)
        daliforge("build", "--only=cuda13", cwd=folder / "demo-ops")

    return ensure_folder(shared / "demo", build) / "demo-ops" / "wheelhouse"
