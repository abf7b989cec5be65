"""Finds the image and the label in each `tf.train.Example` of a TFRecord file."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..errors import DatasetError, TooLargeError
from .shard_file import IndexedSample, ShardFile

# ImageNet's converter and TensorFlow Datasets.
IMAGE_FEATURES = ("image/encoded", "image")
LABEL_FEATURES = ("image/class/label", "label")

_NAME = re.compile(r".*\.(tfrecords?|tfrec)(-\d+-of-\d+)?|[^.]*-\d+-of-\d+")
_HEADER = struct.Struct("<QI")
_BYTES, _FLOATS = 1, 2  # The fields of a Feature. The third holds integers.
_FIRST_FIELD = 1 << 3 | 2  # The tag of field 1, if that is text or a message.

Span = range  # Of a record's bytes.


def is_tfrecord(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name.removesuffix(".gz")))


def scan(file: ShardFile, images: Sequence[str], labels: Sequence[str]) -> Iterator[IndexedSample]:
    """The offset and size of each image, and its label as text. All checksums are verified."""
    path = str(file.path)
    for number, (start, record) in enumerate(_records(file)):
        where = f"Record {number} of {path}"
        try:
            features = _features(record)
            kind, values = _choose(record, features, images, where, "input_key (--input-key)")
            if kind != _BYTES or len(values) != 1:
                raise DatasetError(f"{where} does not hold one encoded image in {images[0]}.")
            label = ""
            if labels:
                chosen = _choose(record, features, labels, where, "target_key (--target-key)")
                label = _text(record, *chosen)
        except (IndexError, KeyError, TypeError, ValueError, struct.error) as error:
            raise DatasetError(f"{where} is not a tf.train.Example.") from error
        yield start + values[0].start, len(values[0]), label


def _records(file: ShardFile) -> Iterator[tuple[int, bytes]]:
    def damaged(problem: str) -> DatasetError:
        return DatasetError(
            f"{file.path} is not a whole, uncompressed TFRecord file: the record at byte {start} "
            f"{problem}. Decompress it, or copy or write it again."
        )

    start = 0
    while start < file.end or start == 0:  # A copy that failed often leaves an empty file.
        header = file.bytes_at(start, _HEADER.size)
        if len(header) < _HEADER.size:
            raise damaged("is cut short")
        size, checksum = _HEADER.unpack(header)
        if checksum != _checksum(header[:8]):
            raise damaged("has a damaged length")
        try:
            file.check_bytes(size)
        except TooLargeError as error:
            raise DatasetError(
                f"Cannot read the record at byte {start} of {file.path}: {error}. "
                "Write the file without it."
            ) from None
        end = start + _HEADER.size + size
        if end + 4 > file.end:
            raise damaged("is cut short")
        record = file.bytes_at(end - size, size)
        if int.from_bytes(file.bytes_at(end, 4), "little") != _checksum(record):
            raise damaged("does not match its checksum")
        yield end - size, record
        start = end + 4


@functools.cache
def _crc32c() -> Callable[[bytes], int]:
    import google_crc32c

    return google_crc32c.value  # type: ignore[no-any-return]


def _checksum(content: bytes) -> int:
    value = _crc32c()(content)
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


def _features(record: bytes) -> dict[str, tuple[int, int]]:
    """Where each feature's entry starts and ends, by its name in lower case.

    ImageNet's records have 15 features, so this reads no more of each than its name.
    """
    features = {}
    entries = dict(_fields(record, Span(len(record))))[1]
    at, stop = entries.start, entries.stop
    while at < stop:
        if record[at] != _FIRST_FIELD:
            raise ValueError("Features has one field.")
        size, at = (record[at + 1], at + 2) if record[at + 1] < 0x80 else _varint(record, at + 1)
        if record[at] == _FIRST_FIELD and (length := record[at + 1]) < 0x80:
            name = record[at + 2 : at + 2 + length]
        else:
            span = dict(_fields(record, Span(at, at + size)))[1]
            name = record[span.start : span.stop]
        features[name.decode().lower()] = at, at + size
        at += size
    if at > stop:
        raise ValueError("A field is longer than its message.")
    return features


def _choose(
    record: bytes,
    features: dict[str, tuple[int, int]],
    names: Sequence[str],
    where: str,
    option: str,
) -> tuple[int, list[Span]]:
    """The kind and the values of the first of these features that has any kind."""
    for name in names:
        if entry := features.get(name.lower()):
            feature = dict(_fields(record, Span(*entry))).get(2, Span(0))
            for kind, values in _fields(record, feature):
                return kind, [value for _, value in _fields(record, values)]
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
    return str(integers[0] if len(integers) == 1 else integers)
