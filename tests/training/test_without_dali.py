"""An environment with the CUDA wheel, PyTorch and timm, in which DALI was never installed."""

import json
from pathlib import Path

import pytest
from builds import PYTORCH
from support import PYTHON_TAG

pytestmark = pytest.mark.slow


def test_the_launcher_and_all_loaders_run_in_the_deferred_mode(builds, data):
    (native,) = builds.wheelhouse().glob(f"*_cuda13-*-{PYTHON_TAG}-*.whl")
    (shim,) = builds.wheelhouse().glob("daliforge_ops-*.whl")
    wanted = ("--no-deps", shim, native, "timm")
    env = builds.env(*wanted, conda_packages=(*PYTORCH, "torchvision"))
    script = Path(__file__).with_name("scripts") / "without_dali.py"
    words = ("-m", "daliforge_ops.launch", script, data, "--data-backends=dali-cpu")
    done = env.run(*words, env={"DALIFORGE_DECODER": "daliforge"})
    assert json.loads(done.stdout) == {
        "dali": False,
        "steps": 4,
        "labels": list(range(17)),
        "deferred": 17,
        "convnets": [[4, 3, 8, 8]] * 4,
    }
    assert "DALI is absent, so workers run the training loader" in done.stderr
    assert "deferred 4 of its first 4 images" in done.stderr
    assert "DALI did not run" not in done.stderr
