"""Shrink a DALI wheel by keeping only some GPU architectures and Python versions.

Unwanted GPU code is overwritten with zeros, which compress to nothing. So no address in a library
changes, and nor do its symbols and build id.
"""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from packaging.tags import Tag
from packaging.version import Version

from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.gpu_apis import CUDA, Arch, api_of_arch, arch_order, runs_on
from daliforge.runtime.contract.versions import vendor_mark
from daliforge.runtime.contract.wheel_name import WheelName, python_tag
from daliforge.runtime.diagnose.environment import SLIM_MARKER
from daliforge.support.files import file_sha256
from daliforge.wheel.archive import write_wheel
from daliforge.wheel.contents import DALI_DISTRIBUTION
from daliforge.wheel.elf import is_elf, mapped, read_elf
from daliforge.wheel.fatbin import (
    CUBIN,
    PTX,
    FatbinError,
    GpuCode,
    Payload,
    containers,
    in_order,
    keep_entries,
    nvidia_code,
)
from daliforge.wheel.reader import BadWheelError, Wheel

SECTIONS = (".nv_fatbin", "__nv_relfatbin")
MODULE_PYTHON = re.compile(r"\.cpython-(\d)(\d+t?)-[^/]*\.so$")


def slim(
    path: Path,
    arch: Sequence[Arch],
    pythons: Sequence[str],
    out: Path,
    progress: Callable[[str], None] = lambda _: None,
) -> Path:
    """Write the slimmed wheel into `out`. Without `pythons`, all are kept."""
    gpus = _capabilities(arch)
    with Wheel(path) as wheel, tempfile.TemporaryDirectory(prefix="daliforge-") as scratch:
        if not DALI_DISTRIBUTION.fullmatch(wheel.name):
            raise UsageError(f"{path.name} is not a DALI wheel.", "Name a nvidia_dali_cuda*.whl.")
        kept_pythons = _choose_pythons(wheel, pythons)
        folder = Path(scratch)
        progress(f"Unpacking {path.name}")
        libraries = _unpack(wheel, kept_pythons, folder)
        _require_code(_dali_code(libraries), gpus, path)
        for library in libraries:
            _remove_other_code(library, gpus)
        left = _dali_code(libraries)
        marker = {
            "format": 1,
            "source": source_of(wheel),
            "arch": gpus,
            "cubins": in_order(left.cubins),
            "ptx": in_order(left.ptx),
            "python": kept_pythons,
        }
        (folder / wheel.dist_info / SLIM_MARKER).write_text(json.dumps(marker, indent=2) + "\n")
        name = _rename(wheel, folder, gpus, kept_pythons if pythons else [])
        progress(f"Compressing {name}")
        return write_wheel(folder, out / name)


def source_of(wheel: Wheel) -> dict[str, str]:
    """The `file` and `sha256` of the unslimmed DALI wheel, which plugins' manifests refer to."""
    marker = f"{wheel.dist_info}/{SLIM_MARKER}"
    if marker not in wheel.members:
        return {"file": wheel.path.name, "sha256": file_sha256(wheel.path)}
    try:
        source = json.loads(wheel.text(marker))["source"]
        return {key: str(source[key]) for key in ("file", "sha256")}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadWheelError(wheel.path, f"{SLIM_MARKER} is damaged.") from None


def entries_for(entries: Sequence[Payload], gpu: int) -> list[Payload]:
    """What the driver would choose: the newest cubin that runs, else the newest PTX."""
    usable = [one for one in entries if runs_on(one.arch, gpu, ptx=one.kind == PTX)]
    cubins, ptx = ([one for one in usable if one.kind == kind] for kind in (CUBIN, PTX))
    fitting = cubins or ptx
    newest = max((arch_order(one.arch)[0] for one in fitting), default=None)
    return [one for one in fitting if arch_order(one.arch)[0] == newest]


def _capabilities(arch: Sequence[Arch]) -> list[int]:
    if not arch:
        raise UsageError("--arch names no architecture.", "Try --arch 80,90.")
    if any(api_of_arch(one) is not CUDA for one in arch):
        raise UsageError("DALI has code for NVIDIA's architectures only.", "Try --arch 80,90.")
    return sorted({arch_order(one)[0] for one in arch})


def _python_of(name: str) -> str | None:
    found = MODULE_PYTHON.search(name)
    return f"{found[1]}.{found[2]}" if found else None


def _choose_pythons(wheel: Wheel, wanted: Sequence[str]) -> list[str]:
    present = set(filter(None, map(_python_of, wheel.members)))
    ordered = sorted(present, key=lambda python: (Version(python.rstrip("t")), python))
    wanted = [re.sub(r"^(?:cp|python)?3\.?(\d+)(?:\.\d+)?(t?)$", r"3.\1\2", one) for one in wanted]
    for python in wanted:
        if python not in present:
            raise DaliforgeError(
                f"{wheel.path.name} has no module for Python {python}.",
                f"Choose from: {', '.join(ordered)}.",
            )
    return [python for python in ordered if python in wanted or not wanted]


