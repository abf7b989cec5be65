"""Finds the image and the label in each `tf.train.Example` of a TFRecord file."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from ..errors import DatasetError
from .limits import TooLargeError, check_bytes

# ImageNet's converter and TensorFlow Datasets.
IMAGE_FEATURES = ("image/encoded", "image")
LABEL_FEATURES = ("image/class/label", "label")

_NAME = re.compile(r".*\.(tfrecords?|tfrec)(-\d+-of-\d+)?|[^.]*-\d+-of-\d+")
_HEADER = struct.Struct("<QI")
_BYTES, _FLOATS = 1, 2  # The fields of a Feature. The third holds integers.

Span = range  # Of a record's bytes.


def is_tfrecord(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name.removesuffix(".gz")))


def scan(
    path: Path, images: Sequence[str], labels: Sequence[str]
) -> Iterator[tuple[int, int, str]]:
    """The offset and size of each image, and its label as text. All checksums are verified."""
    with path.open("rb") as file:
        for number, (start, record) in enumerate(_records(path, file)):
            where = f"Record {number} of {path}"
            try:
                features = _features(record)
                kind, values = _choose(features, images, where, "input_key (--input-key)")
                if kind != _BYTES or len(values) != 1:
                    raise DatasetError(f"{where} does not hold one encoded image in {images[0]}.")
                label = ""
                if labels:
                    chosen = _choose(features, labels, where, "target_key (--target-key)")
                    label = _text(record, *chosen)
            except (IndexError, KeyError, TypeError, ValueError, struct.error) as error:
                raise DatasetError(f"{where} is not a tf.train.Example.") from error
            yield start + values[0].start, len(values[0]), label


def _records(path: Path, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    def damaged(problem: str) -> DatasetError:
        return DatasetError(
            f"{path} is not a whole, uncompressed TFRecord file: the record at byte {start} "
            f"{problem}. Decompress it, or copy or write it again."
        )

    start, end = 0, path.stat().st_size
    while start < end or start == 0:  # A copy that failed often leaves an empty file.
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise damaged("is cut short")
        size, checksum = _HEADER.unpack(header)
        if checksum != _checksum(header[:8]):
            raise damaged("has a damaged length")
        try:
            check_bytes(size)
        except TooLargeError as error:
            raise DatasetError(
                f"Cannot read the record at byte {start} of {path}: {error}. "
                "Write the file without it."
            ) from None
        if file.tell() + size + 4 > end:
            raise damaged("is cut short")
        record = file.read(size)
        if int.from_bytes(file.read(4), "little") != _checksum(record):
            raise damaged("does not match its checksum")
        yield start + _HEADER.size, record
        start = file.tell()


def _checksum(content: bytes) -> int:
    import google_crc32c

    value = int(google_crc32c.value(content))
    return ((value >> 15 | value << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _varint(record: bytes, at: int) -> tuple[int, int]:
    """The value, and where it ends."""
    value = shift = 0
    while record[at] & 0x80:
        value, shift, at = value | (record[at] & 0x7F) << shift, shift + 7, at + 1
    return value | record[at] << shift, at + 1


def _fields(record: bytes, span: Span) -> Iterator[tuple[int, Span]]:
    """The number and the bytes of each field of a protocol buffer message."""
    at = span.start
    while at < span.stop:
        tag, at = _varint(record, at)
        if tag & 7 == 2:
            size, at = _varint(record, at)
        else:
            size = _varint(record, at)[1] - at if tag & 7 == 0 else {1: 8, 5: 4}[tag & 7]
        if at + size > span.stop:
            raise ValueError("A field is longer than its message.")
        yield tag >> 3, Span(at, at + size)
        at += size


def _features(record: bytes) -> dict[str, tuple[int, list[Span]]]:
    """The kind and the values of each feature, by its name in lower case."""
    features = {}
    for _, entry in _fields(record, dict(_fields(record, Span(len(record))))[1]):
        parts = dict(_fields(record, entry))
        name = record[parts[1].start : parts[1].stop].decode().lower()
        for kind, values in _fields(record, parts.get(2, Span(0))):
            features[name] = kind, [value for _, value in _fields(record, values)]
    return features


def _choose(
    features: dict[str, tuple[int, list[Span]]], names: Sequence[str], where: str, option: str
) -> tuple[int, list[Span]]:
    for name in names:
        if name.lower() in features:
            return features[name.lower()]
    raise DatasetError(
        f"{where} has no feature {' or '.join(names)} (it has {', '.join(sorted(features))}). "
        f"Name the right one with {option}."
    )


def _text(record: bytes, kind: int, values: list[Span]) -> str:
    content = b"".join(record[value.start : value.stop] for value in values)
    if kind == _BYTES:
        return content.decode(errors="replace")
    if kind == _FLOATS:  # With an exponent, so that a whole value is not taken for a class.
        floats = [f"{value:.9e}" for (value,) in struct.iter_unpack("<f", content)]
        return floats[0] if len(floats) == 1 else f"[{', '.join(floats)}]"
    integers, at = [], 0
    while at < len(content):
        value, at = _varint(content, at)
        integers.append(value - (value >> 63 << 64))
    return json.dumps(integers[0] if len(integers) == 1 else integers)
