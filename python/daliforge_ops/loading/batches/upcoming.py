"""Tells which files a worker is about to read, without asking the data set for its items."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..datasets.fields import image_key
from ..datasets.objects import member_at
from ..datasets.reading import MOST_AHEAD, Extent
from ..datasets.samples import Samples
from ..order.schedule import Step
from .source_items import SourceItems


def with_following(steps: Iterator[Step], workers: int) -> Iterator[Step]:
    """Workers take the steps in turns. A small batch alone would keep too few reads in flight."""
    held, stride = deque(itertools.islice(steps, 1)), max(workers, 1)
    reach = stride * -(-MOST_AHEAD // len(held[0].indices)) if held else 0
    while held:
        held += itertools.islice(steps, reach + 1 - len(held))
        same_workers = (step.indices for step in itertools.islice(held, stride, None, stride))
        following = list(itertools.islice(itertools.chain(*same_workers), MOST_AHEAD))
        yield held.popleft()._replace(following=following)


def path_in(item: Any) -> Any:
    """None unless the item's image is a path."""
    key = image_key(item)
    image = item if key is None else item[key]
    return image if isinstance(image, (str, os.PathLike)) else None


def whole_files(paths: Iterable[Any]) -> list[Extent]:
    return [(os.fsencode(path), 0, -1) for path in paths if path]


def listed_extents(dataset: Any, step: Step) -> list[Extent]:
    """Those of our own data sets, of lists, and of torchvision's folders and their subclasses."""
    extents = []
    with contextlib.suppress(LookupError, TypeError):  # The fetch meets a wrong index in its turn.
        samples = (member_at(dataset, index) for index in (*step.indices, *step.following))
        for _, run in itertools.groupby(samples, lambda sample: id(sample[0])):
            members, inner = zip(*run, strict=True)
            extents += _extents_of(members[0], inner)
    return extents


def _extents_of(member: Any, indices: Sequence[Any]) -> list[Extent]:
    member = member.source if isinstance(member, SourceItems) else member
    if isinstance(member, Samples):
        paths, ranges, _ = member.find(np.array(indices))
        return list(zip(paths, *ranges[:, :2].T.tolist(), strict=True))
    is_folder = any(kind.__name__ == "DatasetFolder" for kind in type(member).__mro__)
    items: Any = getattr(member, "samples", None) if is_folder else member
    if type(items) not in (list, tuple):
        return []
    return whole_files(path_in(items[index]) for index in indices)
