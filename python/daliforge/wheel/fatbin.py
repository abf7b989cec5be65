"""The GPU code in a library: NVIDIA's fatbins and AMD's offload bundles.

A fatbin section is a run of containers, one for each source file. A container holds the same
kernels several times: a cubin for each architecture, and PTX.
"""

import functools
import mmap
import operator
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from daliforge.errors import DaliforgeError
from daliforge.runtime.contract.gpu_apis import Arch, arch_order

Buffer = bytes | bytearray | mmap.mmap

PTX, CUBIN = 1, 2
CONTAINER = struct.Struct("<4sHHQ")  # magic, version, header size, body size
# kind, header size, payload size, major of the PTX ISA, SM, flags
ENTRY = struct.Struct("<H2xIQ10xHI8xQ")
FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
SUFFIX_FLAGS = {"a": 1 << 20, "f": 1 << 21}
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
BUNDLE_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the target's name
MAX_BUNDLE_ENTRIES = 1024


class FatbinError(DaliforgeError):
    """GPU code is cut off or damaged."""


class UnknownFormatError(FatbinError):
    """GPU code is in a format that we do not read, such as another vendor's."""


@dataclass(frozen=True)
class Payload:
    kind: int
    arch: Arch
    isa_major: int
    start: int
    end: int


@dataclass(frozen=True)
class Container:
    start: int
    body: int
    end: int
    entries: tuple[Payload, ...]


@dataclass(frozen=True)
class GpuCode:
    cubins: frozenset[Arch] = frozenset()
    """Machine code: NVIDIA's cubins and AMD's code objects."""
    ptx: frozenset[Arch] = frozenset()
    cuda_majors: frozenset[int] = frozenset()
    """The CUDA majors that wrote the PTX."""

    def __or__(self, other: "GpuCode") -> "GpuCode":
        return GpuCode(
            self.cubins | other.cubins, self.ptx | other.ptx, self.cuda_majors | other.cuda_majors
        )


@dataclass(frozen=True)
class Part:
    """The GPU code of one source file, and where it lies."""

    code: GpuCode
    start: int
    end: int


def in_order(architectures: Iterable[Arch]) -> tuple[Arch, ...]:
    return tuple(sorted(architectures, key=arch_order))


def union(parts: Iterable[GpuCode]) -> GpuCode:
    return functools.reduce(operator.or_, parts, GpuCode())


def nvidia_code(data: Buffer, start: int, end: int) -> GpuCode:
    return union(part.code for part in nvidia_parts(data, start, end))


def nvidia_parts(data: Buffer, start: int, end: int) -> Iterator[Part]:
    for container in containers(data, start, end):
        ptx = [entry for entry in container.entries if entry.kind == PTX]
        code = GpuCode(
            cubins=frozenset(entry.arch for entry in container.entries if entry.kind == CUBIN),
            ptx=frozenset(entry.arch for entry in ptx),
            # PTX ISA 7 came with CUDA 11, 8 with 12, and 9 with 13.
            cuda_majors=frozenset(entry.isa_major + 4 for entry in ptx),
        )
        yield Part(code, container.start, container.end)


def containers(data: Buffer, start: int, end: int) -> Iterator[Container]:
    """The containers in `data[start:end]`, with their positions in `data`."""
    at = start
    while (at := _next(data, FATBIN_MAGIC, at, end, first=at == start)) < end:
        _, _, header, size = _unpack(CONTAINER, data, at, end)
        body, stop = at + header, at + header + size
        if header < CONTAINER.size or stop > end:
            raise FatbinError(f"the fatbin at byte {at} runs past the end of its section")
        yield Container(at, body, stop, tuple(_entries(data, body, stop)))
        at = stop


def keep_entries(
    data: bytearray | mmap.mmap, container: Container, keep: Iterable[Payload]
) -> None:
    """Move `keep` to the container's front and zero the rest. No address in the file changes."""
    kept = b"".join(data[one.start : one.end] for one in container.entries if one in keep)
    data[container.body : container.end] = kept.ljust(container.end - container.body, b"\0")
    struct.pack_into("<Q", data, container.start + 8, len(kept))


def amd_parts(data: Buffer, start: int, end: int) -> Iterator[Part]:
    at = start
    while (begin := _next(data, BUNDLE_MAGIC, at, end, first=at == start)) < end:
        names, at = _bundle(data, begin, end)
        found = (re.search(rb"-(gfx[0-9a-f]{3,4})(:|$)", name) for name in names)
        yield Part(GpuCode(frozenset(match[1].decode() for match in found if match)), begin, at)


def _bundle(data: Buffer, start: int, end: int) -> tuple[list[bytes], int]:
    """The target names of the bundle at `start`, and where it ends."""
    at = start + len(BUNDLE_MAGIC)
    (count,) = _unpack(struct.Struct("<Q"), data, at, end)
    if count > MAX_BUNDLE_ENTRIES:
        raise FatbinError(f"the bundle at byte {start} claims {count} targets")
    at += 8
    names, stop = [], at
    for _ in range(count):
        offset, size, length = _unpack(BUNDLE_ENTRY, data, at, end)
        at += BUNDLE_ENTRY.size + length
        stop = max(stop, at, start + offset + size)
        if stop > end:
            raise FatbinError(f"the bundle at byte {start} runs past the end of its section")
        names.append(bytes(data[at - length : at]))
    return names, stop


def _entries(data: Buffer, at: int, end: int) -> Iterator[Payload]:
    while at < end:
        kind, header, payload, isa_major, sm, flags = _unpack(ENTRY, data, at, end)
        if header < ENTRY.size or at + header + payload > end:
            raise FatbinError(f"the fatbin entry at byte {at} runs past the end of its container")
        suffix = next((text for text, flag in SUFFIX_FLAGS.items() if flags & flag), "")
        yield Payload(kind, f"{sm}{suffix}" if suffix else sm, isa_major, at, at + header + payload)
        at += header + payload


def _next(data: Buffer, magic: bytes, at: int, end: int, *, first: bool) -> int:
    """Where the next `magic` is, or `end`. Only zeros may come before it."""
    found = data.find(magic, at, end)
    found = end if found < 0 else found
    if data[at:found].count(0) != found - at:
        if first:
            raise UnknownFormatError("its format is unknown, or it is a compressed bundle")
        raise FatbinError(f"there are stray bytes after byte {at}")
    return found


def _unpack(layout: struct.Struct, data: Buffer, at: int, end: int) -> tuple[int, ...]:
    if at + layout.size > min(end, len(data)):
        raise FatbinError(f"the header at byte {at} is cut off")
    return layout.unpack_from(data, at)
