"""Reads a batch's items for the deferred mode and PyTorch's, with the DataLoader's own options.

Without those, and unless the items hold files, it is exactly what PyTorch's loader does.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PIL import Image, UnidentifiedImageError

from ..datasets import fields, reading
from ..datasets.limits import check_sides, open_image
from ..datasets.objects import member_at, members_of
from ..datasets.samples import IN_MEMORY, Source, read_place
from ..errors import MOST_IN_A_ROW, CorruptImageError, UnsupportedError
from ..record.recorder import CURRENT
from .item_forms import as_batched, transformed, with_tensor
from .upcoming import path_in, whole_files

_UNREADABLE = (OSError, SyntaxError, Image.DecompressionBombError)


class _Corrupt(Exception):
    """Its arguments are the file's name and a sentence."""


class _Asked(NamedTuple):
    item: Any  # Or a `_Corrupt`.
    is_done: bool = False  # Whether the data set has applied the loader's transform.


@dataclass
class Read:
    items: list[Any] = field(default_factory=list)
    corrupt: dict[str, str] = field(default_factory=dict)  # What to log of each file.
    holds_files: bool = False


class _Counted:
    def __init__(self, transform: Callable[..., Any]) -> None:
        self._transform, self.calls = transform, 0

    def __call__(self, *given: Any, **named: Any) -> Any:
        self.calls += 1
        return self._transform(*given, **named)


