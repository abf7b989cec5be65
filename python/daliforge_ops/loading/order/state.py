"""A DataLoader's state. Format 2 adds to format 1 what a sampler drew its order from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._runtime.kit.arguments import as_int
from .own_sampler import OwnSampler
from .ranks import job_ranks, seed_or_pytorchs
from .sample_order import Position
from .sampling import Sampling, has_rank
from .schedule import Progress, Schedule, Seeds

FORMAT = 2
_EVERY_RANK = _NONE = -1
_NUMBERS = (
    "epoch",
    "step",
    "samples",
    "global_batch",
    "shuffle_seed",
    "draw_seed",
    "draw_seed_rank",
)


def _size(sampling: Sampling) -> dict[str, int]:
    return dict(zip(("samples", "global_batch"), sampling.size(), strict=True))


def state_of(schedule: Schedule, sampling: Sampling) -> dict[str, Any]:
    seeds, progress = schedule.seeds or Seeds(_NONE, _NONE), schedule.progress
    rank = job_ranks()[0]
    state: dict[str, Any] = {
        "format": FORMAT,
        **schedule.position._asdict(),
        **_size(sampling),
        "shuffle_seed": seeds.shuffle,
        "draw_seed": seeds.draw,
        "draw_seed_rank": _EVERY_RANK if seeds.shared else rank,
        "seed_given": int(seeds.given),
        "rank": rank,
        "checksum": _NONE if progress.checksum is None else progress.checksum,
    }
    if type(epoch := getattr(sampling.with_epoch, "epoch", None)) is int:
        state["sampler_epoch"] = epoch
    generators = dict(progress.generators)
    if not schedule.position.step:
        generators = {name: one.text() for name, one in sampling.generators().items()}
    return state | ({"generators": generators} if generators else {})


def _in_format_2(state: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    if state.get("format") not in (1, FORMAT) or not state.keys() >= {*_NUMBERS}:
        raise ValueError(
            f"This is not a loader state of format 1 or {FORMAT} (its format is "
            f"{state.get('format')!r}). If a later daliforge-ops saved it, upgrade."
        )
    given = bool(schedule.seeds and schedule.seeds.given)
    defaults = {"seed_given": int(given), "rank": _NONE, "checksum": _NONE}
    return {name: as_int(name, {**defaults, **state}[name], 64) for name in (*_NUMBERS, *defaults)}


def load_state(
    saved: Mapping[str, Any], schedule: Schedule, sampling: Sampling, steps: int | None
) -> None:
    state, rank = _in_format_2(saved, schedule), job_ranks()[0]
    epoch, step = position = Position(state["epoch"], state["step"])
    afresh = f"Use set_epoch({epoch}) to start that epoch afresh."
    # Between epochs, the data set, the batch size and the number of ranks are free to change.
    for name, own in _size(sampling).items() if step else ():
        if state[name] != own:
            raise ValueError(
                f"The state was saved with {name}={state[name]}, but this loader has {own}. "
                + afresh
            )
    is_own = any(isinstance(one, OwnSampler) for one in sampling.samplers[:2])
    if min(position) < 0 or (is_own and sampling.is_plain and step and step >= (steps or 0)):
        raise ValueError(
            f"The state is at step {step} of epoch {epoch}, but this loader's epochs have "
            f"{steps} steps."
        )
    generators, ours = dict(saved.get("generators", {})), state["rank"] == rank
    if generators and not (ours or _draws_alike(sampling, generators)):
        if step:
            raise ValueError(
                f"Rank {state['rank']} saved the state, and each rank's sampler draws its own "
                f"order. Load on each rank the state that it saved. {afresh}"
            )
        generators = {}
    for name, generator in sampling.generators().items():
        if name in generators:
            generator.set(generator.parsed(generators[name]))
    sampler_epoch = saved.get("sampler_epoch") if sampling.with_epoch is not None else None
    if sampler_epoch is not None:
        sampling.with_epoch.set_epoch(sampler_epoch)
    schedule.seeds = _seeds_in(state, schedule.seeds, rank)
    checksum = state["checksum"] if ours and state["checksum"] != _NONE else None
    progress = Progress(generators, checksum, getattr(sampling.with_epoch, "epoch", None))
    schedule.progress = progress if step else Progress()
    schedule.position, schedule.resuming = position, True
    schedule.current = schedule.adapter = None


def _draws_alike(sampling: Sampling, saved: Mapping[str, str]) -> bool:
    """Whether this rank's sampler takes its part of the order that the saving rank's drew."""
    if sampling.divides or any(hasattr(one, "process_index") for one in sampling.samplers):
        return True  # We and Accelerate give all ranks one generator.
    own = sampling.generators()
    pairs = ((own[name], text) for key, text in saved.items() if (name := key.split("@")[0]) in own)
    # A generator's state starts with its seed.
    return has_rank(sampling.batches) and all(
        one.get()[:8].equal(one.parsed(text)[:8]) for one, text in pairs
    )


def _seeds_in(state: Mapping[str, int], own: Seeds | None, rank: int) -> Seeds | None:
    if state["shuffle_seed"] == _NONE:
        return None if state["step"] else own
    shared, draw = state["draw_seed_rank"] == _EVERY_RANK, state["draw_seed"]
    if not shared and state["draw_seed_rank"] != rank:  # This rank drew with another.
        draw = own.draw if own else seed_or_pytorchs(None)
    return Seeds(state["shuffle_seed"], draw, shared, bool(state["seed_given"]))
