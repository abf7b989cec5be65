"""The peers that run in the worker processes of PyTorch's DataLoader."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ..loading.datasets.samples import Samples
from ..loading.errors import MOST_IN_A_ROW
from ..loading.recipe.stages import IMAGENET_MEAN, IMAGENET_STD
from .workload import Workload, epochs_of

# A DataLoader pauses between epochs. Making the epoch long keeps that out of a short timing.
_SHORTEST_EPOCH = 1 << 18
# Workers are forked from a process that has threads. One that hangs must not stop the survey.
_SECONDS_FOR_A_BATCH = 120


class _Images:
    transform: Callable[[Any], Any]

    def __init__(self, samples: Samples, decode: Callable[[int], Any]) -> None:
        self._count, self._decode = len(samples), decode

    def __len__(self) -> int:
        return max(self._count, _SHORTEST_EPOCH)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        for attempt in range(MOST_IN_A_ROW):
            try:
                return self.transform(self._decode((index + attempt) % self._count)), 0
            except OSError:
                continue
        raise OSError(f"{MOST_IN_A_ROW} images in a row cannot be loaded.")


def timm_batches(work: Workload, workers: int) -> Iterator[object]:
    from timm.data.loader import create_loader

    dataset = _Images(work.samples, work.samples.decode)
    pinned = work.placement.on_gpu
    loader = create_loader(dataset, **work.timm_arguments(), num_workers=workers, pin_memory=pinned)
    loader.loader.timeout = _SECONDS_FOR_A_BATCH
    return epochs_of(loader)


def albumentations_batches(work: Workload, workers: int) -> Iterator[object]:
    """It has no RandAugment, so colour jitter stands in. It normalises on the device, like timm."""
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # Or importing it goes online.
    import albumentations
    import cv2

    def decode(index: int) -> Any:
        encoded = np.frombuffer(work.samples.read(index), np.uint8)
        image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
        if image is None:
            raise OSError(work.samples.name(index))
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    steps = albumentations.Compose(
        [
            albumentations.RandomResizedCrop(size=(work.size, work.size)),
            albumentations.HorizontalFlip(),
            albumentations.ColorJitter(0.4, 0.4, 0.4, 0, p=1 if work.policy else 0),
            albumentations.CoarseDropout(p=work.erase_prob),
        ]
    )
    cv2.setNumThreads(0)
    dataset = _Images(work.samples, decode)
    dataset.transform = lambda image: np.ascontiguousarray(steps(image=image)["image"])
    loader = torch.utils.data.DataLoader(
        dataset,
        work.batch_size,
        shuffle=True,
        num_workers=workers,
        pin_memory=work.placement.on_gpu,
        timeout=_SECONDS_FOR_A_BATCH,
        multiprocessing_context="fork",
    )
    device, dtype = work.placement.device, work.timm_arguments()["img_dtype"]
    mean, std = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device, dtype=dtype)
    for images, _ in epochs_of(loader):
        yield images.to(device, non_blocking=True).to(dtype).sub_(mean).div_(std)
