"""Indexes one shard, and keeps the index in the cache."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import logging
import os
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..._runtime.contract.text import decode_text
from ..errors import DatasetError
from . import class_tars, tfrecord
from .limits import BoundedTarInfo, TooLargeError, check_bytes

FORMAT = 1
IMAGE_KEYS = ("jpg", "jpeg", "png", "webp")
LABEL_KEY = "cls"
BY_FOLDER = "/"  # No member's extension can be this.

# An image's offset, its size, and its label as the shard has it ("" if none was asked for).
IndexedSample = tuple[int, int, str]


@dataclass(frozen=True)
class Keys:
    """Which member of a sample is its image, and which member or JSON field is its label.

    Its `repr` is part of the name of a stored index.
    """

    images: tuple[str, ...] = IMAGE_KEYS
    label: str = LABEL_KEY


class Index(NamedTuple):
    entries: list[IndexedSample]
    left_out: list[str]  # The members in no sample.
    stamp: int  # The shard's time of change, which unlike that of modification cannot be set.
    file: Path


class Shard:
    """Tells whether a shard is still the one that was indexed."""

    def __init__(self, path: Path, keys: Keys, index: Index) -> None:
        self._path, self._keys = path, keys
        self.stamp, self._identity = index.stamp, _identity_of(index)

    def require_unchanged(self) -> None:
        """A new owner, mode or link moves the stamp too, so that alone is no proof of a change."""
        if self._path.stat().st_ctime_ns == self.stamp:
            return
        same_name = _index_path(self._path, self._keys).name == self._identity[0]
        index = index_of(self._path, self._keys) if same_name else None
        if index is None or _identity_of(index) != self._identity:
            raise DatasetError(
                f"The shard {self._path} was replaced or changed while it was in use, so its "
                "labels are no longer known. Make the data set and its loader again."
            )
        self.stamp = index.stamp


def _identity_of(index: Index) -> tuple[str, int]:
    return index.file.name, zlib.crc32(json.dumps(index.entries).encode())


def index_of(shard: Path, keys: Keys) -> Index:
    """The shard's samples, from the cache if this very file has been indexed before."""
    try:
        stamp, file = shard.stat().st_ctime_ns, _index_path(shard, keys)
        index = _load(file, stamp)
        if index is None:
            left_out: list[str] = []
            index = Index(list(_scan(shard, keys, left_out)), left_out, stamp, file)
            _store(index)
    except TooLargeError as error:
        raise DatasetError(f"The shard {shard} has a damaged header: {error}.") from error
    except OSError as error:
        raise DatasetError(f"Cannot read the shard {shard}: {error.strerror}.") from error
    except tarfile.TarError as error:
        raise DatasetError(
            f"The shard {shard} is not a whole, uncompressed tar file ({error}). "
            "Decompress it, or copy or pack it again."
        ) from error
    return index


def _index_path(shard: Path, keys: Keys) -> Path:
    status = shard.stat()
    identity = repr((str(shard.resolve()), status.st_size, status.st_mtime_ns, keys))
    cache = os.environ.get("DALIFORGE_CACHE") or Path(
        os.environ.get("XDG_CACHE_HOME") or "~/.cache", "daliforge"
    )
    name = f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"
    try:
        return Path(cache).expanduser() / "shards" / name
    except RuntimeError:  # Containers often run as a user that the system does not know.
        raise DatasetError(
            f"There is no home folder to keep the index of {shard} in. "
            "Name a folder in DALIFORGE_CACHE."
        ) from None


