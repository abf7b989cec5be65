"""Runs the checks in `inside/` in environments that have PyTorch, DALI and the real wheels."""

from pathlib import Path

import pytest
from inner import checks_in
from support import uv

INSIDE = Path(__file__).with_name("inside")
PHOTOS = "scikit-image==0.25.2"
WITHOUT_TIMM = [INSIDE / f"check_{name}.py" for name in ("epochs", "lookahead", "files")]


@pytest.fixture(scope="module")
def photographs(torch_env, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")  # scikit-image is wanted for its photographs alone.
    uv("pip", "install", "-q", "--python", torch_env.python, "--no-deps", "--target", site, PHOTOS)
    return site / "skimage" / "data"


@pytest.fixture(scope="module")
def torch_version(torch_env):
    ask = "import importlib.metadata as m; print(m.version('torch'))"
    return torch_env.run("-c", ask).stdout.strip()


@pytest.mark.parametrize("check", checks_in(*sorted(INSIDE.glob("check_*.py"))))
def test_loaders(check, inner, request, torch_env, photographs):
    inner.verify(request.node, torch_env, INSIDE, f"--photographs={photographs}")


@pytest.mark.parametrize("check", checks_in(*WITHOUT_TIMM))
@pytest.mark.parametrize("target", ["cuda11-dali1.34.0", "cuda12-dali1.53.0"])
def test_loaders_on_older_dali_and_without_timm(
    check, target, inner, request, ops_env, torch_version
):
    inner.verify(request.node, ops_env(target, f"torch=={torch_version}", "pillow"), INSIDE)


def test_importing_the_package_imports_no_heavy_library(torch_env):
    code = "import sys, daliforge_ops; print(*sys.modules)"
    modules = torch_env.run("-c", code).stdout.split()
    assert not {"torch", "timm", "numpy", "nvidia.dali"} & set(modules)


def test_bench_names_the_missing_extra(ops_env, tmp_path):
    done = ops_env("cuda13-dali2.4.0").run("-m", "daliforge_ops", "bench", tmp_path, status=1)
    assert "daliforge-ops[timm]" in done.stderr
