"""Looks for a contender's best settings."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from ..loading.pipeline.tuning import DECODERS, OURS, Tuning

# A setting has to win by more than short timings differ by chance.
_MARGIN = 1.03


def tuning_choices(
    cores: int, *, gpu_decoding: bool, in_turns: bool = False
) -> dict[str, list[Any]]:
    """`in_turns` is for our loader, which alone has several pipelines and a choice of decoders."""
    return {
        "decoder": list(DECODERS) if gpu_decoding and in_turns else [],
        "hw_decoder_load": [1.0, 0.85, 0.65, 0.0] if gpu_decoding else [],
        "num_threads": sorted({min(count, cores) for count in (4, 8, 16)} | {cores}),
        "prefetch_depth": [2, 3, 4],
        "pipelines": [1, 2] if gpu_decoding and in_turns else [],
    }


def search_tuning(
    rate: Callable[[Tuning], float], start: Tuning, choices: Mapping[str, list[Any]]
) -> tuple[Tuning, dict[Tuning, float]]:
    """Varies one setting at a time, keeping the best. Also gives every rate that it measured."""
    best, rates = start, {start: rate(start)}
    for name, values in choices.items():
        if name == "hw_decoder_load" and best.decoder == OURS:
            continue
        for value in values:
            candidate = dataclasses.replace(best, **{name: value})
            if candidate not in rates:
                rates[candidate] = rate(candidate)
            if rates[candidate] > rates[best] * _MARGIN:
                best = candidate
    return best, rates


def worker_choices(cores: int) -> list[int]:
    """Every core, all but the one that the training loop needs, and half of them."""
    return sorted({cores, max(1, cores - 1), max(1, cores // 2)}, reverse=True)
