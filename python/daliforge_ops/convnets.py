"""The loader interface of NVIDIA's DeepLearningExamples (PyTorch/Classification/ConvNets)."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchvision.datasets import ImageFolder

from .loading.engine import Batch
from .loading.errors import DatasetError, UnsupportedError
from .loading.loader import Loader, plan_for
from .loading.recipe import IMAGENET_MEAN, IMAGENET_STD, Recipe, place
from .loading.samples import Samples
from .loading.shards import shards_in
from .loading.sources import open_split
from .loading.tuning import choose_tuning

__all__ = ["get_dali_train_loader", "get_dali_val_loader"]

LoaderFactory = Callable[..., tuple[Loader, int]]

# DALI's "triangular" is the antialiased bilinear filter that Pillow calls bilinear.
_FILTERS = {"bilinear": "bilinear", "triangular": "bilinear", "bicubic": "bicubic"}


def get_dali_train_loader(dali_cpu: bool = False) -> LoaderFactory:
    """A function that gives `(loader, steps)` for `train` under its `data_path`."""
    return partial(_train_loader, dali_cpu=dali_cpu)


def get_dali_val_loader(dali_cpu: bool = False) -> LoaderFactory:
    """A function that gives `(loader, steps)` for `val` under its `data_path`."""
    return partial(_val_loader, dali_cpu=dali_cpu)


class _OneHotLoader(Loader):
    classes: int

    def __iter__(self) -> Iterator[Batch]:
        for images, labels in super().__iter__():
            one_hot = torch.zeros(len(labels), self.classes, device=labels.device)
            yield images, one_hot.scatter_(1, labels[:, None], 1.0)


def _train_loader(
    data_path: str | os.PathLike[str],
    image_size: int,
    batch_size: int,
    num_classes: int,
    one_hot: bool,
    interpolation: str = "bilinear",
    augmentation: str | None = None,
    start_epoch: int = 0,
    workers: int = 5,
    _worker_init_fn: Any = None,
    memory_format: torch.memory_format = torch.contiguous_format,
    prefetch_factor: int = 2,
    *,
    dali_cpu: bool,
) -> tuple[Loader, int]:
    if augmentation is not None:
        raise UnsupportedError("augmentation", augmentation, "Use --data-backends pytorch for it.")
    recipe = _recipe(image_size, interpolation, memory_format, training=True)
    samples = _samples(Path(data_path), "train", num_classes)
    loader = _loader(samples, recipe, batch_size, num_classes * one_hot, workers, dali_cpu)
    loader.set_epoch(start_epoch)
    return loader, len(loader)


def _val_loader(
    data_path: str | os.PathLike[str],
    image_size: int,
    batch_size: int,
    num_classes: int,
    one_hot: bool,
    interpolation: str = "bilinear",
    crop_padding: int = 32,
    workers: int = 5,
    _worker_init_fn: Any = None,
    memory_format: torch.memory_format = torch.contiguous_format,
    prefetch_factor: int = 2,
    *,
    dali_cpu: bool,
) -> tuple[Loader, int]:
    # The shorter side becomes floor(size / crop_pct); the half keeps rounding from lowering it.
    crop_pct = image_size / (image_size + crop_padding + 0.5)
    recipe = _recipe(image_size, interpolation, memory_format, training=False, crop_pct=crop_pct)
    samples = _samples(Path(data_path), "val", num_classes)
    loader = _loader(samples, recipe, batch_size, num_classes * one_hot, workers, dali_cpu)
    return loader, len(loader)


def _recipe(
    size: int, interpolation: str, layout: torch.memory_format, *, training: bool, **crop: float
) -> Recipe:
    if interpolation not in _FILTERS:
        raise UnsupportedError("interpolation", interpolation, f"Choose {', '.join(_FILTERS)}.")
    return Recipe(
        random_crop=training,
        crop={"size": (size, size), "interpolation": _FILTERS[interpolation], **crop},
        augment={"hflip": 0.5} if training else {},
        finish={"mean": IMAGENET_MEAN, "std": IMAGENET_STD},
        channels_last=layout == torch.channels_last,
    )


def _samples(root: Path, split: str, num_classes: int) -> Samples:
    """Folders are numbered by torchvision, so that a checkpoint fits either backend."""
    folder = root / split
    if folder.is_dir() and any(path.is_dir() for path in folder.iterdir()):
        listed = ImageFolder(str(folder))
        samples = Samples.of_pairs(listed.samples, listed.class_to_idx)
    elif shards_in(folder) or shards_in(root):
        samples = open_split(root, split)
    else:
        raise DatasetError(f"{folder} must hold a folder for each class, or shards.")
    if samples.labels.max() >= num_classes:
        raise DatasetError(
            f"{folder} has the label {samples.labels.max()}, but the model has {num_classes} "
            "classes. Set --num_classes."
        )
    return samples


def _loader(
    samples: Samples, recipe: Recipe, batch_size: int, one_hot: int, workers: int, dali_cpu: bool
) -> Loader:
    """`one_hot` is the number of classes to expand the labels to, or 0."""
    device = "cpu" if dali_cpu and not torch.cuda.is_available() else "cuda"
    placement = place(device, "dali-cpu" if dali_cpu else "dali-gpu")
    distributed = torch.distributed.is_initialized()
    plan = plan_for(samples, batch_size, training=recipe.random_crop, distributed=distributed)
    tuning = choose_tuning(gpu_decoding=placement.gpu_decoding, workers=workers)
    if not one_hot:
        return Loader(samples, plan, recipe, placement, tuning)
    loader = _OneHotLoader(samples, plan, recipe, placement, tuning)
    loader.classes = one_hot
    return loader
