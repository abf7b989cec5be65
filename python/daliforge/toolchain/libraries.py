"""The conda-forge packages of `tool.daliforge.libraries`: lock them, and install them for CMake."""

import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.lock import Lock
from daliforge.toolchain import conda
from daliforge.wheel.elf import read_elf

RUNTIME, PRIVATE_RUNTIME = "libstdc++.so.6", "libstdcxx.so.6"
# The private runtime's soname and symbol versions. Each is as long as the one that it replaces.
PRIVATE_NAMES = {
    f"{RUNTIME}\0": f"{PRIVATE_RUNTIME}\0",
    "GLIBCXX_3.": "PRIVCXX_3.",
    "CXXABI_": "PRVABI_",
}
# auditwheel takes zlib-ng's symbol versions for too recent ones of the system's zlib. This other
# name has the same ELF hash, which is stored beside each version.
ZLIB_NG, PRIVATE_ZLIB_NG = b"\0ZLIB_NG_", b"\0ZKYB_NG_"
SYMBOL_SIZE, INFO_OFFSET, GLOBAL, GNU_UNIQUE = 24, 4, 1, 10


def provide_libraries(
    specs: Sequence[str], lock: Lock, cpu: str, log: TextIO | None = None
) -> Path | None:
    """The prefix that holds exactly the locked packages, or None if the project names none."""
    if not specs:
        return None
    entry = lock.table(
        ("libraries", cpu),
        make=lambda: {"requested": list(specs), "sha256": _solve(specs, cpu)},
        is_current=lambda entry: entry.get("requested") == list(specs),
    )
    exact = _exact_specs(entry, lock.path)
    try:
        return conda.environment(
            "libraries", log, specs=exact, adjust=_make_portable, cpu=cpu
        ).prefix
    except conda.UnsolvableError as error:
        raise DaliforgeError(
            error.cause,
            f"The channel's packages do not match the hashes in {lock.path}. If you trust the "
            "channel, delete that file's `libraries` tables to lock the packages again.",
        ) from error


def _solve(specs: Sequence[str], cpu: str) -> dict[str, str]:
    try:
        records = conda.solve("the project's libraries", specs, conda.DALI_GLIBC, cpu)
    except conda.UnsolvableError as error:
        raise UsageError(
            error.cause,
            "Correct tool.daliforge.libraries. It takes conda-forge's names, such as "
            '"libtiff" or "yaml-cpp >=0.8".',
        ) from error
    return {f"{r.name.normalized}={r.version}={r.build}": r.sha256.hex() for r in records}


def _exact_specs(entry: dict[str, Any], path: Path) -> list[str]:
    try:
        return [
            "{}[version='=={}', build='{}', sha256='{}']".format(*package.split("="), sha256)
            for package, sha256 in entry["sha256"].items()
        ]
    except (KeyError, IndexError, AttributeError):
        raise UsageError(f"{path}: a `libraries` table is damaged.", "Delete it.") from None


def _make_portable(prefix: Path) -> None:
    """Make the shared libraries fit for a wheel.

    conda writes the prefix into some of them, so those are restored to their published bytes. They
    also need a later libstdc++ than manylinux has, so conda-forge's is renamed and then bundled
    like any other library. It must share no symbol with the system's copy, which DALI loads: two
    copies that share some of their locale tables crash.
    """
    for record in conda.installed(prefix):
        for entry in record["paths_data"]["paths"]:
            path = prefix / entry["_path"]
            if ".so" in path.suffixes and entry.get("file_mode") == "binary":
                _rewrite(path, Path(record["extracted_package_dir"], entry["_path"]).read_bytes())
    library = prefix / "lib"
    for path in (*library.rglob("*.so*"), *prefix.glob("bin/*")):
        if _contains(path, ZLIB_NG):
            _rewrite(path, path.read_bytes().replace(ZLIB_NG, PRIVATE_ZLIB_NG))
    if not (library / RUNTIME).exists():
        return
    _rewrite(library / PRIVATE_RUNTIME, _without_unique_symbols(library / RUNTIME))
    for path in (*library.rglob("*.so*"), *prefix.glob("bin/*")):
        if not path.name.startswith("libstdc++") and _contains(path, f"\0{RUNTIME}\0".encode()):
            content = path.read_bytes()
            for old, new in PRIVATE_NAMES.items():
                content = content.replace(f"\0{old}".encode(), f"\0{new}".encode())
            _rewrite(path, content)


def _without_unique_symbols(path: Path) -> bytes:
    """Make GNU_UNIQUE symbols global, or the loader would merge them whatever their version."""
    content = bytearray(path.read_bytes())
    (table,) = (section for section in read_elf(path).sections if section.name == ".dynsym")
    for at in range(table.start + INFO_OFFSET, table.end, SYMBOL_SIZE):
        if content[at] >> 4 == GNU_UNIQUE:
            content[at] = GLOBAL << 4 | content[at] & 15
    return bytes(content)


def _contains(path: Path, text: bytes) -> bool:
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(text) >= 0


def _rewrite(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)  # It may be a hard link into the package store.
    path.write_bytes(content)
    path.chmod(0o755)
