"""Finds a split's WebDataset shards and lists their samples."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .errors import DatasetError
from .folders import natural_key, number_classes
from .samples import NO_LABEL, Integers, Samples
from .shard_index import Keys, shard_entries

IMAGE_KEYS = ("jpg", "jpeg", "png", "webp")
SPLIT_NAMES = (("train", "training"), ("val", "valid", "validation", "eval", "evaluation"))

_WHOLE_NUMBER = re.compile(r"-?0*\d{1,18}(\.0*)?")  # Data frames write 7 as 7.0.


def synonyms(split: str) -> tuple[str, ...]:
    """The split's own name first, then the other names that such a split goes by."""
    return (split, *(name for names in SPLIT_NAMES if split in names for name in names))


def shards_in(folder: Path) -> list[Path]:
    # Compressed shards are listed too, so that indexing refuses them by name.
    shards = [path for pattern in ("[!.]*.tar", "[!.]*.tar.gz") for path in folder.glob(pattern)]
    return sorted(shards, key=lambda path: (natural_key(path.name), path.name))


def find_shards(folder: Path, split: str) -> list[Path]:
    """By a pattern such as `train-{000..127}.tar`, by timm's info file, or by the files' names."""
    if ".tar" in split:
        patterns = split.partition("|")[0].split("::")
        return [folder / name for pattern in patterns for name in _expand(pattern)]
    described = _described_split(folder, split)
    if described.get("filenames"):
        return [folder / name for name in described["filenames"]]
    shards = shards_in(folder)
    words = {shard: set(re.split(r"[^a-z]+", shard.name.lower())) for shard in shards}
    chosen = [shard for shard in shards if words[shard] & set(synonyms(split))]
    if not chosen and any(words[shard] & set(names) for shard in shards for names in SPLIT_NAMES):
        raise DatasetError(f"{folder} has shards of other splits, but none of {split!r}.")
    return chosen or shards


def alternative_label(folder: Path, split: str) -> str:
    """The JSON field that timm's info file names as this split's label, if any."""
    return str(_described_split(folder, split).get("alt_label") or "")


def _described_split(folder: Path, split: str) -> dict[str, Sequence[str]]:
    for info in (folder / "_info.json", folder / "info.json"):
        if info.is_file():
            try:
                return dict(json.loads(info.read_bytes()).get("splits", {}).get(split, {}))
            except (ValueError, AttributeError, TypeError) as error:
                if shards_in(folder):  # Among images it is only a stray file.
                    raise DatasetError(f"{info} is not a timm info file: {error}.") from error
    return {}


def _expand(pattern: str) -> list[str]:
    braces = re.search(r"\{(?:(\d+)\.\.(\d+)|([^{}]*))\}", pattern)
    if not braces:
        return [pattern]
    first, last, words = braces.groups()
    if words is None:
        choices = [str(n).zfill(len(first)) for n in range(int(first), int(last) + 1)]
    else:
        choices = words.split(",")
    head, tail = pattern[: braces.start()], pattern[braces.end() :]
    return [head + choice + rest for choice in choices for rest in _expand(tail)]


def scan_shards(
    shards: Sequence[Path], keys: Keys, class_to_idx: Mapping[str, int] | None
) -> Samples:
    """The samples of all shards. Those with a negative label are left out, as in timm."""
    # Ranks that start together take the shards in different orders, and so share the indexing.
    shuffled = random.SystemRandom().sample(list(shards), len(shards))
    entries = {str(shard): shard_entries(shard, keys) for shard in shuffled}
    names = [str(shard) for shard in shards]
    paths = [name for name in names for _ in entries[name]]
    rows = [entry for name in names for entry in entries[name]]
    if not rows:
        where = shards[0] if shards else "the split"
        raise DatasetError(
            f"No sample in {where} has a .{', .'.join(keys.images)} member. "
            "Name the image's extension with input_key (--input-key)."
        )
    ranges = np.array([row[:2] for row in rows], np.int64)
    if not keys.label:
        return Samples(paths, np.full(len(rows), NO_LABEL, np.int64), ranges)
    labels, classes = _number_labels([row[2] for row in rows], class_to_idx)
    if labels.max() < 0:
        raise DatasetError(
            f"Every label in {shards[0]} and the split's other shards is negative. "
            "To read samples without labels, give '' as target_key (--target-key)."
        )
    return Samples(paths, labels, ranges, classes).take(np.flatnonzero(labels >= 0))


def _number_labels(
    texts: Sequence[str], class_to_idx: Mapping[str, int] | None
) -> tuple[Integers, Mapping[str, int]]:
    if class_to_idx is not None:
        numbers = {str(name): number for name, number in class_to_idx.items()}
        if numbers.keys().isdisjoint(texts):
            raise DatasetError(f"The class map names no label of the shards, such as {texts[0]!r}.")
    elif all(_WHOLE_NUMBER.fullmatch(text) for text in set(texts)):
        return np.array([int(text.partition(".")[0]) for text in texts], np.int64), {}
    else:
        numbers = number_classes(texts)
    return np.array([numbers.get(text, NO_LABEL) for text in texts], np.int64), numbers
