"""Makes the index of one shard, as the JSON that is stored.

Worker processes run this, so it imports none of NumPy, Pillow, PyTorch and the compiled module.
"""

from __future__ import annotations

import gc
import json
import os
import pickle
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import DatasetError, TooLargeError
from . import class_tars, tfrecord, webdataset
from .shard_file import IndexedSample, ShardFile

FORMAT = 1
IMAGE_KEYS = ("jpg", "jpeg", "png", "webp")
LABEL_KEY = "cls"
BY_FOLDER = "/"  # No member's extension can be this.


class Keys(NamedTuple):
    """Which member of a sample is its image, and which member or JSON field is its label.

    Its `repr` is part of the name of a stored index.
    """

    images: tuple[str, ...] = IMAGE_KEYS
    label: str = LABEL_KEY


class Job(NamedTuple):
    shard: Path
    keys: Keys
    stamp: int  # The shard's time of change, which unlike that of modification cannot be set.
    most_bytes: int  # Of a label, a record or a header.


def make_index(job: Job, report: Callable[[int], None]) -> bytes:
    """`report` is told now and then how far the shard has been read."""
    left_out: list[str] = []  # The members in no sample.
    try:
        with job.shard.open("rb", buffering=0) as opened:
            file = ShardFile(job.shard, opened.fileno(), job.most_bytes, report)
            samples = list(_scan(file, job.keys, left_out))
    except TooLargeError as error:
        raise DatasetError(f"The shard {job.shard} has a damaged header: {error}.") from error
    except OSError as error:
        raise unreadable(job.shard, error) from error
    except tarfile.TarError as error:
        raise DatasetError(
            f"The shard {job.shard} is not a whole, uncompressed tar file ({error}). "
            "Decompress it, or copy or pack it again."
        ) from error
    index = {"format": FORMAT, "samples": samples, "left_out": left_out, "changed": job.stamp}
    return json.dumps(index, separators=(",", ":"), check_circular=False).encode()


def unreadable(shard: Path, error: OSError) -> DatasetError:
    return DatasetError(f"Cannot read the shard {shard}: {error.strerror}.")


def _scan(file: ShardFile, keys: Keys, left_out: list[str]) -> Iterator[IndexedSample]:
    if tfrecord.is_tfrecord(file.path):
        images = tfrecord.IMAGE_FEATURES if keys.images == IMAGE_KEYS else keys.images
        labels = {LABEL_KEY: tfrecord.LABEL_FEATURES, "": ()}.get(keys.label, (keys.label,))
        return tfrecord.scan(file, images, labels)
    if keys.label == BY_FOLDER:
        return class_tars.scan(file, keys.images, left_out)
    return webdataset.scan(file, keys.images, keys.label, left_out)


def serve() -> None:
    """A worker's life. It answers each job with offsets, and then with the index or an error."""

    def answer(message: int | bytes | Exception) -> None:
        try:
            pickle.dump(message, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # The process that asked was killed.
            os._exit(1)

    gc.set_threshold(1 << 20)  # Members are many, and are in no cycles.
    while True:
        try:
            job = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer(make_index(job, answer))
        except Exception as error:
            answer(error)