def _unpack(wheel: Wheel, pythons: Sequence[str], folder: Path) -> list[Path]:
    """Unpack all but other Pythons' modules and RECORD's signatures. Returns the ELF files."""
    signatures = (f"{wheel.dist_info}/RECORD.jws", f"{wheel.dist_info}/RECORD.p7s")
    names = [name for name in wheel.members if name not in signatures]
    names = [name for name in names if _python_of(name) in (None, *pythons)]
    for name in names:
        # A new RECORD must not vouch for a damaged file. DALI 1.x has an unlisted, empty one.
        if not wheel.extract(name, folder / name) and wheel.members[name].file_size:
            raise BadWheelError(wheel.path, f"{name} differs from RECORD.")
    return [folder / name for name in names if is_elf(folder / name)]


def _dali_code(libraries: Iterable[Path]) -> GpuCode:
    """The code of DALI's own libraries. Those that it bundles may cover other GPUs."""
    code = GpuCode()
    for library in libraries:
        if library.name.startswith("libdali"):
            with mapped(library) as data:
                for start, end in _spans(library):
                    try:
                        code |= nvidia_code(data, start, end)
                    except FatbinError as error:
                        raise FatbinError(
                            f"Cannot read the GPU code of {library.name}: {error}.",
                            "Only NVIDIA's format can be slimmed.",
                        ) from None
    return code


def _spans(library: Path) -> list[tuple[int, int]]:
    return [(one.start, one.end) for one in read_elf(library).sections if one.name in SECTIONS]


def _require_code(code: GpuCode, gpus: Sequence[int], path: Path) -> None:
    for gpu in gpus:
        if not any(runs_on(cubin, gpu) for cubin in code.cubins):
            present = ", ".join(map(str, in_order(code.cubins))) or "none"
            raise DaliforgeError(
                f"{path.name} has no code for sm_{gpu}. Its cubins are for: {present}.",
                "Choose from those, or slim a DALI wheel of another CUDA major.",
            )


def _remove_other_code(library: Path, gpus: Sequence[int]) -> None:
    spans = _spans(library)
    with mapped(library, writable=True) as data:
        for container in [one for start, end in spans for one in containers(data, start, end)]:
            keep = {entry for gpu in gpus for entry in entries_for(container.entries, gpu)}
            # The runtime registers every container, so one with no code for our GPUs is left as is.
            if keep:
                keep_entries(data, container, keep)


def _rename(wheel: Wheel, folder: Path, gpus: Sequence[int], pythons: Sequence[str]) -> str:
    """Give the unpacked wheel its local version and tags, and return its file's name."""
    vendor = vendor_mark(str(wheel.version))
    local = ".".join(filter(None, [vendor, "slim", *(f"sm{gpu}" for gpu in gpus)]))
    version = f"{wheel.version.public}+{local}"
    tags = _tags(wheel.tags, pythons)
    dist_info = folder / wheel.dist_info
    _replace_header(dist_info / "METADATA", "Version", [version])
    _replace_header(dist_info / "WHEEL", "Tag", sorted(map(str, tags)))
    _replace_header(dist_info / "WHEEL", "Build", [])
    stem = f"{wheel.name.replace('-', '_')}-{version}"
    for old in [dist_info, *folder.glob("*.data")]:
        old.rename(folder / f"{stem}{old.suffix}")
    parts = zip(*((tag.interpreter, tag.abi, tag.platform) for tag in tags), strict=True)
    return str(WheelName(wheel.name, version, "", *(".".join(sorted(set(one))) for one in parts)))


def _tags(tags: frozenset[Tag], pythons: Sequence[str]) -> frozenset[Tag]:
    """Tags with which an installer refuses the Pythons that were removed."""
    if not pythons:
        return tags
    abis = [python_tag(python) for python in pythons]
    return frozenset(
        Tag(abi.rstrip("t"), abi if len(abis) == 1 else "none", tag.platform)
        for abi in abis
        for tag in tags
    )


def _replace_header(path: Path, key: str, values: Sequence[str]) -> None:
    head, _, body = path.read_bytes().replace(b"\r\n", b"\n").partition(b"\n\n")
    lines, prefix = head.splitlines(), f"{key}:".encode()
    at = next((at for at, line in enumerate(lines) if line.startswith(prefix)), len(lines))
    lines = [line for line in lines if not line.startswith(prefix)]
    lines[at:at] = [f"{key}: {value}".encode() for value in values]
    path.write_bytes(b"\n".join(lines) + b"\n\n" + body)