class ItemReader:
    def __init__(
        self, dataset: Any, transform: Any, *, collates: bool, replaces: bool, skips: bool
    ) -> None:
        """`collates` says that the batching is the user's own. The others are for corrupt files."""
        self._dataset, self._transform = dataset, transform
        self.collates, self._replaces, self._skips = collates, replaces, skips
        self._finishes = transform is not None or not collates
        members = self._members = list(members_of(dataset))
        self._unformatted = {
            number: fields.unformatted(one)
            for number, one in enumerate(members)
            if fields.image_columns(one)
            and (transform is not None or not (collates or one.format["type"]))
        }
        special = self._unformatted or any(isinstance(one, Source) for one in members)
        self.finds_corrupt = bool(special or skips)  # Even if the items hold no files.
        self._by_one = bool(special or skips or transform is not None)
        self._has_seen_files = False
        self._counted = _Counted(transform)
        self._own: dict[int, Any] = {}

    @contextlib.contextmanager
    def with_transform(self) -> Iterator[None]:
        """Puts the loader's transform in the place of the data set's own, for a while."""
        members = self._members if self._transform is not None else []
        # A VisionDataset keeps it a second time.
        joint: list[Any] = [getattr(one, "transforms", None) for one in members]
        holders = [*members, *(one for one in joint if type(one).__name__ == "StandardTransform")]
        holders = [one for one in holders if "transform" in getattr(one, "__dict__", ())]
        self._own = {id(one): one.transform for one in holders}
        try:
            for one in holders:
                vars(one)["transform"] = self._counted
            yield
        finally:
            for one in holders:
                vars(one)["transform"] = self._own[id(one)]

    def read(self, indices: Sequence[Any]) -> Read:
        asked: Iterable[_Asked] = map(self._ask, indices)
        if not self._by_one:
            several = getattr(self._dataset, "__getitems__", None)
            items = several(indices) if several else [self._dataset[index] for index in indices]
            if not self._any_holds_file(items):
                return Read(self._with_tensors(items))
            asked = map(_Asked, items)
        read = Read()
        for index, one in zip(indices, _with_paths_expected(iter(asked)), strict=True):
            self._add_first_sound(read, index, one)
        return read

    def read_one(self, index: Any) -> Read:
        """For `batch_size=None`, where an index may be anything."""
        if not self._by_one:
            return Read([self._dataset[index]])
        read = Read()
        self._add_first_sound(read, index, self._ask(index))
        return read

    def take(self, items: list[Any]) -> Read:
        """For an iterable data set, where nothing can take a corrupt file's place."""
        if self._transform is None and not self._any_holds_file(items):
            return Read(self._with_tensors(items))
        read = Read()
        for item in items:
            try:
                read.items.append(
                    self._finished(read, item, self._dataset, "a sample", self._counted.calls > 0)
                )
            except _Corrupt as corrupt:
                self._note(read, corrupt, "It is left out.")
        return read

    def stand_in(self, index: int) -> Any:
        """Some sound item, from which an empty batch gets its form."""
        read = Read()
        self._add_first_sound(read, index, self._ask(index), always=True)
        return read.items[0]

    def _any_holds_file(self, items: Any) -> bool:
        if self.collates or not isinstance(items, (list, tuple)):
            return False
        self._has_seen_files = self._has_seen_files or any(map(fields.holds_file, items[:8]))
        return self._has_seen_files

    def _with_tensors(self, items: Any) -> Any:
        """PyTorch's own collation would refuse Pillow's images."""
        if self.collates or not isinstance(items, list) or not items:
            return items
        key = fields.image_key(items[0])
        has_image = isinstance(items[0] if key is None else items[0][key], Image.Image)
        return [with_tensor(item) for item in items] if has_image else items

    def _add_first_sound(self, read: Read, index: Any, first: _Asked, always: bool = False) -> None:
        for distance in range(MOST_IN_A_ROW):
            try:
                place = (index + distance) % len(self._dataset) if distance else index
                asked = self._ask(place) if distance else first
                return read.items.append(self._item(read, place, asked))
            except _Corrupt as corrupt:
                left_out = self._skips and not always
                remedy = "It is left out." if left_out else "The next sample takes its place."
                self._note(read, corrupt, remedy)
                if left_out:
                    return None
        raise CorruptImageError(
            f"{MOST_IN_A_ROW} samples in a row cannot be loaded, up to {[*read.corrupt][-1]}. "
            "Check that the data set is mounted and whole."
        )

    def _note(self, read: Read, corrupt: _Corrupt, remedy: str) -> None:
        name, message = corrupt.args
        if not (self._skips or self._replaces):
            raise CorruptImageError(
                f"{message} Replace the file or remove it."
            ) from corrupt.__cause__
        read.corrupt[name] = f"{message} {remedy}"

    def _source_for(self, member: Any) -> Any:
        return next(
            (one for n, one in self._unformatted.items() if self._members[n] is member), member
        )

    def _ask(self, index: Any) -> _Asked:
        member, inner = member_at(self._dataset, index)
        source, calls, recorder = self._source_for(member), self._counted.calls, CURRENT.recorder
        assert recorder
        recorder.last_file = ""
        try:
            return _Asked(source[inner], self._counted.calls > calls)
        except _UNREADABLE as error:
            if not (source is not member or isinstance(member, Source) or self._skips):
                raise
            if isinstance(member, Source):
                return _Asked(_corrupt(member.name(inner), error))
            known = recorder.last_file
            return _Asked(_corrupt(known if os.sep in known else _name_of(member, inner), error))

    def _item(self, read: Read, index: Any, asked: _Asked) -> Any:
        if isinstance(asked.item, _Corrupt):
            raise asked.item
        member, inner = member_at(self._dataset, index)
        return self._finished(read, asked.item, member, _name_of(member, inner), asked.is_done)

    def _finished(self, read: Read, item: Any, member: Any, name: str, is_done: bool) -> Any:
        if not self._finishes:
            return item
        columns = [] if self._source_for(member) is member else fields.image_columns(member)
        key = columns[0] if columns else fields.image_key(item)
        image = item if key is None else item[key]
        own = self._own.get(id(member), getattr(member, "transform", None))
        certain = self._transform is not None or bool(columns) or self._any_holds_file([item])
        if certain and not is_done and fields.is_encoded(image):
            image = _decoded(image, name)
        elif columns:
            image = image if member.features[key].mode else _decoded(image, name)
        elif self._transform is None or is_done:
            if isinstance(member, Source) and not self.collates:
                return as_batched(item, key)
            return item if self.collates else with_tensor(item)
        elif isinstance(image, Image.Image) and own is None:
            item = transformed(item, key, image, self._transform)
            if isinstance(member, Source) and not self.collates:
                return as_batched(item, key)
            return item if self.collates else with_tensor(item)
        else:
            fix = (
                f"The {type(member).__name__} does not call its attribute `transform`, and its "
                f"image is a {type(image).__name__} already. Give the transform to the data set."
            )
            raise UnsupportedError("transform", type(self._transform).__name__, fix)
        read.holds_files = True
        item = transformed(item, key, image, own if self._transform is None else self._transform)
        return item if self.collates else as_batched(item, key)


def _with_paths_expected(asked: Iterator[_Asked]) -> Iterable[_Asked]:
    """If the items hold paths, all are asked for first, so that their files can be read ahead."""
    head = list(itertools.islice(asked, 1))
    if not (head and path_in(head[0].item)):
        return itertools.chain(head, asked)
    every = [*head, *asked]
    reading.expect(lambda: whole_files(path_in(one.item) for one in every))
    return every


def _name_of(member: Any, index: Any) -> str:
    return f"sample {index} of the {type(member).__name__}"


def _corrupt(name: str, error: Exception) -> _Corrupt:
    reason = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
    corrupt = _Corrupt(name, f"Cannot load {name}: {reason}.")
    corrupt.__cause__ = error
    return corrupt


def _decoded(image: Any, name: str) -> Image.Image:
    try:
        if not isinstance(image, Image.Image):
            place, (offset, size, _) = fields.place_of(image) or (b"", (IN_MEMORY, 0, 0))
            name = name if offset == IN_MEMORY else os.fsdecode(place)
            image = open_image(read_place(place, offset, size), name)
        check_sides(image)
        return image.convert("RGB")  # type: ignore[no-any-return]
    except (*_UNREADABLE, ValueError) as error:
        raise _corrupt(name, error) from error
