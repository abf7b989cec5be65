"""Finds the image and the label of each sample of a WebDataset shard."""

from __future__ import annotations

import contextlib
import functools
import json
import posixpath
from collections.abc import Iterator

from ..._runtime.contract.text import decode_text
from ..errors import DatasetError, TooLargeError
from . import tar_members
from .shard_file import IndexedSample, ShardFile
from .tar_members import Member, is_file

Sample = dict[str, Member]  # By extension, in lower case.

_SMALL = 1 << 16


def scan(
    file: ShardFile, images: tuple[str, ...], label_key: str, left_out: list[str]
) -> Iterator[IndexedSample]:
    labels = _Labels(file, label_key)
    for name, sample in _group(file, labels):
        image_key, hidden, all_lost = _roles(tuple(sample), images, label_key)
        if image_key is None or not is_file(image := sample[image_key]):
            left_out += [sample[key][0] for key in all_lost]
            continue
        if hidden:
            left_out += [sample[key][0] for key in hidden]
        label = labels.of(sample) if label_key else ""
        if label is None:
            raise DatasetError(
                f"Sample {name} of {file.path} has neither a .{label_key} member nor a "
                f"{label_key!r} field in a .json member (it has .{', .'.join(sample)}). "
                "Name the label with target_key (--target-key), or give '' for no labels."
            )
        yield image[1], image[2], label


@functools.lru_cache(maxsize=256)
def _roles(
    keys: tuple[str, ...], images: tuple[str, ...], label_key: str
) -> tuple[str | None, list[str], list[str]]:
    """A sample's image, what is left out if that is taken, and what is left out if it is not."""
    pictures = [key for key in keys if key.rpartition(".")[2] in images]
    # `a.1.jpg` with `a.1.cls` is a sample that hides in `a`. `a.mask.png` is part of it.
    hidden = [
        key
        for key in pictures
        if (rest := key.rpartition(".")[0]) and {f"{rest}.{label_key}", f"{rest}.json"} & set(keys)
    ]
    return next((key for key in images if key in keys), None), hidden, pictures or [keys[0]]


def _group(file: ShardFile, labels: _Labels) -> list[tuple[str, Sample]]:
    """WebDataset's rule: members belong together if their names agree up to the first dot.

    A name that comes again, as in merged shards, starts another sample.
    """
    samples = []
    latest: dict[str, Sample] = {}
    for member in tar_members.members(file):
        folder, slash, base = member[0].rpartition("/")
        stem, _, extension = base.partition(".")
        if stem:
            name, key = folder + slash + stem, extension.lower()
            sample = latest.get(name)
            if sample is None or key in sample:
                sample = latest[name] = {}
                samples.append((name, sample))
            sample[key] = member
            if key in labels.expected_in:
                labels.note(key, member)
    return samples


class _Labels:
    """Reads a label as its member passes, so that the shard is read once and in order."""

    def __init__(self, file: ShardFile, key: str) -> None:
        self._file, self._key, self._extension = file, key, key.lower()
        self.expected_in = {self._extension, "json"} if key else set()
        self._noted: dict[int, str | None] = {}

    def note(self, extension: str, member: Member) -> None:
        if extension == self._extension:
            self.expected_in = {extension}  # The JSON members are probably not needed.
        _, offset, size, info = member
        if info is None and size <= _SMALL:
            self._noted[offset] = self._parse(extension, self._file.bytes_at(offset, size))

    def of(self, sample: Sample) -> str | None:
        extension = self._extension if self._extension in sample else "json"
        if (member := sample.get(extension)) is None:
            return None
        if member[1] in self._noted:
            return self._noted[member[1]]
        try:
            target = self._followed(member)
            content = tar_members.content_of(self._file, target) if target else b""
        except TooLargeError as error:
            raise DatasetError(
                f"Cannot read the label {self._file.path}/{member[0]}: {error}. "
                "Pack the shard without it."
            ) from None
        return self._parse(extension, content)

    def _parse(self, extension: str, content: bytes) -> str | None:
        text = content.decode() if content.isdigit() else decode_text(content, "replace").strip()
        if extension == self._extension:
            return text or None
        with contextlib.suppress(KeyError, ValueError, TypeError):
            value = json.loads(text)[self._key]
            if isinstance(value, (int, float, str)):
                return str(value if isinstance(value, str) or value % 1 else int(value))
            if isinstance(value, list):
                return json.dumps(value)
        return None

    def _followed(self, member: Member) -> Member | None:
        """What a link leads to, if anything. A hard link names an earlier member."""
        passed = set()
        while (link := member[3]) and (link.issym() or link.islnk()):
            passed.add(member[1])
            folder = posixpath.dirname(link.name) if link.issym() else ""
            name = posixpath.normpath("/".join(filter(None, (folder, link.linkname))))
            namesakes = reversed(self._by_name.get(name, []))
            found = next((one for one in namesakes if link.issym() or one[1] < member[1]), None)
            if found is None or found[1] in passed:
                return None
            member = found
        return member

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Member]]:
        found: dict[str, list[Member]] = {}
        for member in tar_members.members(self._file):
            found.setdefault(posixpath.normpath(member[0]), []).append(member)
        return found
