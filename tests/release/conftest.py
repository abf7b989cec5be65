import json

import pytest
from support import Env, daliforge


@pytest.fixture(scope="session")
def native_wheel(demo_wheelhouse):
    return next(demo_wheelhouse.glob("demo_ops_cuda13-*.whl"))


@pytest.fixture(scope="session")
def demo_env(demo_wheelhouse, dali_wheel, tmp_path_factory):
    """The template's wheels and DALI, installed by name. Read-only."""
    links = (demo_wheelhouse, dali_wheel("cuda13", "2.4.0").parent)
    env = Env.create(tmp_path_factory.mktemp("demo-env"), links)
    env.install("demo-ops[cuda13,test]")
    return env


@pytest.fixture(scope="session")
def tested(demo_wheelhouse, tmp_path_factory):
    """The one row of `daliforge test --json`, from a run that can see no device."""
    hidden = {"CUDA_VISIBLE_DEVICES": "", "PYTEST_ADDOPTS": "-k nothing"}
    hidden["DEMO_OPS_VARIANT"] = "cuda12"
    folder = tmp_path_factory.mktemp("tested 测试")
    (row,) = json.loads(daliforge("test", demo_wheelhouse, "--json", cwd=folder, env=hidden).stdout)
    return row
