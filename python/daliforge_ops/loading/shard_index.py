"""Indexes one WebDataset shard, and keeps the index in the cache."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .errors import DatasetError

FORMAT = 1

# An image's offset, its size, and its label as the shard has it ("" if none was asked for).
Entry = tuple[int, int, str]


@dataclass(frozen=True)
class Keys:
    """Which member of a sample is its image, and which member or JSON field is its label."""

    images: tuple[str, ...]
    label: str


def shard_entries(shard: Path, keys: Keys) -> list[Entry]:
    """The shard's samples, from the cache if this very file has been indexed before."""
    try:
        index = _index_path(shard, keys)
        entries = _load(index)
        if entries is None:
            entries = list(_scan(shard, keys))
            _store(index, entries)
    except OSError as error:
        raise DatasetError(f"Cannot read the shard {shard}: {error.strerror}.") from error
    except tarfile.TarError as error:
        raise DatasetError(
            f"The shard {shard} is not a whole, uncompressed tar file ({error}). "
            "Decompress it, or copy or pack it again."
        ) from error
    return entries


def _index_path(shard: Path, keys: Keys) -> Path:
    status = shard.stat()
    identity = repr((str(shard.resolve()), status.st_size, status.st_mtime_ns, keys))
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "daliforge"
    cache = Path(os.environ.get("DALIFORGE_CACHE") or default).expanduser()
    return cache / "shards" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"


def _load(index: Path) -> list[Entry] | None:
    """None if the index is absent, damaged or of another format: it is simply made again."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(index.read_bytes())
        if stored["format"] == FORMAT:
            return [(offset, size, label) for offset, size, label in stored["samples"]]
    return None


def _store(index: Path, entries: list[Entry]) -> None:
    with contextlib.suppress(OSError):  # A read-only cache costs time, not the run.
        index.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=index.parent, delete=False) as draft:
            json.dump({"format": FORMAT, "samples": entries}, draft)
        Path(draft.name).replace(index)


def _scan(shard: Path, keys: Keys) -> Iterator[Entry]:
    with tarfile.open(shard, "r:") as archive:
        for sample, members in _group(archive):
            image = next((members[key] for key in keys.images if key in members), None)
            if image is None:
                continue
            label = _label(archive, members, keys.label) if keys.label else ""
            if label is None:
                raise DatasetError(
                    f"Sample {sample} of {shard} has neither a .{keys.label} member nor a "
                    f"{keys.label!r} field in a .json member (it has .{', .'.join(members)}). "
                    "Name the label with target_key (--target-key), or give '' for no labels."
                )
            yield image.offset_data, image.size, label
        _check_end(shard, archive.offset)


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
        if member.isfile() and stem:
            sample, key = folder + slash + stem, extension.lower()
            if sample not in latest or key in latest[sample]:
                latest[sample] = {}
                samples.append((sample, latest[sample]))
            latest[sample][key] = member
    return samples


def _label(archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], key: str) -> str | None:
    def text(extension: str) -> str:
        file = archive.extractfile(members[extension])
        return file.read().decode("utf-8-sig", "replace").strip() if file else ""

    if key.lower() in members:
        return text(key.lower()) or None
    with contextlib.suppress(KeyError, ValueError, TypeError):
        value = json.loads(text("json"))[key]
        if isinstance(value, (int, float, str)):
            return str(value if isinstance(value, str) or value % 1 else int(value))
    return None
