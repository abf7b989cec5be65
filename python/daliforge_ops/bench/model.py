"""A timm model's training step, as `train.py --amp --channels-last` takes it.

cuDNN's autotuning is left off: it can take longer than all the timings together.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

from ..loading.pipeline.outputs import Batch
from .workload import Workload


def _check_size(model: torch.nn.Module, name: str, size: int) -> None:
    """Many models take one size only. That should come out before the timings, not after them."""
    own = model.pretrained_cfg["input_size"][-1]
    if size == own:
        return
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"{name} does not take {size} pixels. Try --img-size {own}.") from error
    model.train()


class Trainer:
    def __init__(self, name: str, work: Workload) -> None:
        import timm

        if not timm.is_model(name):
            raise ValueError(f"timm has no model {name!r}. timm.list_models() names them all.")
        self._device, self._amp = work.placement.device, work.placement.on_gpu
        model = timm.create_model(name)
        _check_size(model, name, work.size)
        self._model = model.to(self._device, memory_format=torch.channels_last)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=1e-4, momentum=0.9)
        self._scaler = torch.amp.GradScaler(enabled=self._amp)

    def steps(self, batches: Iterator[Batch]) -> Iterator[None]:
        for images, labels in batches:
            with torch.autocast(self._device.type, enabled=self._amp):
                scores = self._model(images.contiguous(memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(scores, labels % scores.shape[1])
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            yield None
