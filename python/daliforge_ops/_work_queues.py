"""Asks CUDA for enough hardware queues that the decoder does not wait for the model.

CUDA spreads all streams over 8 queues, and nvJPEG has 14 streams on Hopper. One that shares the
model's queue waits for every kernel in it, and the whole batch with it. CUDA reads the variable
once, when it starts, which even `torch.cuda.is_available()` makes it do.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping, MutableMapping
from pathlib import Path

VARIABLE = "CUDA_DEVICE_MAX_CONNECTIONS"
MOST = "32"

_MPS_SOCKET = Path("/tmp/nvidia-mps/control")


def wanted(environment: Mapping[str, str]) -> bool:
    """Not if the user has chosen, nor under MPS, where more queues mean fewer clients."""
    if VARIABLE in environment or "CUDA_MPS_PIPE_DIRECTORY" in environment:
        return False
    try:
        return not _MPS_SOCKET.exists()
    except PermissionError:  # It is another user's.
        return True


def request(environment: MutableMapping[str, str]) -> bool:
    """Says whether it set the variable."""
    if not wanted(environment):
        return False
    environment[VARIABLE] = MOST
    return True


def request_here() -> bool:
    """For this process. Says whether that came too late."""
    return request(os.environ) and _driver_has_started()


def _driver_has_started() -> bool:
    """Neither loads the driver nor starts it: until cuInit, its calls only return an error."""
    try:
        count_gpus = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).cuDeviceGetCount
    except (OSError, AttributeError):
        return False
    return bool(count_gpus(ctypes.byref(ctypes.c_int())) == 0)
