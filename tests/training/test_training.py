"""Runs the checks in `inside/` in environments that have PyTorch, DALI and the real wheels.

Each is one inner pytest run, because importing PyTorch takes longer than most checks do.
"""

from pathlib import Path

import pytest
from support import uv

INSIDE = Path(__file__).with_name("inside")
PHOTOS = "scikit-image==0.25.2"


def run_inside(env, tmp_path, *checks, extra=()):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    paths = [INSIDE / f"check_{name}.py" for name in checks]
    done = env.run("-m", "pytest", "-c", INSIDE / "pytest.ini", *options, *extra, *paths)
    assert " passed" in done.stdout
    assert "skipped" not in done.stdout


def test_loaders(torch_env, tmp_path):
    site = tmp_path / "site"  # scikit-image is wanted for its photographs alone.
    uv("pip", "install", "-q", "--python", torch_env.python, "--no-deps", "--target", site, PHOTOS)
    checks = ("sources", "epochs", "lookahead", "files", "timm", "convnets", "bench")
    run_inside(torch_env, tmp_path, *checks, extra=[f"--photographs={site / 'skimage' / 'data'}"])


@pytest.mark.parametrize("target", ["cuda11-dali1.34.0", "cuda12-dali1.53.0"])
def test_loaders_on_older_dali_and_without_timm(ops_env, torch_env, tmp_path, target):
    version = torch_env.run("-c", "import importlib.metadata as m; print(m.version('torch'))")
    env = ops_env(target, f"torch=={version.stdout.strip()}", "pillow")
    run_inside(env, tmp_path, "epochs", "lookahead", "files")


def test_importing_the_package_imports_no_heavy_library(torch_env):
    code = "import sys, daliforge_ops; print(*sys.modules)"
    modules = torch_env.run("-c", code).stdout.split()
    assert not {"torch", "timm", "numpy", "nvidia.dali"} & set(modules)


def test_bench_names_the_missing_extra(ops_env, tmp_path):
    done = ops_env("cuda13-dali2.4.0").run("-m", "daliforge_ops", "bench", tmp_path, status=1)
    assert "daliforge-ops[timm]" in done.stderr
