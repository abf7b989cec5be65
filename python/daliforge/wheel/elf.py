"""What the dynamic linker would see in an ELF file, and where its sections are."""

import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from daliforge.errors import DaliforgeError

MAGIC = b"\x7fELF"
PROCESSORS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
GPU_MACHINES = ("EM_CUDA", "EM_AMDGPU")
MAX_RECORDS = 4096
"""The limit on the sections, segments, dynamic tags or versions in one file."""
MAX_NAME_BYTES = 256 << 20
"""The limit on the total length of one file's dynamic symbol names."""
SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
LOCAL, WEAK = 0, 2

T = TypeVar("T")


class ElfError(DaliforgeError):
    """An ELF file is cut off or damaged."""


@dataclass(frozen=True)
class Section:
    name: str
    start: int
    end: int
    executable: bool


@dataclass(frozen=True)
class Elf:
    processor: str
    """`x86_64`, `aarch64`, `gpu`, or ELF's name for another machine."""
    sections: tuple[Section, ...]
    soname: str | None
    needed: tuple[str, ...]
    rpaths: tuple[str, ...]
    versions_needed: Mapping[str, frozenset[str]]
    """The symbol versions that it asks of each library."""
    versions_defined: frozenset[str]
    imports: frozenset[str]
    """The symbols without which it cannot run."""
    exports: frozenset[str]
    executable_stack: bool
    """Whether it is a shared library that glibc must make the stack executable for."""


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def needed_by(path: Path) -> list[str]:
    """The libraries that `path` is linked to. This is much quicker than `read_elf`."""
    with path.open("rb") as file, _damage_reported(path.name):
        sections: Iterable[Any] = ELFFile(file).iter_sections("SHT_DYNAMIC")
        return [tag.needed for section in sections for tag in section.iter_tags("DT_NEEDED")]


def read_elf(path: Path, name: str | None = None) -> Elf:
    """Parse `path`, which errors call `name`."""
    with path.open("rb") as file, _damage_reported(name or path.name):
        return _parse(file, path.stat().st_size)


@contextmanager
def mapped(path: Path, *, writable: bool = False) -> Iterator[mmap.mmap]:
    access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    with (
        path.open("r+b" if writable else "rb") as file,
        mmap.mmap(file.fileno(), 0, access=access) as data,
    ):
        yield data


@contextmanager
def _damage_reported(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # On damaged files pyelftools raises errors of many kinds.
        raise ElfError(f"{name} is a cut-off or damaged ELF file ({error}).") from None


def _limited(records: Iterable[T]) -> list[T]:
    taken = list(islice(records, MAX_RECORDS + 1))
    if len(taken) > MAX_RECORDS:
        raise ValueError(f"a table has more than {MAX_RECORDS} records")
    return taken


def _parse(file: BinaryIO, size: int) -> Elf:
    elf = ELFFile(file)
    sections: list[Any] = [
        one for one in _limited(elf.iter_sections()) if one["sh_type"] != "SHT_NOBITS"
    ]
    if not sections:
        raise ValueError("it has no section table")
    for section in sections:
        if section["sh_offset"] + section["sh_size"] > size:
            raise ValueError(f"section {section.name[:40]!r} runs past the end of the file")
    by_type = {section["sh_type"]: section for section in sections}
    dynamic = by_type.get("SHT_DYNAMIC")
    tags = _limited(dynamic.iter_tags()) if dynamic else []
    supported = elf.elfclass == 64 and elf.little_endian
    imports, exports = _symbols(file, by_type.get("SHT_DYNSYM") if supported else None)
    machine = str(elf["e_machine"])
    return Elf(
        processor="gpu" if machine in GPU_MACHINES else PROCESSORS.get(machine, machine),
        sections=tuple(map(_section, sections)),
        soname=next(_values(tags, "soname"), None),
        needed=tuple(_values(tags, "needed")),
        rpaths=tuple(
            folder
            for text in _values(tags, "rpath", "runpath")
            if text  # The loader ignores an empty list, but not an empty entry in one.
            for folder in text.split(":")
        ),
        versions_needed={
            library.name: frozenset(version.name for version in versions)
            for library, versions in _versions(by_type.get("SHT_GNU_verneed"))
        },
        versions_defined=frozenset(
            name.name for _, names in _versions(by_type.get("SHT_GNU_verdef")) for name in names
        ),
        imports=imports,
        exports=exports,
        executable_stack=_needs_executable_stack(elf),
    )


def _needs_executable_stack(elf: ELFFile) -> bool:
    """A library that does not say gets one on x86-64, and none on aarch64."""
    flags = {one["p_type"]: one["p_flags"] for one in _limited(elf.iter_segments())}
    if elf["e_type"] != "ET_DYN" or "PT_INTERP" in flags:
        return False
    default = P_FLAGS.PF_X if elf["e_machine"] == "EM_X86_64" else 0
    return bool(flags.get("PT_GNU_STACK", default) & P_FLAGS.PF_X)


def _section(section: Any) -> Section:
    start, executable = section["sh_offset"], section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
    return Section(section.name, start, start + section["sh_size"], bool(executable))


def _values(tags: list[Any], *kinds: str) -> Iterator[str]:
    return (getattr(tag, kind) for tag in tags for kind in kinds if hasattr(tag, kind))


def _versions(section: Any) -> list[tuple[Any, list[Any]]]:
    if section is None:
        return []
    pairs = ((owner, name) for owner, names in section.iter_versions() for name in names)
    groups: dict[int, tuple[Any, list[Any]]] = {}
    for owner, name in _limited(pairs):
        groups.setdefault(id(owner), (owner, []))[1].append(name)
    return list(groups.values())


def _symbols(file: BinaryIO, table: Any) -> tuple[frozenset[str], frozenset[str]]:
    """Imports and exports. The table is unpacked here, as pyelftools takes seconds on DALI's."""
    if table is None:
        return frozenset(), frozenset()
    names = _contents(file, table.stringtable)
    imports, exports, total = set(), set(), 0
    for offset, info, section in SYMBOL.iter_unpack(_contents(file, table)):
        if not offset or info >> 4 == LOCAL:
            continue
        name = names[offset : names.index(0, offset)].decode(errors="replace")
        total += len(name)
        if total > MAX_NAME_BYTES:
            raise ValueError(f"its symbol names take more than {MAX_NAME_BYTES >> 20} MiB")
        if section:
            exports.add(name)
        elif info >> 4 != WEAK:
            imports.add(name)
    return frozenset(imports), frozenset(exports)


def _contents(file: BinaryIO, section: Any) -> bytes:
    file.seek(section["sh_offset"])
    return file.read(section["sh_size"])
