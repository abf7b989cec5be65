"""timm's `create_loader` and `create_dataset`, on our operators, with or without DALI."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ._runtime.kit.arguments import as_float
from .loading.batches.loader import Loader
from .loading.batches.options import has_dali
from .loading.batches.work import Work, mode_for
from .loading.datasets.objects import ImageDataset, members_of, modes_of, source_of
from .loading.datasets.samples import Samples, Source, are_classes
from .loading.datasets.splits import open_split
from .loading.errors import CorruptImageError, DatasetError, UnsupportedError
from .loading.order.ranks import from_all_ranks, job_ranks, order_for
from .loading.pipeline.outputs import Batch
from .loading.pipeline.placement import place
from .loading.pipeline.tuning import Tuning, choose_tuning
from .loading.recipe.stages import IMAGENET_MEAN, IMAGENET_STD, Recipe
from .loading.recipe.timm import mix_of, recipe_of
from .loading.recipe.timm_transforms import transform_of

__all__ = [
    "CorruptImageError",
    "DatasetError",
    "TimmLoader",
    "UnsupportedError",
    "create_dataset",
    "create_loader",
]

_log = logging.getLogger("daliforge_ops")


class TimmLoader(Loader):
    """A `Loader` with the attributes that timm's scripts use."""

    batch_sampler = None
    dataset: Any
    _collate_fn: Any
    _distributed: bool | None

    def __iter__(self) -> Iterator[Batch]:
        order, ranks = self._order, job_ranks()[1]
        if order.training and ranks > 1 and self._distributed is None:
            raise ValueError(
                f"This job has {ranks} ranks. Pass distributed=True to create_loader to give each "
                "its part of an epoch, or distributed=False if each is to get all of its data set."
            )
        if order.training and order.shared_draw_seed and order.ranks == ranks > 1:
            seeds = from_all_ranks(order.shuffle_seed)  # They may have been given different ones.
            shared = len(set(seeds)) == 1
            self._order = replace(order, shuffle_seed=seeds[0], shared_draw_seed=shared)
        return super().__iter__()

    @property
    def sampler(self) -> SimpleNamespace:
        """Has `set_epoch`, which is all that the scripts ask of a sampler."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    @property
    def mixup_enabled(self) -> bool:
        """When set to False, images are left unmixed and the targets stay soft, as in timm."""
        return self._recipe.mix is not None and bool(self._collate_fn.mixup_enabled)

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        if self._recipe.mix is not None:
            self._collate_fn.mixup_enabled = enabled

    def _current_recipe(self) -> Recipe:
        mix = mix_of(self._collate_fn)
        return self._recipe.with_stage("mix", mix) if mix else self._recipe


def create_loader(
    dataset: Any,
    input_size: int | Sequence[int],
    batch_size: int,
    is_training: bool = False,
    no_aug: bool = False,
    re_prob: float = 0.0,
    re_mode: str = "const",
    re_count: int = 1,
    re_split: bool = False,
    train_crop_mode: str | None = None,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
    hflip: float = 0.5,
    vflip: float = 0.0,
    color_jitter: float | Sequence[float] | None = 0.4,
    color_jitter_prob: float | None = None,
    grayscale_prob: float = 0.0,
    gaussian_blur_prob: float = 0.0,
    auto_augment: str | None = None,
    num_aug_repeats: float = 0,
    num_aug_splits: int = 0,
    interpolation: str = "bilinear",
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    num_workers: int = 1,
    distributed: bool | None = None,
    crop_pct: float | None = None,
    crop_mode: str | None = None,
    crop_border_pixels: int | None = None,
    collate_fn: Callable[..., Any] | None = None,
    pin_memory: bool = False,
    fp16: bool = False,
    img_dtype: torch.dtype = torch.float32,
    device: torch.device | str = torch.device("cuda"),  # noqa: B008
    use_prefetcher: bool = True,
    use_multi_epochs_loader: bool = False,
    persistent_workers: bool = True,
    worker_seeding: str = "all",
    tf_preprocessing: bool = False,
    input_size_choices: Sequence[Any] | None = None,
    batch_size_choices: Sequence[int] | None = None,
    batch_choice_weights: Sequence[float] | None = None,
    batch_choice_seed: int = 0,
    batch_choice_schedule: str = "constant",
    batch_schedule_epochs: int | None = None,
    batch_schedule_spread: float = 0.65,
    batch_schedule_random_mix: float = 0.1,
    num_batches: int | None = None,
    *,
    backend: str | None = None,
    seed: int | None = None,
    num_threads: int | None = None,
    prefetch_depth: int | None = None,
    hw_decoder_load: float | None = None,
    pipelines: int | None = None,
    decoder: str | None = None,
    skip_corrupt: bool = False,
) -> TimmLoader:
    """A loader of normalised NCHW batches on `device`, with the arguments of timm's function.

    `dataset` is a path, the result of `create_dataset` (this module's or timm's), or any map-style
    data set whose items hold files. An argument that cannot be honoured raises
    `UnsupportedError`, which names it. Where there is no DALI, `num_workers` processes run timm's
    own transforms, and the GPU computes their pixels afterwards.

    Beyond timm's arguments:
        backend: "dali-gpu" or "dali-cpu", where to decode. By default, on `device`.
        seed: Fixes the order and the augmentation; the same on every rank. By default, PyTorch's.
        num_threads, prefetch_depth, hw_decoder_load, pipelines: What the `bench` command tunes.
        decoder: "daliforge" or "dali". By default, ours with "dali-gpu", and otherwise DALI's.
        skip_corrupt: Evaluation leaves corrupt files out and counts them, instead of raising.
    """
    given = SimpleNamespace(**locals())
    recipe = recipe_of(given)
    if not use_prefetcher and backend != "dali-gpu" and not torch.cuda.is_available():
        device = "cpu"  # Without its prefetcher timm never looks at the device, nor needs a GPU.
    placement = place(device, backend)
    _check_members(dataset, recipe)
    samples = source_of(dataset, "train" if is_training else "validation")
    order = order_for(
        samples,
        batch_size,
        training=is_training,
        distributed=bool(distributed),
        seed=seed,
        repeats=_repeats(num_aug_repeats),
        skip_corrupt=skip_corrupt and not is_training,
    )
    if recipe.mix is not None:
        _check_labels(samples, recipe.mix["num_classes"])
    tuning: Tuning | Work = choose_tuning(
        gpu_decoding=placement.gpu_decoding and has_dali(),
        workers=num_workers,
        num_threads=num_threads,
        prefetch_depth=prefetch_depth,
        hw_decoder_load=hw_decoder_load,
        pipelines=pipelines,
        decoder=decoder,
    )
    if not has_dali():
        mode = mode_for(placement, decoder)
        tuning = Work(transform_of(given, recipe), int(num_workers), persistent_workers, mode)
    loader = TimmLoader(samples, order, recipe, placement, tuning)
    loader.dataset = samples if isinstance(dataset, (str, os.PathLike)) else dataset
    loader._collate_fn, loader._distributed = collate_fn, distributed
    return loader


def _check_members(dataset: Any, recipe: Recipe) -> None:
    if "L" in modes_of(dataset) and recipe.channels != 1:
        raise UnsupportedError("input_img_mode", "L", "Give input_size as (1, height, width).")
    for member in members_of(dataset):
        if (transform := getattr(member, "transform", None)) is not None:
            _log.warning(
                "The data set's own transform is not used: as in timm, create_loader's arguments "
                "take its place. daliforge_ops.data.DataLoader would run it. It is %s",
                " ".join(repr(transform).split()),
            )


def _repeats(num_aug_repeats: float | None) -> float:
    """train.py passes a float, which need not be whole."""
    repeats = as_float("num_aug_repeats", num_aug_repeats or 1)
    if not repeats >= 1:
        raise UnsupportedError("num_aug_repeats", num_aug_repeats, "Give 0, or 1 or more.")
    return repeats


def _check_labels(samples: Source, num_classes: int) -> None:
    """Where they are not listed, the operator checks each label as it comes."""
    first = np.zeros(1, np.int64)
    labels = samples.labels if isinstance(samples, Samples) else samples.find(first).labels
    if not are_classes(labels):
        raise UnsupportedError("label", labels[0].tolist(), "Mixup needs one class for a sample.")
    lowest, highest = labels.min(), labels.max()
    if lowest < 0 or highest >= num_classes:
        raise DatasetError(
            f"The labels run from {lowest} to {highest}, but mixup has num_classes={num_classes}."
        )


def create_dataset(
    name: str,
    root: str | os.PathLike[str] | None = None,
    split: str = "validation",
    search_split: bool = True,
    class_map: Mapping[str, int] | str | None = None,
    *,
    input_img_mode: str = "RGB",
    input_key: str | None = None,
    target_key: str | None = None,
    num_samples: int | None = None,
    transform: Callable[[Any], Any] | None = None,
    target_transform: Callable[[Any], Any] | None = None,
    is_training: bool = False,
    download: bool = False,
    batch_size: int = 1,
    seed: int = 42,
    trust_remote_code: bool = False,
    **others: Any,
) -> ImageDataset:
    """Lists an image folder, tar files or TFRecord files for `create_loader`, as timm does.

    What `root` holds decides; where it holds both, a `name` of "wds/..." chooses the shards. It is
    quicker than timm's on a large folder, and needs no `webdataset` package. The last five
    arguments only concern timm's streaming data sets.
    """
    if name.lower().startswith(("torch/", "tfds/", "hfds/", "hfids/")):
        fix = "It lists image folders, tar files and TFRecord files, by their path."
        raise UnsupportedError("dataset", name, fix)
    if not root:
        raise DatasetError("The data set's folder is not given: pass root (--data-dir).")
    modes_of(SimpleNamespace(input_img_mode=input_img_mode))
    for argument, value in others.items():
        if value and (argument, value) != ("target_format", "indices"):  # timm's default.
            raise UnsupportedError(argument, value, "It lists each file of a split once, as it is.")
    samples = open_split(
        root,
        split,
        search_split=search_split,
        class_map=class_map,
        input_key=input_key,
        target_key=target_key,
        prefer_shards=name.lower().startswith("wds/"),
    )
    if num_samples and num_samples != len(samples):
        raise UnsupportedError("num_samples", num_samples, f"An epoch is all {len(samples)}.")
    dataset = ImageDataset(**vars(samples))
    dataset.input_img_mode = input_img_mode or "RGB"
    dataset.transform, dataset.target_transform = transform, target_transform
    return dataset
