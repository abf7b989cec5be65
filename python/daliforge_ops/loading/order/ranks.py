"""Gives this process its place in a distributed job, and its seeds."""

from __future__ import annotations

from typing import TypeVar

import torch

from ..._runtime.kit.arguments import as_int
from ..datasets.samples import Source
from .sample_order import SampleOrder

_Value = TypeVar("_Value")

_SEED_BITS = 128  # PyTorch's seeds do not fit a signed 64-bit integer.


def job_ranks() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def from_all_ranks(own: _Value) -> list[_Value]:
    """Every rank must call this."""
    every = [own] * job_ranks()[1]
    if len(every) > 1:
        torch.distributed.all_gather_object(every, own)
    return every


def seed_or_pytorchs(seed: int | None) -> int:
    return int(as_int("seed", torch.initial_seed() if seed is None else seed, _SEED_BITS)) % 2**63


def order_for(
    samples: Source,
    batch_size: int,
    *,
    training: bool,
    distributed: bool,
    seed: int | None = None,
    repeats: float = 1,
    skip_corrupt: bool = False,
) -> SampleOrder:
    """With no seed, PyTorch's is taken. Ranks seed PyTorch differently but must shuffle alike, so
    they shuffle with 0, as under DistributedSampler."""
    rank, ranks = 0, 1
    if distributed:
        if not torch.distributed.is_initialized():
            raise RuntimeError("distributed=True needs torch.distributed.init_process_group first.")
        rank, ranks = job_ranks()
    shared = seed is not None or not distributed
    seed = seed_or_pytorchs(seed)
    return SampleOrder(
        len(samples),
        as_int("batch_size", batch_size),
        training,
        rank,
        ranks,
        shuffle_seed=seed if shared else 0,
        draw_seed=seed,
        repeats=repeats,
        shared_draw_seed=shared,
        skip_corrupt=skip_corrupt,
    )
