"""The object that a training loop iterates over."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..._runtime.kit.arguments import as_int
from ..._watch import record_use
from ..datasets.samples import Source, report_left_out
from ..order.sample_order import Position, SampleOrder
from ..pipeline.outputs import Batch
from ..pipeline.placement import Placement
from ..pipeline.tuning import Tuning
from ..recipe.stages import Recipe
from .engine import Engine
from .work import Work

if TYPE_CHECKING:
    from .worker_engine import WorkerEngine

STATE_FORMAT = 1
_EVERY_RANK = -1

_log = logging.getLogger("daliforge_ops")


class Loader:
    """Yields `(images, targets)`. Each loop over it is the next epoch, unless `set_epoch` or
    `load_state_dict` has said otherwise."""

    _position = Position(0, 0)  # Of the next batch.
    _resuming = False
    _engine: Engine | WorkerEngine

    def __init__(
        self,
        samples: Source,
        order: SampleOrder,
        recipe: Recipe,
        placement: Placement,
        tuning: Tuning | Work,
    ) -> None:
        self._order, self._recipe = order, recipe
        if isinstance(tuning, Work):
            from . import worker_engine

            self._engine = worker_engine.WorkerEngine(samples, order, recipe, placement, tuning)
        else:
            self._engine = Engine(samples, order, recipe, placement, tuning)
        record_use()
        if _log.isEnabledFor(logging.INFO):
            classes = samples.count_classes()
            _log.info(
                "DALI%s %s loader (%s): %d samples%s, %d steps on each of %d rank(s), %s, %s",
                " is absent, so workers run the" if isinstance(tuning, Work) else "",
                "training" if order.training else "evaluation",
                "dali-gpu" if placement.gpu_decoding else "dali-cpu",
                *(len(samples), f" of {classes} classes" if classes else ""),
                *(order.steps, order.ranks, self._recipe, tuning),
            )

    def __len__(self) -> int:
        return self._order.steps

    @property
    def batch_size(self) -> int:
        return self._order.batch_size

    def __iter__(self) -> Iterator[Batch]:
        if self._position.step and not self._resuming:  # The last loop was left early.
            self._position = Position(self._position.epoch + 1, 0)
        epoch, first = self._position
        first = first if self._resuming else 0  # A loop on another thread may have moved on.
        self._resuming = False
        self._engine.retry_corrupt_files()
        for step in range(first, len(self)):
            batch = self._engine.fetch(Position(epoch, step), self._order, self._current_recipe())
            if self._position == (epoch, step):  # Unless set_epoch was called inside the loop.
                self._position = self._order.after(self._position)
            if step == len(self) - 1 and self._order.skip_corrupt:  # Not every caller comes back.
                report_left_out(self.corrupt_files, "corrupt file(s)")
            if len(batch[0]) or self._order.ranks > 1:  # Ranks must take equally many steps.
                yield batch
        self._engine.rest()

    @property
    def corrupt_files(self) -> list[str]:
        """The names of the samples that this rank now replaces or leaves out."""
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
        order = self._order
        return {
            "format": STATE_FORMAT,
            **self._position._asdict(),
            "samples": order.samples,
            "global_batch": order.global_batch,
            "shuffle_seed": order.shuffle_seed,
            "draw_seed": order.draw_seed,
            "draw_seed_rank": _EVERY_RANK if order.shared_draw_seed else order.rank,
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
        ours = shared or state["draw_seed_rank"] == self._order.rank
        self._order = dataclasses.replace(
            self._order,
            shuffle_seed=state["shuffle_seed"],
            draw_seed=state["draw_seed"] if ours else self._order.draw_seed,
            shared_draw_seed=shared,
        )
        self._position = Position(state["epoch"], state["step"])
        self._resuming = True
