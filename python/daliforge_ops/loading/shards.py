"""Finds a split's shards, which are tar or TFRecord files, and lists their samples."""

from __future__ import annotations

import json
import logging
import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from . import class_tars, tfrecord
from .errors import DatasetError
from .folders import natural_key, number_classes
from .samples import NO_LABEL, Labels, Samples, are_classes, report_left_out
from .shard_index import BY_FOLDER, Entry, Index, Keys, index_of

SPLIT_NAMES = (("train", "training"), ("val", "valid", "validation", "eval", "evaluation"))

_WHOLE_NUMBER = re.compile(r"-?0*\d{1,18}(\.0*)?")  # Data frames write 7 as 7.0.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

_log = logging.getLogger("daliforge_ops")


def synonyms(split: str) -> tuple[str, ...]:
    """The split's own name first, then the other names that such a split goes by."""
    return (split, *(name for names in SPLIT_NAMES if split in names for name in names))


def is_shard(path: Path) -> bool:
    """Compressed shards count too, so that indexing refuses them by name."""
    return path.name.endswith((".tar", ".tar.gz")) or tfrecord.is_tfrecord(path)


def is_pattern(split: str) -> bool:
    return ".tar" in split or "{" in split or tfrecord.is_tfrecord(Path(split))


def shards_in(folder: Path) -> list[Path]:
    shards = [path for path in folder.glob("[!.]*") if is_shard(path) and not path.is_dir()]
    return sorted(shards, key=lambda path: (natural_key(path.name), path.name))


def find_shards(folder: Path, split: str) -> list[Path]:
    """By a pattern such as `train-{000..127}.tar`, by timm's info file, or by the files' names."""
    if is_pattern(split):
        patterns = split.partition("|")[0].split("::")
        return [folder / name for pattern in patterns for name in _expand(pattern)]
    described = _described_split(folder, split)
    if described.get("filenames"):
        return [folder / name for name in described["filenames"]]
    shards = shards_in(folder)
    words = {shard: set(re.split(r"[^a-z]+", shard.name.lower())) for shard in shards}
    if not split:
        present = [names[0] for names in (*SPLIT_NAMES, ("test",)) if _any_named(words, names)]
        if len(present) > 1:
            raise DatasetError(
                f"{folder} has shards of the splits {' and '.join(present)}. Give a list of the "
                "shards that you want, or a pattern such as train-{000..127}.tar."
            )
        return shards
    chosen = [shard for shard in shards if words[shard] & set(synonyms(split))]
    if not chosen and any(_any_named(words, names) for names in SPLIT_NAMES):
        raise DatasetError(f"{folder} has shards of other splits, but none of {split!r}.")
    return chosen or shards


def _any_named(words: Mapping[Path, set[str]], names: Sequence[str]) -> bool:
    return any(found & set(names) for found in words.values())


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
    """The samples of all shards. Those with a negative class are left out, as in timm."""
    by_folder = keys.label == Keys.label and shards and class_tars.hold_classes(shards, keys.images)
    if by_folder:
        keys = Keys(keys.images, BY_FOLDER)
    # Ranks that start together take the shards in different orders, and so share the indexing.
    shuffled = random.SystemRandom().sample(list(shards), len(shards))
    indexes = {shard: index_of(shard, keys) for shard in shuffled}
    names = {shard: str(shard) for shard in shards}
    rows = [(names[shard], entry) for shard in shards for entry in indexes[shard].entries]
    _report_members({shard: indexes[shard] for shard in shards}, keys)
    if not rows:
        where = shards[0] if shards else "the split"
        raise DatasetError(
            f"No sample in {where} has a .{', .'.join(keys.images)} member. "
            "Name the image's extension with input_key (--input-key)."
        )
    if by_folder:
        rows = _in_timms_order(rows)
        class_to_idx = class_to_idx or number_classes(entry[2] for _, entry in rows)
    paths = [path for path, _ in rows]
    ranges = np.array([entry[:2] for _, entry in rows], np.int64)
    if not keys.label:
        return Samples(paths, np.full(len(rows), NO_LABEL, np.int64), ranges)
    labels, classes = _read_labels([entry[2] for _, entry in rows], class_to_idx)
    samples = Samples(paths, labels, ranges, classes)
    if not are_classes(labels):
        return samples
    if labels.max() < 0:
        raise DatasetError(
            f"Every label in {shards[0]} and the split's other shards is negative. "
            "To read samples without labels, give '' as target_key (--target-key)."
        )
    why = "is not in the class map" if class_to_idx else "is negative"
    report_left_out(np.flatnonzero(labels < 0), f"sample(s) whose label {why}", samples.name)
    return samples.take(np.flatnonzero(labels >= 0))


def _report_members(indexes: Mapping[Path, Index], keys: Keys) -> None:
    why = f"that are not .{', .'.join(keys.images)} files"
    if keys.label != BY_FOLDER:
        why = (
            "that have no image of their own (a link is not read, and WebDataset ends a sample's "
            "name at its first dot)"
        )
    names = [f"{shard}/{name}" for shard, one in indexes.items() for name in one.left_out or ()]
    report_left_out(names, f"sample(s) {why}")
    if unknown := [index.file for index in indexes.values() if index.left_out is None]:
        _log.warning(
            "%d shard(s) were indexed by an earlier release, which did not record the samples "
            "that it left out. Delete %s to have them checked.",
            *(len(unknown), unknown[0].parent),
        )


def _in_timms_order(rows: list[tuple[str, Entry]]) -> list[tuple[str, Entry]]:
    """Sorted by the members' names, with the class alone as the label."""
    rows = sorted(rows, key=lambda row: natural_key(row[1][2].partition("/")[2]))
    return [
        (path, (offset, size, label.partition("/")[0] or Path(path).stem))
        for path, (offset, size, label) in rows
    ]


def _read_labels(
    texts: Sequence[str], class_to_idx: Mapping[str, int] | None
) -> tuple[Labels, Mapping[str, int]]:
    distinct = set(texts)
    if class_to_idx is not None:
        numbers = {str(name): number for name, number in class_to_idx.items()}
        if numbers.keys().isdisjoint(distinct):
            raise DatasetError(f"The class map names no label of the shards, such as {texts[0]!r}.")
    elif all(_WHOLE_NUMBER.fullmatch(text) for text in distinct):
        return np.array([int(text.partition(".")[0]) for text in texts], np.int64), {}
    elif all(_NUMBER.fullmatch(text) for text in distinct) and not all(map(str.isdigit, distinct)):
        return np.array([float(text) for text in texts], np.float32), {}
    elif any(text.startswith("[") and text.endswith("]") for text in distinct):
        return _read_lists(texts), {}
    else:
        numbers = number_classes(distinct)
    return np.array([numbers.get(text, NO_LABEL) for text in texts], np.int64), numbers


def _read_lists(texts: Sequence[str]) -> Labels:
    try:
        labels = np.array([json.loads(text) for text in texts])
        return labels if labels.dtype.kind in "bi" else labels.astype(np.float32)
    except (TypeError, ValueError):
        raise DatasetError(
            f"The shards' labels, such as {texts[0]}, are not all lists of numbers of one length. "
            "Store a 0 or a 1 for every class, or name another label with target_key."
        ) from None
