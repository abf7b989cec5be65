"""Finds a split's shards, which are tar or TFRecord files."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import DatasetError
from . import tfrecord
from .classes import natural_key

SPLIT_NAMES = (
    ("train", "training"),
    ("val", "valid", "validation", "eval", "evaluation"),
    ("test", "testing"),
)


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
    if described := _described_shards(folder, split):
        return described
    shards = shards_in(folder)
    present = [names[0] for names in SPLIT_NAMES if _named(shards, names)]
    if not split and len(present) > 1:
        raise DatasetError(
            f"{folder} has shards of the splits {' and '.join(present)}. Give a list of the "
            "shards that you want, or a pattern such as train-{000..127}.tar."
        )
    chosen = _named(shards, synonyms(split)) if split else shards
    if not chosen and set(present) - {"test"}:
        raise DatasetError(f"{folder} has shards of other splits, but none of {split!r}.")
    return chosen or shards


def shards_named(folder: Path, names: Sequence[str]) -> list[Path]:
    """Of the split with one of these names, if the folder has it."""
    described = (_described_shards(folder, name) for name in names)
    return next(filter(None, described), None) or _named(shards_in(folder), names)


def _named(shards: list[Path], names: Sequence[str]) -> list[Path]:
    return [one for one in shards if set(re.split(r"[^a-z]+", one.name.lower())) & set(names)]


def _described_shards(folder: Path, split: str) -> list[Path]:
    return [folder / name for name in _described_split(folder, split).get("filenames") or ()]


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
