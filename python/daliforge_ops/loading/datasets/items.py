"""Data sets that are asked for their samples batch by batch, so that any size starts at once."""

from __future__ import annotations

import contextlib
import io
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..._native_extras import extras
from ..errors import UnsupportedError
from .fields import Place, follows_image, image_columns, image_key, place_of, unformatted
from .limits import open_image
from .samples import IN_MEMORY, NO_LABEL, Found, Integers, Source, read_place, stack_labels

_LABEL_KEYS = ("label", "labels", "target", "cls")
_HEADERS = 1 << 17  # A JPEG's EXIF data and XMP data come first, with up to 64 KiB each.


class Items(Source):
    """A map-style data set. An item is an (image, label) pair, a dictionary or an image alone."""

    _takes_bytes_as_they_are = True

    def __init__(
        self, dataset: Any, relabel: Callable[[Any], Any] | None = None, *, whole: bool = False
    ) -> None:
        """With `whole`, an item is refused if an image and a label are not all of it."""
        self._dataset, self._relabel, self._whole = dataset, relabel, whole
        self.class_to_idx = getattr(dataset, "class_to_idx", None) or {}
        if len(dataset) == 0:
            raise self._refusal("It is empty.")
        self.find(np.zeros(1, np.int64))  # What cannot be read is refused now, not in training.

    def __len__(self) -> int:
        return len(self._dataset)

    def find(self, indices: Integers) -> Found:
        if several := getattr(self._dataset, "__getitems__", None):
            items = several(indices.tolist())
        else:
            items = [self._dataset[index] for index in indices.tolist()]
        images, labels = zip(*self._pairs(items), strict=True)
        if self._whole and follows_image(labels[0]):
            raise self._refusal("Its masks and boxes have to be transformed with their images.")
        stacked = stack_labels(list(map(self._relabel, labels)) if self._relabel else labels)
        return Found(*self._places(images), stacked)

    def name(self, index: int) -> str:
        found = self.find(np.array([index]))
        if found.ranges[0, 0] == IN_MEMORY:
            return f"sample {index} of the {type(self._dataset).__name__}"
        return os.fsdecode(found.places[0])

    def _pairs(self, items: Sequence[Any]) -> Iterable[Any]:
        """The usual items need no Python for each, which would take as long as decoding them."""
        if set(map(type, items)) == {tuple} and set(map(len, items)) == {2}:
            return items
        if set(map(type, items)) == {dict} and len(set(map(tuple, items))) == 1:
            keys = self._split({key: key for key in items[0]})
            if keys[1] in items[0]:
                return map(operator.itemgetter(*keys), items)
        return map(self._split, items)

    def _places(self, images: Sequence[Any]) -> tuple[list[bytes], Integers]:
        plain = self._takes_bytes_as_they_are and set(map(type, images)) == {bytes}
        if plain and max(map(len, images)) <= extras().MAX_BYTES:
            ranges = np.tile(np.array([IN_MEMORY, 0, 0], np.int64), (len(images), 1))
            ranges[:, 1] = list(map(len, images))
            return list(images), ranges
        places, each = zip(*map(self._place, images), strict=True)
        return list(places), np.array(each, np.int64)

    def _split(self, item: Any) -> tuple[Any, Any]:
        if isinstance(item, Mapping):
            image = image_key(item)
            others = [key for key in item if key != image]
            named = [] if self._whole else [key for key in _LABEL_KEYS if key in item]
            labels = named[:1] or others
            if image is None or len(labels) > 1:
                raise self._refusal(
                    f"Its items have the keys {', '.join(map(repr, item))}. Rename the one that "
                    "holds the image to 'image', and the one that holds the label to 'label'."
                )
            return item[image], item[labels[0]] if labels else NO_LABEL
        if not isinstance(item, (tuple, list)):
            return item, NO_LABEL
        if len(item) != 2:
            raise self._refusal(f"Its items have {len(item)} parts, not an image and a label.")
        return item[0], item[1]

    def _place(self, image: Any) -> Place:
        if found := place_of(image):
            return found
        raise self._refusal(
            f"It gives a {type(image).__name__}, but the loader decodes the images itself. "
            "Have it give each image's path, or the bytes of its file, and its label."
        )

    def _refusal(self, fix: str) -> UnsupportedError:
        return UnsupportedError("dataset", type(self._dataset).__name__, fix)


