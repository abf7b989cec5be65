"""Numbers classes so that each has the same number in every split."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from ..._runtime.contract.text import decode_text
from ..errors import DatasetError
from .samples import Samples, listed

ClassMap = Mapping[str, int] | str | os.PathLike[str]

_DIGITS = re.compile(r"(\d+)")

_log = logging.getLogger("daliforge_ops")


def natural_key(text: str) -> str:
    """Sorts without regard to case, and runs of digits by their value: apple, class2, class10.

    The key is text, which sorts several times faster than a list of words and numbers.
    """
    parts = _DIGITS.split(text.lower())
    parts[1::2] = map(_number_key, parts[1::2])
    return "".join(parts)


@functools.lru_cache(maxsize=1 << 12)
def _number_key(number: str) -> str:
    digits = str(int(number))
    return f"\0{chr(len(digits))}{digits}"


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (natural_key(name), name))


def number_classes(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(in_natural_order(names))}


def is_hidden(folder: str, class_map: Collection[str] = ()) -> bool:
    """For a path within a split. A hidden folder is a class only if a class map names it."""
    return any(
        part.startswith(".") and part not in (".", "..") and part not in class_map
        for part in folder.split("/")
    )


def renumbered(
    samples: Samples,
    splits: Iterable[Collection[str]],
    in_order: Callable[[Iterable[str]], list[str]] = in_natural_order,
) -> Samples:
    """`samples` are numbered by their own split, and hidden folders have taken numbers too.

    `splits` gives the classes of the splits beside it, the training split's first, and is read only
    as far as needed. A split that shares no class with that one is of another task.
    """
    alone = samples.class_to_idx
    if not alone:
        return samples
    used = set(np.unique(samples.labels).tolist())
    own = {name for name, number in alone.items() if number in used}
    names: list[str] = []
    try:
        for classes in splits:
            if not names and own.isdisjoint(classes):
                break
            names += in_order(set(classes).difference(names))
            if own.issubset(names):
                break
    except DatasetError as error:
        raise DatasetError(
            f"{error} That split is read to number the classes of {samples.name(0)} and its like. "
            "Give a class_map (--class-map) to do without it."
        ) from error
    names += in_order(own.difference(names))
    numbers = {name: number for number, name in enumerate(names)}
    if moved := [name for name in in_order(own) if numbers[name] != alone[name]]:
        _log.warning(
            "The training split and not hidden folders number the classes, so for %s and its like, "
            "%s. A checkpoint that was trained with the other numbers needs a class_map.",
            samples.name(0),
            listed(moved, lambda name: f"{name!r} is {numbers[name]} and not {alone[name]}"),
        )
    table = np.zeros(len(alone), np.int64)
    table[[alone[name] for name in own]] = [numbers[name] for name in own]
    return dataclasses.replace(samples, labels=table[samples.labels], class_to_idx=numbers)


def read_class_map(class_map: ClassMap, folder: Path) -> Mapping[str, int]:
    if isinstance(class_map, Mapping):
        return class_map
    file = next((path for path in (Path(class_map), folder / class_map) if path.is_file()), None)
    if file is None:
        raise DatasetError(f"The class map {class_map} is neither here nor in {folder}.")
    if file.suffix.lower() != ".txt":
        from timm.data.readers.class_map import load_class_map

        return dict(load_class_map(str(file)))
    try:
        lines = decode_text(file.read_bytes()).splitlines()
    except UnicodeDecodeError as error:
        raise DatasetError(f"The class map {file} is not UTF-8 text: {error}.") from error
    numbers = {line.strip(): number for number, line in enumerate(lines) if line.strip()}
    if not numbers:
        raise DatasetError(f"The class map {file} is empty. Write one class on each line.")
    return numbers