def _load(file: Path, stamp: int) -> Index | None:
    """None if the index is absent, damaged, stale or incomplete: it is simply made again."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(file.read_bytes())
        if stored["format"] == FORMAT and stored.get("changed", stamp) == stamp:
            entries = [(offset, size, label) for offset, size, label in stored["samples"]]
            return Index(entries, stored["left_out"], stamp, file)
    return None


def _store(index: Index) -> None:
    """In place, so that no draft is left behind. A part of an index is not valid JSON."""
    stored = {"samples": index.entries, "left_out": index.left_out, "changed": index.stamp}
    try:
        index.file.parent.mkdir(parents=True, exist_ok=True)
        index.file.write_text(json.dumps({"format": FORMAT, **stored}))
    except OSError as error:
        _warn_of_cache(index.file.parent, error.strerror)


@functools.cache
def _warn_of_cache(folder: Path, reason: str) -> None:
    logging.getLogger("daliforge_ops").warning(
        "Cannot keep the shards' indexes in %s (%s), so the next run makes them again. "
        "Name another folder in DALIFORGE_CACHE.",
        *(folder, reason),
    )


def _scan(shard: Path, keys: Keys, left_out: list[str]) -> Iterator[IndexedSample]:
    if tfrecord.is_tfrecord(shard):
        images = tfrecord.IMAGE_FEATURES if keys.images == IMAGE_KEYS else keys.images
        labels = {LABEL_KEY: tfrecord.LABEL_FEATURES, "": ()}.get(keys.label, (keys.label,))
        yield from tfrecord.scan(shard, images, labels)
        return
    with tarfile.open(shard, "r:", tarinfo=BoundedTarInfo) as archive:
        if keys.label == BY_FOLDER:
            yield from class_tars.scan(archive, keys.images, left_out)
        else:
            yield from _scan_webdataset(shard, archive, keys, left_out)
        _check_end(shard, archive.offset)


def _scan_webdataset(
    shard: Path, archive: tarfile.TarFile, keys: Keys, left_out: list[str]
) -> Iterator[IndexedSample]:
    for sample, members in _group(archive):
        image = next((members[key] for key in keys.images if key in members), None)
        taken = image is not None and image.isfile()
        for key, member in members.items():
            rest, _, extension = key.rpartition(".")
            # `a.1.jpg` with `a.1.cls` is a sample that hides in `a`. `a.mask.png` is part of it.
            hidden = rest and any(f"{rest}.{one}" in members for one in (keys.label, "json"))
            if extension in keys.images and (hidden or not taken):
                left_out.append(member.name)
        if image is None or not taken:
            if not any(key.rpartition(".")[2] in keys.images for key in members):
                left_out.append(next(iter(members.values())).name)
            continue
        label = _label(archive, members, keys.label) if keys.label else ""
        if label is None:
            raise DatasetError(
                f"Sample {sample} of {shard} has neither a .{keys.label} member nor a "
                f"{keys.label!r} field in a .json member (it has .{', .'.join(members)}). "
                "Name the label with target_key (--target-key), or give '' for no labels."
            )
        yield image.offset_data, image.size, label


def _check_end(shard: Path, end: int) -> None:
    """tarfile stops without a word at a cut between two members, at a damaged header, and at the
    end of the first of several joined archives."""
    if shard.stat().st_size < end + tarfile.BLOCKSIZE:
        raise tarfile.ReadError("no end-of-archive mark")
    with shard.open("rb") as file:
        file.seek(end)
        while padding := file.read(tarfile.RECORDSIZE):
            if padding.strip(b"\0"):
                raise tarfile.ReadError(f"damaged, or joined to another, at byte {end}")


def _group(archive: tarfile.TarFile) -> list[tuple[str, dict[str, tarfile.TarInfo]]]:
    """WebDataset's rule: members belong together if their names agree up to the first dot.

    A name that comes again, as in merged shards, starts another sample.
    """
    samples = []
    latest: dict[str, dict[str, tarfile.TarInfo]] = {}
    for member in archive:
        folder, slash, name = member.name.rpartition("/")
        stem, _, extension = name.partition(".")
        if not member.isdir() and stem:
            sample, key = folder + slash + stem, extension.lower()
            if sample not in latest or key in latest[sample]:
                latest[sample] = {}
                samples.append((sample, latest[sample]))
            latest[sample][key] = member
    return samples


def _label(archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], key: str) -> str | None:
    def text(extension: str) -> str:
        member = members[extension]
        file = archive.extractfile(member)  # A link to another member is followed.
        if file is None:
            return ""
        try:
            check_bytes(file.seek(0, os.SEEK_END))
        except TooLargeError as error:
            raise DatasetError(
                f"Cannot read the label {archive.name!s}/{member.name}: {error}. "
                "Pack the shard without it."
            ) from None
        file.seek(0)
        return decode_text(file.read(), "replace").strip()

    if key.lower() in members:
        return text(key.lower()) or None
    with contextlib.suppress(KeyError, ValueError, TypeError):
        value = json.loads(text("json"))[key]
        if isinstance(value, (int, float, str)):
            return str(value if isinstance(value, str) or value % 1 else int(value))
        if isinstance(value, list):
            return json.dumps(value)
    return None
