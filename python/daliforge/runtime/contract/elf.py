"""Read a library's GNU build id and its dynamic section without loading it."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
DT_NEEDED, DT_STRTAB, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 5, 14, 15, 29
NT_GNU_BUILD_ID = 3
LARGEST_READ = 1 << 16
UNREADABLE = (OSError, struct.error, OverflowError, ValueError)


class Dynamic(NamedTuple):
    """What the dynamic linker reads in a library."""

    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    """The folders that are searched before `LD_LIBRARY_PATH`."""
    runpath: tuple[str, ...]
    """Those that are searched after it."""


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int
    alignment: int


def build_id(path: Path) -> str | None:
    """The build id in hex. None if the file has none, or is missing or damaged."""
    with suppress(*UNREADABLE), path.open("rb") as file:
        for notes in (one for one in _segments(file) if one.kind == PT_NOTE):
            if found := _find_in_notes(_read(file, notes), max(notes.alignment, 4)):
                return found
    return None


def dynamic(path: Path) -> Dynamic | None:
    """None if the file is not a 64-bit shared library, or is missing or damaged."""
    with suppress(*UNREADABLE, LookupError), path.open("rb") as file:
        segments = list(_segments(file))
        section = {one.kind: one for one in segments}[PT_DYNAMIC]
        entries = list(struct.iter_unpack("<qQ", _read(file, section)))
        entries = entries[: [tag for tag, _ in entries].index(0)]
        table = dict(entries)[DT_STRTAB]
        (home,) = (s for s in segments if s.kind == PT_LOAD and 0 <= table - s.address < s.size)

        def strings(wanted: int) -> Iterator[str]:
            for at in (value for tag, value in entries if tag == wanted):
                file.seek(home.offset + table - home.address + at)
                yield file.read(LARGEST_READ).partition(b"\0")[0].decode(errors="surrogateescape")

        def folders(tag: int) -> tuple[str, ...]:
            listed = ":".join(strings(tag)).replace("${ORIGIN}", "$ORIGIN").split(":")
            return tuple(one.replace("$ORIGIN", str(path.parent)) for one in listed if one)

        runpath = folders(DT_RUNPATH)
        rpath = () if runpath else folders(DT_RPATH)
        return Dynamic(next(strings(DT_SONAME), None), tuple(strings(DT_NEEDED)), rpath, runpath)
    return None


def _segments(file: BinaryIO) -> Iterator[_Segment]:
    header = file.read(64)
    if header.startswith(ELF64_LITTLE_ENDIAN):
        table, entry_size, count = struct.unpack_from("<32xQ14xHH", header)
        for index in range(count):
            file.seek(table + index * entry_size)
            yield _Segment(*struct.unpack("<I4xQQ8xQ8xQ", file.read(56)))


def _read(file: BinaryIO, segment: _Segment) -> bytes:
    file.seek(segment.offset)
    return file.read(min(segment.size, LARGEST_READ))


def _find_in_notes(notes: bytes, alignment: int) -> str | None:
    def aligned(offset: int) -> int:
        return offset + -offset % alignment

    at = 0
    while at + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from("<III", notes, at)
        start = aligned(at + 12 + name_size)
        if kind == NT_GNU_BUILD_ID and notes[at + 12 : at + 12 + name_size] == b"GNU\0":
            return notes[start : start + size].hex()
        at = aligned(start + size)
    return None
