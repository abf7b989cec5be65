"""The settings that change a loader's speed, and neither its samples nor their draws."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..._runtime.kit.arguments import as_float, as_int

VARIABLES = {
    "num_threads": "DALIFORGE_NUM_THREADS",
    "prefetch_depth": "DALIFORGE_PREFETCH_DEPTH",
    "hw_decoder_load": "DALIFORGE_HW_DECODER_LOAD",
    "pipelines": "DALIFORGE_PIPELINES",
    "decoder": "DALIFORGE_DECODER",
}

OURS, DALIS = DECODERS = ("daliforge", "dali")

_Number = TypeVar("_Number", int, float)

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_USUAL_RANKS_ON_A_NODE = 8
_MOST_THREADS_FOR_NVJPEG = 8
_PREFETCH_DEPTH = 3
_HW_DECODER_LOAD = 1.0


@dataclass(frozen=True)
class Tuning:
    num_threads: int
    prefetch_depth: int
    hw_decoder_load: float
    pipelines: int = 1
    decoder: str = DALIS

    def __post_init__(self) -> None:
        for name in ("num_threads", "prefetch_depth", "pipelines"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise _invalid(name, "a whole number from 1 up", value)
        if not 0 <= self.hw_decoder_load <= 1:
            raise _invalid("hw_decoder_load", "from 0 to 1", self.hw_decoder_load)
        if self.decoder not in DECODERS:
            raise _invalid("decoder", " or ".join(map(repr, DECODERS)), self.decoder)


def _invalid(name: str, expected: str, value: object) -> ValueError:
    return ValueError(f"{name} ({VARIABLES[name]}) must be {expected}, not {value!r}.")


def cores_per_rank() -> int:
    """The cores that this process may use, shared with the other ranks of its node."""
    everywhere = int(os.environ.get("WORLD_SIZE") or 1)
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or min(everywhere, _USUAL_RANKS_ON_A_NODE))
    return max(1, min(len(os.sched_getaffinity(0)), _cores_of_node() // ranks))


def _cores_of_node() -> int:
    """A container sees all of its host's cores, but may have a quota of a few."""
    cores = os.cpu_count() or 1
    try:
        quota, period = map(int, _CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # The file says "max" where there is no quota.
        return cores
    return min(cores, -(-quota // period))


def choose_tuning(*, gpu_decoding: bool, workers: int = 0, **given: Any) -> Tuning:
    """Arguments beat the environment, which beats the defaults.

    A script's worker count is only a lower limit: it was chosen for processes, not for threads.
    """
    cores, decoder = cores_per_rank(), _decoder(given.get("decoder"), gpu_decoding)
    ours = decoder == OURS  # With two, one batch is uploaded while another is decoded.
    pipelines = _setting("pipelines", given, 2 if gpu_decoding and ours else 1)
    threads = min(cores, _MOST_THREADS_FOR_NVJPEG) if gpu_decoding and not ours else cores
    return Tuning(
        _setting("num_threads", given, max(threads, as_int("num_workers", workers))),
        _setting("prefetch_depth", given, _PREFETCH_DEPTH),
        _setting("hw_decoder_load", given, _HW_DECODER_LOAD),
        pipelines,
        decoder,
    )


def _decoder(given: str | None, gpu_decoding: bool) -> str:
    if given is not None:
        return given
    return os.environ.get(VARIABLES["decoder"], "").strip() or (OURS if gpu_decoding else DALIS)


def _setting(name: str, given: dict[str, Any], default: _Number) -> _Number:
    if given.get(name) is not None:
        number = as_int if isinstance(default, int) else as_float
        return type(default)(number(name, given[name]))
    text = os.environ.get(VARIABLES[name], "").strip()
    try:
        return type(default)(text) if text else default
    except ValueError:
        kind = "a whole number" if isinstance(default, int) else "a number"
        raise _invalid(name, kind, text) from None
