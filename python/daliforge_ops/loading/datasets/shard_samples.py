"""Lists the samples of some shards, and reads their labels."""

from __future__ import annotations

import dataclasses
import json
import os
import random
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import DatasetError
from . import class_tars
from .classes import is_hidden, natural_key, number_classes
from .samples import NO_LABEL, Labels, Samples, are_classes, report_left_out
from .shard_index import BY_FOLDER, Index, IndexedSample, Keys, Shard, index_of

_WHOLE_NUMBER = re.compile(r"-?0*\d{1,18}(\.0*)?")  # Data frames write 7 as 7.0.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

Row = tuple[str, IndexedSample]  # With its shard's path.


def scan_shards(
    shards: Sequence[Path], keys: Keys, class_to_idx: Mapping[str, int] | None
) -> Samples:
    """The samples of all shards. Those with a negative class are left out, as in timm."""
    keys, indexes, rows = _indexed(shards, keys)
    _report_members(indexes, keys)
    known = class_to_idx
    if keys.label == BY_FOLDER:
        known = class_to_idx or number_classes(map(_class_of, rows))
        rows, hidden = _without_hidden(rows, class_to_idx or ())
        report_left_out(hidden, "image(s) in hidden folders")
        rows.sort(key=lambda row: natural_key(_member_of(row)))  # As timm does.
    if not rows:
        where = shards[0] if shards else "the split"
        raise DatasetError(
            f"No sample in {where} has a .{', .'.join(keys.images)} member. "
            "Name the image's extension with input_key (--input-key)."
        )
    samples = Samples(
        [path for path, _ in rows],
        np.full(len(rows), NO_LABEL, np.int64),
        np.array([entry[:2] for _, entry in rows], np.int64),
        shards={str(shard): Shard(shard, keys, index) for shard, index in indexes.items()},
    )
    if not keys.label:
        return samples
    labels, classes = _read_labels(_texts(rows, keys), known, samples.name)
    samples = dataclasses.replace(samples, labels=labels, class_to_idx=classes)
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


def classes_in(shards: Sequence[Path], keys: Keys) -> set[str]:
    keys, _, rows = _indexed(shards, keys)
    return set(_texts(_without_hidden(rows)[0] if keys.label == BY_FOLDER else rows, keys))


def _indexed(shards: Sequence[Path], keys: Keys) -> tuple[Keys, dict[Path, Index], list[Row]]:
    if keys.label == Keys.label and shards and class_tars.hold_classes(shards, keys.images):
        keys = Keys(keys.images, BY_FOLDER)
    # Ranks that start together take the shards in different orders, and so share the indexing.
    shuffled = random.SystemRandom().sample(list(shards), len(shards))
    indexes = {shard: index_of(shard, keys) for shard in shuffled}
    names = {shard: str(shard) for shard in shards}
    rows = [(names[shard], entry) for shard in shards for entry in indexes[shard].entries]
    return keys, {shard: indexes[shard] for shard in shards}, rows


def _report_members(indexes: Mapping[Path, Index], keys: Keys) -> None:
    why = f"that are not .{', .'.join(keys.images)} files"
    if keys.label != BY_FOLDER:
        why = (
            "that have no image of their own (a link is not read, and WebDataset ends a sample's "
            "name at its first dot)"
        )
    names = [f"{shard}/{name}" for shard, one in indexes.items() for name in one.left_out]
    report_left_out(names, f"sample(s) {why}")


def _texts(rows: list[Row], keys: Keys) -> list[str]:
    return list(map(_class_of, rows)) if keys.label == BY_FOLDER else [row[1][2] for row in rows]


def _class_of(row: Row) -> str:
    return row[1][2].partition("/")[0] or Path(row[0]).stem


def _member_of(row: Row) -> str:
    return row[1][2].partition("/")[2]


def _without_hidden(
    rows: list[Row], class_map: Collection[str] = ()
) -> tuple[list[Row], list[str]]:
    """Also gives the names of the others. The folder that holds them all may be hidden."""
    folders = [_member_of(row).rpartition("/")[0].lstrip("/") for row in rows]
    start = len(os.path.commonpath(list(set(folders)) or [""]))
    hidden = {folder for folder in set(folders) if is_hidden(folder[start:], class_map)}
    pairs = list(zip(rows, folders, strict=True))
    names = [f"{row[0]}/{_member_of(row)}" for row, folder in pairs if folder in hidden]
    return [row for row, folder in pairs if folder not in hidden], names


def _read_labels(
    texts: Sequence[str], class_to_idx: Mapping[str, int] | None, name: Callable[[int], str]
) -> tuple[Labels, Mapping[str, int]]:
    distinct = set(texts)
    if class_to_idx is not None:
        numbers = {str(text): number for text, number in class_to_idx.items()}
        if numbers.keys().isdisjoint(distinct):
            raise DatasetError(f"The class map names no label of the shards, such as {texts[0]!r}.")
    elif all(_WHOLE_NUMBER.fullmatch(text) for text in distinct):
        return np.array([int(text.partition(".")[0]) for text in texts], np.int64), {}
    elif all(_NUMBER.fullmatch(text) for text in distinct) and not all(map(str.isdigit, distinct)):
        return np.array([float(text) for text in texts], np.float32), {}
    elif any(text.startswith("[") and text.endswith("]") for text in distinct):
        return _read_lists(texts), {}
    else:
        _refuse_stray_text(texts, {text for text in distinct if not _NUMBER.fullmatch(text)}, name)
        numbers = number_classes(distinct)
    return np.array([numbers.get(text, NO_LABEL) for text in texts], np.int64), numbers


def _refuse_stray_text(texts: Sequence[str], words: set[str], name: Callable[[int], str]) -> None:
    """It would turn the numbers into names, and so give them other values."""
    strays = [index for index, text in enumerate(texts) if text in words]
    if 0 < 2 * len(strays) <= len(texts):
        raise DatasetError(
            f"The label of {name(strays[0])} is {texts[strays[0]]!r}, but "
            f"{len(texts) - len(strays)} of the {len(texts)} labels are numbers. Correct it, or if "
            "all are names of classes, give a class_map (--class-map)."
        )


def _read_lists(texts: Sequence[str]) -> Labels:
    try:
        labels = np.array([json.loads(text) for text in texts])
        return labels if labels.dtype.kind in "bi" else labels.astype(np.float32)
    except (TypeError, ValueError):
        raise DatasetError(
            f"The shards' labels, such as {texts[0]}, are not all lists of numbers of one length. "
            "Store a 0 or a 1 for every class, or name another label with target_key."
        ) from None
