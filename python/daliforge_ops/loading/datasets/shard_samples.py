"""Lists the samples of some shards, and reads their labels."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import DatasetError
from . import class_tars
from .classes import is_hidden, natural_key, number_classes
from .index_cache import Index
from .indexing import Shard, indexes_of
from .samples import NO_LABEL, Labels, Samples, are_classes, report_left_out
from .shard_index import BY_FOLDER, LABEL_KEY, Keys

_WHOLE_NUMBER = re.compile(r"-?0*\d{1,18}(\.0*)?")  # Data frames write 7 as 7.0.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def scan_shards(
    shards: Sequence[Path], keys: Keys, class_to_idx: Mapping[str, int] | None
) -> Samples:
    """The samples of all shards. Those with a negative class are left out, as in timm."""
    keys, indexes = _indexed(shards, keys)
    _report_members(indexes, keys)
    paths, texts = _columns(shards, indexes)
    ranges = np.concatenate([np.empty((0, 2), np.int64), *(indexes[one].ranges for one in shards)])
    known = class_to_idx
    if keys.label == BY_FOLDER:
        members = _ClassMembers(paths, texts, class_to_idx or ())
        known = class_to_idx or number_classes(members.classes)
        report_left_out(members.hidden, "image(s) in hidden folders", members.name)
        order = members.in_order()
        paths, texts = [paths[i] for i in order], [members.classes[i] for i in order]
        ranges = ranges[order]
    if not paths:
        where = shards[0] if shards else "the split"
        raise DatasetError(
            f"No sample in {where} has a .{', .'.join(keys.images)} member. "
            "Name the image's extension with input_key (--input-key)."
        )
    samples = Samples(
        paths,
        np.full(len(paths), NO_LABEL, np.int64),
        ranges,
        shards={str(shard): Shard(shard, keys, index) for shard, index in indexes.items()},
    )
    if not keys.label:
        return samples
    labels, classes = _read_labels(texts, known, samples.name)
    samples = dataclasses.replace(samples, labels=labels, class_to_idx=classes)
    if not are_classes(labels):
        return samples
    if labels.max() < 0:
        raise DatasetError(
            f"Every label in {shards[0]} and the split's other shards is negative. "
            "To read samples without labels, give '' as target_key (--target-key)."
        )
    if labels.min() >= 0:
        return samples
    why = "is not in the class map" if class_to_idx else "is negative"
    report_left_out(np.flatnonzero(labels < 0), f"sample(s) whose label {why}", samples.name)
    return samples.take(np.flatnonzero(labels >= 0))


def classes_in(shards: Sequence[Path], keys: Keys) -> set[str]:
    keys, indexes = _indexed(shards, keys)
    paths, texts = _columns(shards, indexes)
    if keys.label != BY_FOLDER:
        return set(texts)
    members = _ClassMembers(paths, texts, ())
    return {members.classes[i] for i in members.shown}


def _indexed(shards: Sequence[Path], keys: Keys) -> tuple[Keys, dict[Path, Index]]:
    if keys.label == LABEL_KEY and shards and class_tars.hold_classes(shards, keys.images):
        keys = Keys(keys.images, BY_FOLDER)
    return keys, indexes_of(shards, keys)


def _columns(shards: Sequence[Path], indexes: Mapping[Path, Index]) -> tuple[list[str], list[str]]:
    """Each sample's shard and label."""
    paths: list[str] = []
    texts: list[str] = []
    for shard in shards:
        paths += [str(shard)] * len(indexes[shard].labels)
        texts += indexes[shard].labels
    return paths, texts


def _report_members(indexes: Mapping[Path, Index], keys: Keys) -> None:
    why = f"that are not .{', .'.join(keys.images)} files"
    if keys.label != BY_FOLDER:
        why = (
            "that have no image of their own (a link is not read, and WebDataset ends a sample's "
            "name at its first dot)"
        )
    names = [f"{shard}/{name}" for shard, one in indexes.items() for name in one.left_out]
    report_left_out(names, f"sample(s) {why}")


class _ClassMembers:
    """The images in tar files of classes, from their shards and their texts `class/member`."""

    def __init__(self, paths: list[str], texts: list[str], class_map: Collection[str]) -> None:
        self._paths, self._texts = paths, texts
        starts = [text[: text.rfind("/") + 1] for text in texts]  # Each is `class/folder/`.
        parts = {start: start.partition("/") for start in set(starts)}
        stems = {path: Path(path).stem for path in set(paths)}
        self.classes = [parts[s][0] or stems[path] for s, path in zip(starts, paths, strict=True)]
        folders = {start: folder[:-1].lstrip("/") for start, (_, _, folder) in parts.items()}
        # The folder that holds them all may be hidden.
        common = len(os.path.commonpath(list(folders.values()) or [""]))
        hidden = {start for start in parts if is_hidden(folders[start][common:], class_map)}
        self.hidden = [i for i, start in enumerate(starts) if start in hidden]
        self.shown = [i for i, start in enumerate(starts) if start not in hidden]

    def name(self, index: int) -> str:
        return f"{self._paths[index]}/{self._texts[index].partition('/')[2]}"

    def in_order(self) -> list[int]:
        """Those that are not hidden, as timm sorts them."""
        return sorted(self.shown, key=lambda i: natural_key(self._texts[i].partition("/")[2]))


def _read_labels(
    texts: Sequence[str], class_to_idx: Mapping[str, int] | None, name: Callable[[int], str]
) -> tuple[Labels, Mapping[str, int]]:
    distinct = set(texts)
    if class_to_idx is not None:
        numbers = {str(text): number for text, number in class_to_idx.items()}
        if numbers.keys().isdisjoint(distinct):
            raise DatasetError(f"The class map names no label of the shards, such as {texts[0]!r}.")
    elif all(_WHOLE_NUMBER.fullmatch(text) for text in distinct):
        whole = {text: int(text.partition(".")[0]) for text in distinct}
        return np.array([whole[text] for text in texts], np.int64), {}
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
