"""What `index` and `publish` know of a wheel, and the rules that both enforce."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import (
    InvalidWheelFilename,
    canonicalize_name,
    canonicalize_version,
    parse_wheel_filename,
)
from packaging.version import InvalidVersion

from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.documents import from_document
from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.matrix import FORMAT, Matrix
from daliforge.runtime.contract.versions import is_dali, public, vendor_mark
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import file_sha256
from daliforge.wheel.contents import read_manifest
from daliforge.wheel.reader import BadWheelError, Wheel

SEPARATE = "Keep NVIDIA's, each vendor's and each slimmed DALI in an index of its own."


@dataclass(frozen=True)
class ListedWheel:
    """A wheel as an index lists it."""

    filename: str
    sha256: str
    size: int
    requires_python: str | None
    metadata_sha256: str
    maker: str | None = None
    """The vendor that built this DALI, if a native wheel's manifest says so."""
    yanked: str | None = None
    """Why it was withdrawn, which may be empty. None if it was not."""

    @property
    def project(self) -> str:
        return WheelName.parse(self.filename).project

    @property
    def version(self) -> str:
        return WheelName.parse(self.filename).version


@dataclass(frozen=True)
class LocalWheel:
    path: Path
    entry: ListedWheel
    metadata: bytes
    manifest: Manifest | None
    matrix: Matrix | None
    """What it declares, if it is a shim."""


def find_wheels(folder: Path) -> list[Path]:
    """The wheels in `folder`, or that one wheel."""
    if folder.is_file():
        if folder.suffix != ".whl":
            raise UsageError(f"{folder} is not a wheel.", "Name a .whl file, or a folder of them.")
        return [folder]
    if not folder.is_dir():
        raise UsageError(f"{folder} does not exist.", "Name the folder that `build` wrote.")
    wheels = sorted(path for path in folder.glob("*.whl") if not path.name.startswith("."))
    if not wheels:
        raise UsageError(f"{folder} has no wheels.", "Run `daliforge build` first.")
    return wheels


def read_wheel(path: Path) -> LocalWheel:
    with Wheel(path) as wheel:
        headers = wheel.headers("METADATA")
        name, version = (str(headers.get(key, "")) for key in ("Name", "Version"))
        # Installers skip a wheel that was renamed, for example to avoid a published name.
        claimed = (canonicalize_name(name), canonicalize_version(version))
        if claimed != (wheel.name, canonicalize_version(wheel.version)):
            raise BadWheelError(path, f"its METADATA describes {name!r}, version {version!r}.")
        stored = next((one for one in wheel.members if one.endswith("/_runtime/matrix.json")), None)
        if stored and any(tag.platform != "any" for tag in wheel.tags):
            raise UsageError(
                f"{path.name} contains the shim and one variant, as `pip wheel .` makes it. On an "
                "index, installers would prefer it to the real shim on every machine.",
                "Leave it out, and release the wheels that `daliforge build` writes.",
            )
        metadata = b"".join(wheel.blocks(f"{wheel.dist_info}/METADATA"))
        entry = ListedWheel(
            filename=path.name,
            sha256=file_sha256(path),
            size=path.stat().st_size,
            requires_python=" ".join(str(headers.get("Requires-Python", "")).split()) or None,
            metadata_sha256=hashlib.sha256(metadata).hexdigest(),
        )
        try:
            matrix = (
                from_document(Matrix, json.loads(wheel.text(stored)), FORMAT) if stored else None
            )
        except (ValueError, RecursionError) as error:
            raise BadWheelError(path, f"{stored} cannot be read: {error}.") from None
        return LocalWheel(path, entry, metadata, read_manifest(wheel), matrix)


def manifest_in(path: Path) -> Manifest | None:
    with Wheel(path) as wheel:
        return read_manifest(wheel)


def of_release(wheels: Iterable[Path], name: str, version: str) -> list[Path]:
    """The wheels of one distribution and version, whatever their local version."""
    wanted = (canonicalize_name(name), version)
    named = ((wheel, WheelName.parse(wheel.name)) for wheel in wheels)
    return [wheel for wheel, its in named if (its.project, public(its.version)) == wanted]


def identity(filename: str) -> object:
    """What installers tell wheels apart by. `Ops-1.0` and `ops-1.0.0` are the same to them."""
    try:
        return parse_wheel_filename(filename)
    except (InvalidWheelFilename, InvalidVersion):
        return filename


def shims_of(wheels: Iterable[LocalWheel]) -> set[str]:
    """The projects that these native wheels belong to."""
    return {canonicalize_name(wheel.manifest.name) for wheel in wheels if wheel.manifest}


def in_publishing_order(wheels: Sequence[LocalWheel]) -> list[LocalWheel]:
    """Dependencies, then native wheels, then shims, so that a visible shim can be installed."""
    shims = shims_of(wheels)
    return sorted(wheels, key=lambda one: (one.entry.project in shims, one.manifest is not None))


def vendors_dalis(wheels: Iterable[LocalWheel]) -> dict[str, str]:
    """The vendor behind each DALI hash that these wheels were built against."""
    manifests = (wheel.manifest for wheel in wheels if wheel.manifest)
    return {
        manifest.dali.sha256: manifest.vendor
        for manifest in manifests
        if manifest.dali.source == "vendor"
    }


def check_no_namesakes(wheels: Sequence[Path]) -> None:
    """Refuse different wheels of one name. A vendor may build DALI under NVIDIA's file names."""
    first_of: dict[object, Path] = {}
    for wheel in wheels:
        first = first_of.setdefault(identity(wheel.name), wheel)
        if first != wheel and file_sha256(first) != file_sha256(wheel):
            raise DaliforgeError(
                f"{first} and {wheel} have the same name but different bytes.",
                SEPARATE if is_dali(WheelName.parse(wheel.name).project) else "Remove one of them.",
            )


def check_one_flavour(project: str, makers: Mapping[str, str | None], place: str) -> None:
    """Refuse a mix of DALI builds. `makers` maps each file of `project` to its vendor, if known."""
    if not is_dali(project):
        return
    flavours = {_flavour(filename, maker): filename for filename, maker in makers.items()}
    builds: dict[str, dict[str, str]] = {}
    for filename in makers:
        version = WheelName.parse(filename).version
        builds.setdefault(public(version), {})[version] = filename
    for clash in (flavours, *builds.values()):
        if len(clash) > 1:
            first, second, *_ = clash.values()
            raise DaliforgeError(
                f"{place} would mix flavours of {project}: {first} and {second}. Installers "
                "would take the one with the higher local version for everyone.",
                SEPARATE,
            )


def changed_bytes(filename: str, place: str) -> DaliforgeError:
    return DaliforgeError(
        f"{filename} is already in {place} with different bytes; a published file never changes.",
        "Give the rebuild a name of its own: --build-number N, --dev N, or a new version.",
    )


def _flavour(filename: str, maker: str | None) -> str:
    """Whose build it is (`ppu` for `+ppu2.0.0`), and what it was slimmed to."""
    version = WheelName.parse(filename).version
    mark = vendor_mark(version)
    slim = version.partition("+")[2].removeprefix(mark).strip(".")
    vendor = re.sub(r"[\d.].*", "", mark) or mark or maker or ""
    return f"{vendor}+{slim}"
