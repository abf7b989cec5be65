"""The loader interface of NVIDIA's DeepLearningExamples (PyTorch/Classification/ConvNets)."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchvision import transforms
from torchvision.datasets.folder import IMG_EXTENSIONS, find_classes, make_dataset

from . import _options
from .loading.batches.loader import Loader
from .loading.batches.options import has_dali
from .loading.batches.work import Work, mode_for
from .loading.datasets.classes import is_hidden, renumbered
from .loading.datasets.samples import Samples, report_left_out
from .loading.datasets.shards import shards_in
from .loading.datasets.splits import open_split
from .loading.errors import DatasetError, UnsupportedError
from .loading.order.ranks import order_for
from .loading.pipeline.outputs import Batch
from .loading.pipeline.placement import place
from .loading.pipeline.tuning import Tuning, choose_tuning
from .loading.recipe.stages import IMAGENET_MEAN, IMAGENET_STD, Recipe
from .loading.recipe.timm import in_timms_order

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
    recipe = _recipe(image_size, interpolation, memory_format)
    samples = _samples(Path(data_path), "train", num_classes)
    crop = transforms.RandomResizedCrop(image_size, interpolation=_filter(interpolation))
    transform = transforms.Compose(
        [crop, transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    )
    loader = _loader(
        samples, recipe, transform, batch_size, num_classes * one_hot, workers, dali_cpu
    )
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
    recipe = _recipe(image_size, interpolation, memory_format, crop_pct)
    samples = _samples(Path(data_path), "val", num_classes)
    resize = transforms.Resize(image_size + crop_padding, _filter(interpolation))
    transform = transforms.Compose(
        [resize, transforms.CenterCrop(image_size), transforms.PILToTensor()]
    )
    loader = _loader(
        samples, recipe, transform, batch_size, num_classes * one_hot, workers, dali_cpu
    )
    return loader, len(loader)


def _recipe(
    size: int, interpolation: str, layout: torch.memory_format, crop_pct: float | None = None
) -> Recipe:
    """For evaluation if `crop_pct` is given."""
    if interpolation not in _FILTERS:
        raise UnsupportedError("interpolation", interpolation, f"Choose {', '.join(_FILTERS)}.")
    name, last = _FILTERS[interpolation], layout == torch.channels_last
    finish = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD, "layout": "HWC" if last else "CHW"}
    if crop_pct:
        return in_timms_order(
            _options.center_crop(size, crop_pct, "center", name), {}, None, finish
        )
    crop = {"size": size, "crop": "random", "interpolation": name}
    return in_timms_order(crop, {"hflip": 0.5}, None, finish)


def _filter(interpolation: str) -> Any:
    return transforms.InterpolationMode(_FILTERS[interpolation])


def _folders(root: Path, split: str) -> Samples:
    """In torchvision's order, so that a checkpoint fits either backend."""
    names, alone = find_classes(root / split)
    report_left_out([root / split / name for name in names if is_hidden(name)], "hidden folder(s)")
    visible = {name: number for name, number in alone.items() if not is_hidden(name)}
    samples = Samples.of_pairs(make_dataset(root / split, visible, IMG_EXTENSIONS), alone)
    training = [path.name for path in root.glob("train/[!.]*") if path.is_dir()]
    return renumbered(samples, [training], sorted)


def _samples(root: Path, split: str, num_classes: int) -> Samples:
    folder = root / split
    if folder.is_dir() and any(path.is_dir() for path in folder.iterdir()):
        samples = _folders(root, split)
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
    samples: Samples,
    recipe: Recipe,
    transform: Any,
    batch_size: int,
    one_hot: int,
    workers: int,
    dali_cpu: bool,
) -> Loader:
    """`transform` is the recipe's start in torchvision, for where there is no DALI. `one_hot` is
    the number of classes to expand the labels to, or 0."""
    device = "cpu" if dali_cpu and not torch.cuda.is_available() else "cuda"
    placement = place(device, "dali-cpu" if dali_cpu else "dali-gpu")
    distributed = torch.distributed.is_initialized()
    training = recipe.stages[0].arguments["crop"] == "random"
    order = order_for(samples, batch_size, training=training, distributed=distributed)
    tuning: Tuning | Work
    if has_dali():
        tuning = choose_tuning(gpu_decoding=placement.gpu_decoding, workers=workers)
    else:
        tuning = Work(transform, workers, True, mode_for(placement))
    if not one_hot:
        return Loader(samples, order, recipe, placement, tuning)
    loader = _OneHotLoader(samples, order, recipe, placement, tuning)
    loader.classes = one_hot
    return loader
