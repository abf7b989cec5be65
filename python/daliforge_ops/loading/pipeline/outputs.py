"""The last steps of a batch, whichever lane has made it."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from ..errors import DatasetError
from ..recipe.stages import Recipe
from .feeder import Job

Batch = tuple[torch.Tensor, torch.Tensor]


def require_one_size(sizes: Iterable[tuple[int, int]]) -> None:
    if len(distinct := sorted(set(sizes))) > 1:
        shown = " and ".join(f"{height}x{width}" for height, width in distinct[:2])
        raise DatasetError(
            f"The images of a batch differ in size, such as {shown}. "
            "End the transform with a crop, or with a Resize to (height, width)."
        )


def finish(
    job: Job, recipe: Recipe, images: torch.Tensor, soft_labels: torch.Tensor | None
) -> Batch:
    images = images.to(recipe.dtype)
    if recipe.channels == 1:
        images = images.narrow(3 if recipe.channels_last else 1, 0, 1).contiguous()
    targets = torch.tensor(job.labels) if soft_labels is None else soft_labels
    targets = targets.to(images.device, non_blocking=images.is_cuda)
    if job.order.skip_corrupt and job.substituted.any():
        kept = torch.tensor(~job.substituted, device=images.device)
        images, targets = images[kept], targets[kept]
    return images.permute(0, 3, 1, 2) if recipe.channels_last else images, targets
