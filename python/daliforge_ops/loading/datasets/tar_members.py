"""Lists a tar file's members as tarfile does, many times faster.

Only a plain file's headers are read here, in the spellings that common programs write. tarfile
reads every other member, and every header that is in any doubt, so it decides what is damaged.
"""

from __future__ import annotations

import functools
import re
import sys
import tarfile
import zlib
from collections.abc import Iterator
from typing import Any, cast

from .shard_file import ShardFile

# A name, the offset and the size of the content, and tarfile's record unless it is a plain file.
Member = tuple[str, int, int, tarfile.TarInfo | None]

_BLOCK = tarfile.BLOCKSIZE
_LONGEST_EXTENSION = 1 << 16
_ENCODING = sys.getfilesystemencoding()
_NUMBER = rb"(?:[0-7]{6}[0-7\0 ][\0 ]|[\0\x80].{7})"
_HEADER = re.compile(
    rb"(?=([^\0]{0,100})).{100}"  # The name.
    + _NUMBER * 3  # The mode, the owner and the group.
    + rb"([0-7]{11})[\0 ][0-7]{11}[\0 ]"  # The size and the time.
    + rb"([0-7]{6}(?:\0 |[0-7 ]\0))([0xL]).{172}"  # The checksum and the type.
    + _NUMBER * 2  # A device.
    + rb"(?=([^\0]{0,155})).{167}",  # The name's prefix.
    re.DOTALL,
)
# Records of a pax header that change a member's name, size or layout. `path` is followed here.
_DECISIVE = ("path", "size", "hdrcharset", "GNU.sparse.")
_RECORD = re.compile(rb"([0-9]{1,6}) (?!size=|hdrcharset=|GNU\.sparse\.)([^=]+)=(.*)")
_ONLY_A_TIME = re.compile(rb"([0-9]{2}) mtime=[0-9.]+\n(?=\0)")  # As the webdataset package writes.


def members(file: ShardFile) -> Iterator[Member]:
    """All but the folders. At the end it raises a `TarError` unless the archive was whole."""
    shared: dict[str, str] = {}  # What global pax headers say of all later members.
    at, are_plain = file.start, True
    while True:
        if are_plain and (member := _plain_member(file, at)):
            at = member[1] + (member[2] + 511 & -512)
            yield member
            continue
        if at > file.end:
            raise tarfile.ReadError("unexpected end of data")
        archive = _archive_at(file, at, shared)
        if (info := archive.next()) is None or archive.offset <= at:
            break
        at, are_plain = archive.offset, not any(key.startswith(_DECISIVE) for key in shared)
        if not info.isdir():
            yield info.name, info.offset_data, info.size, info
    _check_end(file, at)


def is_file(member: Member) -> bool:
    return member[3] is None or member[3].isfile()


def content_of(file: ShardFile, member: Member) -> bytes:
    """Of a member that is no link."""
    _, offset, size, info = member
    file.check_bytes(size)
    if info is None:
        return file.bytes_at(offset, size)
    content = _archive_at(file, info.offset, {}).extractfile(info)  # It may be sparse.
    return content.read() if content else b""


def _plain_member(file: ShardFile, at: int) -> Member | None:
    """A file with at most one header before its own, which is a GNU long name or a pax header."""
    long_name, is_extended = None, False
    while header := _HEADER.match(block := file.bytes_at(at, _BLOCK)):
        name, digits, checksum, kind, prefix = header.groups()
        # The low half of Adler-32 is one more than the sum of the bytes, modulo 65521.
        if zlib.adler32(block) & 0xFFFF != _sum_for(checksum):
            break
        at, size = at + _BLOCK, int(digits, 8)
        if kind == b"0":
            if long_name is None:
                name = prefix + b"/" + name if prefix else name
                return name.decode(_ENCODING, "surrogateescape"), at, size, None
            return long_name, at, size, None
        if is_extended or size > _LONGEST_EXTENSION:
            break
        is_extended, size = True, size + 511 & -512
        extension = file.bytes_at(at, size)
        at += size
        if kind == b"L":
            long_name = extension.partition(b"\0")[0].decode(_ENCODING, "surrogateescape")
            continue
        try:
            long_name = _path_in(extension)
        except ValueError:
            break
    return None


@functools.lru_cache(maxsize=1 << 14)
def _sum_for(checksum: bytes) -> int:
    """A header's checksum counts its own field as spaces."""
    return 1 + int(checksum.rstrip(b"\0 "), 8) - 8 * ord(" ") + sum(checksum)


def _path_in(pax: bytes) -> str | None:
    """A `ValueError` leaves the header to tarfile."""
    if (time := _ONLY_A_TIME.match(pax)) and int(time[1]) == time.end():
        return None
    path = None
    lines, _, padding = pax.rpartition(b"\n")
    if padding[:1] not in b"\0":
        raise ValueError
    for line in lines.split(b"\n"):
        record = _RECORD.match(line)
        if not record or int(record[1]) != len(line) + 1:
            raise ValueError
        if record[2] == b"path":
            path = record[3].decode().rstrip("/")
    return path


class _BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size that claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isfile():
            cast(ShardFile, archive.fileobj).check_bytes(self.size)
        return super()._proc_member(archive)  # type: ignore[misc]


def _archive_at(file: ShardFile, at: int, shared: dict[str, str]) -> tarfile.TarFile:
    file.seek(at)
    return tarfile.TarFile(fileobj=cast(Any, file), tarinfo=_BoundedTarInfo, pax_headers=shared)


def _check_end(file: ShardFile, end: int) -> None:
    """tarfile stops without a word at a cut between two members, at a damaged header, and at the
    end of the first of several joined archives."""
    if file.end < end + _BLOCK:
        raise tarfile.ReadError("no end-of-archive mark")
    for at in range(end, file.end, tarfile.RECORDSIZE):
        if file.bytes_at(at, tarfile.RECORDSIZE).strip(b"\0"):
            raise tarfile.ReadError(f"damaged, or joined to another, at byte {end}")
