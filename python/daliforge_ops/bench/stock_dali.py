"""The nearest that DALI's own operators come to the recipe."""

from __future__ import annotations

import re
import tarfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nvidia.dali as dali
from nvidia.dali import fn, types
from nvidia.dali.auto_aug import auto_augment, rand_augment

from .._runtime.scratch import ScratchFolder
from ..loading.datasets.class_tars import hold_classes
from ..loading.datasets.samples import Samples
from ..loading.datasets.shard_index import IMAGE_KEYS
from ..loading.pipeline.tuning import Tuning
from ..loading.recipe.stages import IMAGENET_MEAN, IMAGENET_STD
from .workload import Workload, runs_of

_MOST_COPIES = 4096


def batches(work: Workload, tuning: Tuning) -> Iterator[object]:
    """Its batches stay in DALI's buffers: it is spared the copy to PyTorch that ours makes."""
    define = dali.pipeline_def(enable_conditionals=True)(_graph)
    with ScratchFolder("daliforge-bench-") as scratch:
        with warnings.catch_warnings(record=True):  # DALI's policies use its own deprecated names.
            pipeline = define(
                work,
                tuning,
                scratch.path,
                batch_size=work.batch_size,
                num_threads=tuning.num_threads,
                device_id=work.placement.device.index if work.placement.on_gpu else None,
                prefetch_queue_depth=tuning.prefetch_depth,
            )
        yield from runs_of(pipeline)


def _graph(work: Workload, tuning: Tuning, folder: Path) -> Any:
    images = _decode_and_crop(_read(work.samples, folder), work, tuning)
    images = fn.resize(images, size=[work.size, work.size], interp_type=types.INTERP_LINEAR)
    if work.placement.on_gpu:
        images = images.gpu()
    if work.policy:
        images = _apply_policy(images, work.policy, work.size)
    if work.erase_prob:
        images = _erase(images, work.erase_prob)
    return fn.crop_mirror_normalize(
        images,
        mirror=fn.random.coin_flip(),
        mean=[255 * value for value in IMAGENET_MEAN],
        std=[255 * value for value in IMAGENET_STD],
        dtype=types.FLOAT16 if work.placement.on_gpu else types.FLOAT,
    )


@dali.pipeline.do_not_convert  # type: ignore[untyped-decorator]
def _read(samples: Samples, folder: Path) -> Any:
    """DALI's readers do not find the images of class tars or of TFRecord files unaided, so the
    first of those are copied to `folder`."""
    if samples.ranges is None:
        return fn.readers.file(files=list(samples.paths), random_shuffle=True)[0]
    shards = list(dict.fromkeys(samples.paths))
    if tarfile.is_tarfile(shards[0]) and not hold_classes(list(map(Path, shards)), IMAGE_KEYS):
        return fn.readers.webdataset(
            paths=shards, ext=[";".join(IMAGE_KEYS)], missing_component_behavior="skip"
        )
    copies = [folder / str(index) for index in range(min(len(samples), _MOST_COPIES))]
    for index, copy in enumerate(copies):
        copy.write_bytes(samples.read(index))
    return fn.readers.file(files=list(map(str, copies)), random_shuffle=True)[0]


def _decode_and_crop(encoded: Any, work: Workload, tuning: Tuning) -> Any:
    if not work.placement.gpu_decoding:
        return fn.decoders.image_random_crop(encoded, device="cpu")
    load = tuning.hw_decoder_load
    return fn.decoders.image_random_crop(encoded, device="mixed", hw_decoder_load=load)


def _apply_policy(images: Any, policy: str, size: int) -> Any:
    if not policy.startswith("rand"):
        return auto_augment.auto_augment_image_net(images, shape=[size, size])
    numbers = {key: int(value) for key, value in re.findall(r"-([mn])(\d+)", policy)}
    magnitude = min(3 * numbers.get("m", 10), 30)  # timm's scale ends at 10, DALI's at 30.
    return rand_augment.rand_augment(images, numbers.get("n", 2), magnitude, shape=[size, size])


def _erase(images: Any, probability: float) -> Any:
    """With a constant: DALI has no per-pixel erasing."""
    sides = fn.random.uniform(range=[0.15, 0.55], shape=[2])
    corner = fn.random.uniform(range=[0.0, 0.45], shape=[2])
    chosen = fn.random.coin_flip(probability=probability)
    return fn.erase(images, anchor=corner, shape=sides * chosen, axes=[0, 1], normalized=True)
