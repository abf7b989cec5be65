"""Read a library's GNU build id without loading it."""

import struct
from contextlib import suppress
from pathlib import Path

ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
PT_NOTE = 4
NT_GNU_BUILD_ID = 3


def build_id(path: Path) -> str | None:
    """The build id in hex. None if the file has none, or is missing or damaged."""
    with suppress(OSError, struct.error, OverflowError, ValueError), path.open("rb") as file:
        header = file.read(64)
        if not header.startswith(ELF64_LITTLE_ENDIAN):
            return None
        table, entry_size, count = struct.unpack_from("<32xQ14xHH", header)
        for index in range(count):
            file.seek(table + index * entry_size)
            kind, offset, size, alignment = struct.unpack("<I4xQ16xQ8xQ", file.read(56))
            if kind == PT_NOTE:
                file.seek(offset)
                if found := _find_in_notes(file.read(min(size, 1 << 16)), max(alignment, 4)):
                    return found
    return None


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
