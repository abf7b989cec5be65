"""The object that a training loop iterates over."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator, Mapping

import torch

from .. import _work_queues
from .._runtime.kit.arguments import as_int
from ..launch.watch import record_use
from . import QUEUES_CAME_LATE
from .engine import Batch, Engine
from .plan import Plan, Position
from .recipe import Placement, Recipe
from .samples import Source, report_left_out
from .tuning import DALIS, Tuning

STATE_FORMAT = 1
_EVERY_RANK = -1
_SEED_BITS = 128  # PyTorch's seeds do not fit a signed 64-bit integer.

_log = logging.getLogger("daliforge_ops")


def job_ranks() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def seed_or_pytorchs(seed: int | None) -> int:
    return int(as_int("seed", torch.initial_seed() if seed is None else seed, _SEED_BITS)) % 2**63


def plan_for(
    samples: Source,
    batch_size: int,
    *,
    training: bool,
    distributed: bool,
    seed: int | None = None,
    repeats: float = 1,
    skip_corrupt: bool = False,
) -> Plan:
    """With no seed, PyTorch's is taken. Ranks seed PyTorch differently but must shuffle alike, so
    they shuffle with 0, as under DistributedSampler."""
    rank, ranks = 0, 1
    if distributed:
        if not torch.distributed.is_initialized():
            raise RuntimeError("distributed=True needs torch.distributed.init_process_group first.")
        rank, ranks = job_ranks()
    shared = seed is not None or not distributed
    seed = seed_or_pytorchs(seed)
    return Plan(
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


class Loader:
    """Yields `(images, targets)`. Each loop over it is the next epoch, unless `set_epoch` or
    `load_state_dict` has said otherwise."""

    _position = Position(0, 0)  # Of the next batch.
    _resuming = False

    def __init__(
        self, samples: Source, plan: Plan, recipe: Recipe, placement: Placement, tuning: Tuning
    ) -> None:
        self._plan, self._recipe = plan, recipe
        self._start_engine(samples, placement, tuning)

    def _start_engine(self, samples: Source, placement: Placement, tuning: Tuning) -> None:
        plan = self._plan
        self._engine = Engine(samples, plan, self._recipe, placement, tuning)
        record_use()
        if _log.isEnabledFor(logging.INFO):
            classes = samples.count_classes()
            _log.info(
                "DALI %s loader (%s): %d samples%s, %d steps on each of %d rank(s), %s, %s",
                "training" if plan.training else "evaluation",
                "dali-gpu" if placement.gpu_decoding else "dali-cpu",
                *(len(samples), f" of {classes} classes" if classes else ""),
                *(plan.steps, plan.ranks, self._recipe, tuning),
            )
        if placement.gpu_decoding and tuning.decoder == DALIS and QUEUES_CAME_LATE:
            _log.warning(
                "CUDA started before the loaders were imported, so decoding will wait for the "
                "model's kernels. Import them first, or export %s=%s.",
                *(_work_queues.VARIABLE, _work_queues.MOST),
            )

    def __len__(self) -> int:
        return self._plan.steps

    @property
    def batch_size(self) -> int:
        return self._plan.batch_size

    def __iter__(self) -> Iterator[Batch]:
        self._choose_epoch()
        yield from self._batches()

    def _choose_epoch(self) -> None:
        if self._position.step and not self._resuming:  # The last loop was left early.
            self._position = Position(self._position.epoch + 1, 0)

    def _batches(self) -> Iterator[Batch]:
        self._resuming = False
        epoch, first = self._position
        for step in range(first, len(self)):
            batch = self._engine.fetch(Position(epoch, step), self._plan, self._current_recipe())
            if self._position == (epoch, step):  # Unless set_epoch was called inside the loop.
                self._position = self._plan.after(self._position)
            if step == len(self) - 1 and self._plan.skip_corrupt:  # Not every caller comes back.
                report_left_out(self.corrupt_files, "corrupt file(s)")
            if len(batch[0]):
                yield batch
        self._engine.rest()

    @property
    def corrupt_files(self) -> list[str]:
        """The names of the samples that this rank has had to replace or leave out so far."""
        return self._engine.repairs.corrupt_names()

    def _current_recipe(self) -> Recipe:
        return self._recipe

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. One that is being resumed still goes on where it was."""
        epoch = as_int("epoch", epoch)
        if epoch < 0:
            raise ValueError(f"epoch must be 0 or more, not {epoch}.")
        if not (self._resuming and epoch == self._position.epoch):
            self._position = Position(epoch, 0)

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch yielded. One rank's state serves for all."""
        plan = self._plan
        return {
            "format": STATE_FORMAT,
            **self._position._asdict(),
            "samples": plan.samples,
            "global_batch": plan.global_batch,
            "shuffle_seed": plan.shuffle_seed,
            "draw_seed": plan.draw_seed,
            "draw_seed_rank": _EVERY_RANK if plan.shared_draw_seed else plan.rank,
        }

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The next loop yields the batches that would have followed the saved state."""
        own = self.state_dict()
        if state.get("format") != STATE_FORMAT or not own.keys() <= state.keys():
            raise ValueError(
                f"This is not a loader state of format {STATE_FORMAT} (its format is "
                f"{state.get('format')!r}). If a later daliforge-ops saved it, upgrade."
            )
        state = {name: as_int(name, state[name], 64) for name in own}
        # Between epochs, the batch size and the number of ranks are free to change.
        for name in ("samples", "global_batch") if state["step"] else ("samples",):
            if state[name] != own[name]:
                raise ValueError(
                    f"The state was saved with {name}={state[name]}, but this loader has "
                    f"{own[name]}. Use set_epoch({state['epoch']}) to start that epoch afresh."
                )
        if state["epoch"] < 0 or not 0 <= state["step"] < len(self):
            raise ValueError(
                f"The state is at step {state['step']} of epoch {state['epoch']}, but this "
                f"loader's epochs have {len(self)} steps."
            )
        # Another rank's own seed is not the one that this rank drew with.
        shared = state["draw_seed_rank"] == _EVERY_RANK
        ours = shared or state["draw_seed_rank"] == self._plan.rank
        self._plan = dataclasses.replace(
            self._plan,
            shuffle_seed=state["shuffle_seed"],
            draw_seed=state["draw_seed"] if ours else self._plan.draw_seed,
            shared_draw_seed=shared,
        )
        self._position = Position(state["epoch"], state["step"])
        self._resuming = True