class _Upright(Items):
    """Hugging Face turns a photograph as its EXIF data says, which Pillow then does here."""

    _takes_bytes_as_they_are = False

    def _place(self, image: Any) -> Place:
        found = super()._place(image)
        with contextlib.suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            start = _start_of(found)  # The reader meets any such error again, and reports it.
            if start.startswith(b"\xff\xd8"):
                header = start[: extras().jpeg_header_length(start)]
                if b"Exif\0" not in header and b"Orientation" not in header:
                    return found
            opened = open_image(read_place(found[0], *found[1][:2]))
            if opened.format != "PNG" or b"eXIf" in start:  # Or asking would decode it.
                return _turned(opened) or found
        return found


def _start_of(found: Place) -> bytes:
    place, (offset, _, _) = found
    return place if offset == IN_MEMORY else read_place(place, 0, _HEADERS)


def _turned(image: Image.Image) -> Place | None:
    if image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
        return None
    file = io.BytesIO()
    ImageOps.exif_transpose(image).convert("RGB").save(file, "BMP")
    return place_of(file.getvalue())


def hugging_face_items(dataset: Any, *, whole: bool) -> Items:
    if dataset.format["type"] == "custom":
        fix = "Its with_transform function would not run. Pass the Compose to the loader instead."
        raise UnsupportedError("dataset", "Dataset.with_transform", fix)
    dataset, columns, kind = unformatted(dataset), image_columns(dataset), Items
    if len(columns) == 1:
        feature = dataset.features[columns[0]]
        kind = _Upright if whole else Items
        dataset = dataset.cast_column(columns[0], type(feature)(decode=False))
        if "image" not in dataset.features:
            dataset = dataset.rename_column(columns[0], "image")
    items = kind(dataset, whole=whole)
    names = getattr(dataset.features.get("label"), "names", ())
    items.class_to_idx = {name: number for number, name in enumerate(names)}
    return items


class Selection(Source):
    """The samples at `indices` of several data sets that stand one after the other."""

    def __init__(self, parts: Sequence[Source], indices: Integers | None = None) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)])
        self._indices = np.arange(self._starts[-1]) if indices is None else indices
        same = all(part.class_to_idx == parts[0].class_to_idx for part in parts)
        self.class_to_idx = parts[0].class_to_idx if same else {}
        firsts = [part.find(np.zeros(1, np.int64)).labels[0] for part in parts if len(part)]
        self._label_type = stack_labels(firsts).dtype

    def __len__(self) -> int:
        return len(self._indices)

    def find(self, indices: Integers) -> Found:
        owners, inner = self._locate(indices)
        present = np.unique(owners)
        found = [self._parts[owner].find(inner[owners == owner]) for owner in present]
        order = np.argsort(np.argsort(owners, kind="stable"))
        places = [place for one in found for place in one.places]
        labels = np.concatenate([one.labels for one in found])[order]
        return Found(
            [places[index] for index in order],
            np.concatenate([one.ranges for one in found])[order],
            labels.astype(np.result_type(labels, self._label_type)),
        )

    def name(self, index: int) -> str:
        (owner,), (inner,) = self._locate(np.array([index]))
        return self._parts[int(owner)].name(int(inner))

    def read(self, index: int) -> bytes:
        (owner,), (inner,) = self._locate(np.array([index]))
        return self._parts[int(owner)].read(int(inner))

    def _locate(self, indices: Integers) -> tuple[Integers, Integers]:
        chosen = self._indices[indices]
        owners = np.searchsorted(self._starts, chosen, side="right") - 1
        return owners, chosen - self._starts[owners]
