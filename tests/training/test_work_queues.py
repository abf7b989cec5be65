"""The loaders and the launcher ask CUDA for more hardware queues, where that harms nobody."""

import pytest
from stand_in_hosts import build_driver, driver_settings

VARIABLE = "CUDA_DEVICE_MAX_CONNECTIONS"
SHOW = f"import os; print(os.environ.get('{VARIABLE}'))"


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)


@pytest.mark.parametrize(
    ("backend", "given", "expected"),
    [
        ("dali-gpu", {}, "32"),
        ("pytorch", {}, "None"),
        ("dali-gpu", {VARIABLE: "1"}, "1"),
        ("dali-gpu", {"CUDA_MPS_PIPE_DIRECTORY": "pipes"}, "None"),
    ],
)
def test_the_launcher(torch_env, tmp_path, backend, given, expected):
    script = tmp_path / "script.py"
    script.write_text(SHOW)
    done = torch_env.run("-m", "daliforge_ops.launch", script, "--data-backend", backend, env=given)
    assert done.stdout.strip() == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import daliforge_ops.timm", "32"),
        ("import daliforge_ops.convnets", "32"),
        ("import daliforge_ops.fn", "None"),
    ],
)
def test_importing_a_loader(torch_env, code, expected):
    assert torch_env.run("-c", f"{code}; {SHOW}").stdout.strip() == expected


@pytest.mark.parametrize(
    ("before", "given", "late"),
    [
        ("None", {}, False),
        ("ctypes.CDLL('libcuda.so.1')", {}, False),
        ("ctypes.CDLL('libcuda.so.1').cuInit(0)", {}, True),
        ("ctypes.CDLL('libcuda.so.1').cuInit(0)", {VARIABLE: "32"}, False),
    ],
)
def test_an_import_after_the_drivers_start_is_noticed(torch_env, tmp_path, before, given, late):
    env = driver_settings(build_driver(tmp_path)) | given
    ask = "from daliforge_ops.loading import QUEUES_CAME_LATE as late; print(late)"
    done = torch_env.run("-c", f"import ctypes; {before}; {ask}", env=env)
    assert done.stdout.strip() == str(late)
