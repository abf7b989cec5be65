"""Checks on how a wheel's libraries are linked: search paths, bundled libraries, DALI's symbols."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from daliforge.wheel.contents import Contents, Library
from daliforge.wheel.elf import Elf, read_elf

# auditwheel adds a hash to the names of the libraries that it copies into a wheel.
DALI_LIBRARY = re.compile(r"libdali(_core|_kernels|_operators|_imgcodec)?(-[0-9a-f]{8})?\.so.*")
DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-ml|nvcuvid)(-[0-9a-f]{8})?\.so.*")
DALI_SYMBOL = re.compile(r"_Z(T[VIS]|GV|Th\w+?_)?Z?NK?4dali|dali[A-Z]")


def uses_dali(contents: Contents) -> bool:
    """Whether the wheel is a plugin: it needs DALI's libraries, or their symbols."""
    return not contents.is_dali and any(
        any(map(DALI_LIBRARY.fullmatch, library.elf.needed)) or _dali_imports(library, contents)
        for library in contents.libraries
    )


def leaks(contents: Contents) -> Iterator[str]:
    for library in contents.libraries:
        for folder in dict.fromkeys(library.elf.rpaths):
            if not folder:
                yield (
                    f"{library.name} has an empty RPATH entry, which stands for the current "
                    "folder. Remove the stray colon."
                )
            elif not re.match(r"\$(ORIGIN|\{ORIGIN\})(/|$)", folder):
                yield (
                    f"{library.name} has the RPATH {folder!r}, which leaks from the build machine. "
                    "Use only entries that start with $ORIGIN."
                )
        if library.leaked_path:
            yield (
                f"{library.name} contains the build path {library.leaked_path}. "
                "Compile with -ffile-prefix-map."
            )


def bundled(contents: Contents) -> Iterator[str]:
    for library in contents.libraries:
        names = (library.file_name, library.elf.soname or "")
        if found := next(filter(DRIVER_LIBRARY.fullmatch, names), None):
            yield (
                f"{library.name} is a bundled {found}. The driver's libraries must come from the "
                "host: leave it out."
            )
        if not contents.is_dali and (found := next(filter(DALI_LIBRARY.fullmatch, names), None)):
            yield (
                f"{library.name} is a bundled {found}. A process can hold only one DALI: leave it "
                "out, and require DALI's wheel."
            )


def executable_stacks(contents: Contents) -> Iterator[str]:
    for library in contents.libraries:
        if library.elf.executable_stack and contents.is_for_glibc:
            yield (
                f"{library.name} asks for an executable stack, so glibc 2.41 and later refuse to "
                "load it. Link it with -z noexecstack, or run `patchelf --clear-execstack` on it."
            )


def dali_symbols(contents: Contents, dali_libs: Path | None) -> Iterator[str]:
    """Find what would crash with `undefined symbol`. `dali_libs` is the folder of libdali*.so."""
    if not uses_dali(contents):
        return
    dali = {
        path.name: _cached_elf(path, path.stat().st_mtime_ns)
        for path in (sorted(dali_libs.glob("libdali*.so")) if dali_libs else ())
    }
    for library in contents.libraries:
        wanted = _dali_imports(library, contents)
        if wanted and not any(map(DALI_LIBRARY.fullmatch, library.elf.needed)):
            yield (
                f"{library.name} uses DALI's symbols, such as {min(wanted)}, but is not linked to "
                "libdali.so. Link it with -ldali."
            )
        elif dali:
            yield from _missing_versions(library, dali)
            yield from _missing_symbols(library, wanted, dali)


@functools.lru_cache(maxsize=32)
def _cached_elf(path: Path, _modified: int) -> Elf:
    return read_elf(path)


def _dali_imports(library: Library, contents: Contents) -> set[str]:
    wanted = set(filter(DALI_SYMBOL.match, library.elf.imports))
    return wanted.difference(*(other.elf.exports for other in contents.libraries))


def _missing_versions(library: Library, dali: Mapping[str, Elf]) -> Iterator[str]:
    for name in filter(DALI_LIBRARY.fullmatch, library.elf.needed):
        if name not in dali:
            yield f"{library.name} needs {name}, which the pinned DALI does not have."
            continue
        needed = library.elf.versions_needed.get(name, frozenset())
        for version in sorted(needed - dali[name].versions_defined):
            yield (
                f"{library.name} needs version {version} of {name}, which the pinned DALI does "
                "not provide. It was linked to another DALI: rebuild it."
            )


def _missing_symbols(library: Library, wanted: set[str], dali: Mapping[str, Elf]) -> Iterator[str]:
    linked = [name for name in library.elf.needed if name in dali]
    for name in linked:  # The list grows to all that these load in turn.
        linked += [other for other in dali[name].needed if other in dali and other not in linked]
    for symbol in sorted(wanted.difference(*(dali[name].exports for name in linked))):
        owner = next((name for name, elf in dali.items() if symbol in elf.exports), None)
        fix = f"It is in {owner}: link that too." if owner else "Check the C++ ABI flag."
        yield (
            f"{library.name} needs the symbol {symbol}, which the pinned DALI does not provide to "
            f"it. {fix}"
        )
