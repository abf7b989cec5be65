"""One pass over a wheel, which gathers all that the audit's checks look at."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from pathlib import Path, PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.version import Version

from daliforge.runtime.contract.gpu_apis import APIS
from daliforge.runtime.contract.manifest import MANIFEST_FILE, Manifest
from daliforge.wheel import fatbin
from daliforge.wheel.elf import Elf, ElfError, is_elf, mapped, read_elf
from daliforge.wheel.fatbin import FatbinError, GpuCode, Part, UnknownFormatError
from daliforge.wheel.reader import BadWheelError, Wheel

RELOCATABLE = "__nv_relfatbin"
CODE_READERS = {
    ".nv_fatbin": fatbin.nvidia_parts,
    RELOCATABLE: fatbin.nvidia_parts,
    ".hip_fatbin": fatbin.amd_parts,
}
DALI_DISTRIBUTION = re.compile(r"nvidia-dali(?:-nightly|-weekly)?-cuda(\d+)\d")
PATH = re.compile(rb"[^\0-\x1f\"'<>|]{0,400}")
PATH_CHARACTER = re.compile(rb"[\w./+$}-]")
SOURCE_FILE = re.compile(rb"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|inl)\b")


@dataclass(frozen=True)
class BuildRoots:
    """The folders that a library should not name."""

    known: tuple[str, ...] = ()
    """The folders that it was built in. Any mention of them is a leak."""
    usual: tuple[str, ...] = ()
    """Common build folders. A source file or debug information under them is a leak."""


@dataclass(frozen=True)
class Library:
    name: str
    elf: Elf
    parts: tuple[Part, ...]
    relocatable: tuple[Part, ...]
    """The inputs of a device link, which leaves out any that lacks the architecture."""
    code_error: FatbinError | None
    leaked_path: str | None

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def code(self) -> GpuCode:
        return fatbin.union(part.code for part in self.parts)

    @property
    def has_foreign_code(self) -> bool:
        return isinstance(self.code_error, UnknownFormatError)


@dataclass(frozen=True)
class Contents:
    name: str
    version: Version
    tags: frozenset[Tag]
    dist_info: str
    metadata: Message
    wheel_file: Message
    manifest: Manifest | None
    files: frozenset[str]
    libraries: tuple[Library, ...]
    damage: tuple[str, ...]
    """Files that differ from RECORD, or are broken ELF."""

    @property
    def is_dali(self) -> bool:
        return DALI_DISTRIBUTION.fullmatch(self.name) is not None

    @property
    def is_for_glibc(self) -> bool:
        """False for a wheel that only macOS, Windows or musl installs."""
        return any(tag.platform.startswith(("any", "linux", "manylinux")) for tag in self.tags)

    @property
    def requirements(self) -> list[Requirement]:
        """The wheel's requirements, except for any that cannot be parsed."""
        found = []
        for line in self.metadata.get_all("Requires-Dist", []):
            with suppress(InvalidRequirement):
                found.append(Requirement(str(line)))
        return found

    @property
    def code(self) -> GpuCode:
        return fatbin.union(library.code for library in self.libraries)


def read_contents(path: Path, roots: BuildRoots) -> Contents:
    """Members are unpacked one at a time, so the largest bounds the memory and disk in use."""
    libraries, damage = [], []
    with Wheel(path) as wheel, tempfile.TemporaryDirectory(prefix="daliforge-") as folder:
        scratch = Path(folder) / "member"
        for name in wheel.members:
            if not wheel.extract(name, scratch):
                state = "differs from its hash in" if name in wheel.record else "is not in"
                damage.append(f"{name} {state} RECORD.")
            try:
                if is_elf(scratch):
                    libraries.append(read_library(name, scratch, roots))
                elif re.search(r"\.cpython-.*(?<!-darwin)\.so$", name):
                    damage.append(f"{name} is not an ELF file.")
            except ElfError as error:
                damage.append(str(error))
        missing = sorted(wheel.record.keys() - wheel.members.keys())
        damage += [f"{name} is in RECORD, but not in the wheel." for name in missing]
        return Contents(
            name=wheel.name,
            version=wheel.version,
            tags=wheel.tags,
            dist_info=wheel.dist_info,
            metadata=wheel.headers("METADATA"),
            wheel_file=wheel.headers("WHEEL"),
            manifest=read_manifest(wheel),
            files=frozenset(wheel.members),
            libraries=tuple(one for one in libraries if one.elf.processor != "gpu"),
            damage=tuple(damage),
        )


def read_manifest(wheel: Wheel) -> Manifest | None:
    """The manifest of a native wheel that daliforge built; None for any other wheel."""
    for name in wheel.members:
        if not re.fullmatch(rf"\w+_({'|'.join(APIS)})\d+/{MANIFEST_FILE}", name):
            continue
        try:
            document = json.loads(wheel.text(name))
            if isinstance(document, dict) and "daliforge" in document:
                return Manifest.from_json(document)
        except (ValueError, RecursionError) as error:
            raise BadWheelError(wheel.path, f"{name} cannot be read: {error}.") from None
    return None


def read_library(name: str, path: Path, roots: BuildRoots) -> Library:
    elf = read_elf(path, name)
    parts: list[Part] = []
    relocatable: list[Part] = []
    code_error = None
    with mapped(path) as data:
        for section in elf.sections:
            try:
                if reader := CODE_READERS.get(section.name):
                    found = reader(data, section.start, section.end)
                    kind = relocatable if section.name == RELOCATABLE else parts
                    kind += [part for part in found if part.code != GpuCode()]
            except FatbinError as error:
                code_error = error.with_traceback(None)
        return Library(
            name,
            elf,
            tuple(parts),
            tuple(relocatable),
            code_error,
            next(_leaks(data, elf, roots), None),
        )


def _leaks(data: fatbin.Buffer, elf: Elf, roots: BuildRoots) -> Iterator[str]:
    """Build paths in the strings of a library. RPATHs, in .dynstr, have a check of their own."""
    for section in elf.sections:
        if section.executable or section.name == ".dynstr" or "fatbin" in section.name:
            continue
        for path in _paths(data, section.start, section.end, roots.known):
            yield path.decode(errors="replace")
        for path in _paths(data, section.start, section.end, roots.usual):
            if section.name.startswith(".debug") or SOURCE_FILE.search(path):
                yield path.decode(errors="replace")


def _paths(data: fatbin.Buffer, start: int, end: int, roots: Sequence[str]) -> Iterator[bytes]:
    for root in (root.encode(errors="surrogateescape") for root in roots):
        at = start
        while (at := data.find(root, at, end)) >= 0:
            before, after = data[max(start, at - 1) : at], at + len(root)
            whole = data[after : after + 1] in (b"/", b"\0") and not PATH_CHARACTER.match(before)
            # conda-forge's compilers leave their own build folder in all that they link.
            if whole and data[at : at + 12] != b"/home/conda/":
                rest = PATH.match(data[after : min(end, after + 400)])
                yield root + (rest[0] if rest else b"")
            at = after
