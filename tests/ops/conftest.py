"""`made_up.DEVICE` is the GPU wherever PyTorch sees one, and `--require-gpu` insists on that."""

import gc
import os

import pytest

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"  # Or PyTorch's threads spin after each operation.


def pytest_collection_finish():
    gc.freeze()  # Each collection would walk through all that the libraries have made at import.
    # tests/quick_start.py would undo that, and need freeze no more.
    gc.unfreeze = lambda: None
    gc.callbacks[:] = [one for one in gc.callbacks if one.__name__ != "_freeze_while_importing"]


def pytest_sessionstart(session):
    if session.config.getoption("require_gpu"):
        from made_up import DEVICE

        if DEVICE != "cuda":
            pytest.exit("--require-gpu was given, but PyTorch sees no GPU.", returncode=1)
