"""Find the sha256 of the wheel that is installed, and prove that its files are unchanged."""

import csv
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from email.parser import HeaderParser
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..contract.errors import DaliforgeError, UsageError
from ..contract.report import TestedWheel
from ..contract.wheel_name import WheelName
from ..contract.wheel_writer import is_dist_info, pack, record_hash

# Installers add these to .dist-info.
ADDED = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")
REINSTALL = "Install the wheel again, with --force-reinstall."


def bind(name: str, wheel: Path | None) -> TestedWheel:
    try:
        installed = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise DaliforgeError(f"{name} was not installed from a wheel.", REINSTALL) from None
    site = Path(str(installed.locate_file("")))
    if wheel:
        return _from_file(wheel, site, installed)
    files = _verified_files(installed, site)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    source = Path(unquote(url.path))
    if sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        return TestedWheel(source.name, sha256, "installer")
    if url.scheme == "file" and source.is_file():
        return _from_file(source, site, installed)
    # An install from an index records no hash. If this host's zlib compresses differently, the
    # result matches no wheel, and `publish` asks for a run with --wheel.
    pack(site, files, packed := io.BytesIO())
    sha256 = hashlib.sha256(packed.getvalue()).hexdigest()
    return TestedWheel(_file_name(installed), sha256, "repacking")


def package_digest(files: Iterable[tuple[str, bytes]]) -> str:
    """One hash for the shim's code and tests, from the path and content of each file."""
    hashes = {name: _hash(content) for name, content in files if "__pycache__" not in name}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def installed_digest(package: Path, name: str) -> str:
    site = package.parents[name.count(".")]
    files = filter(Path.is_file, package.rglob("*"))
    return package_digest((str(one.relative_to(site)), one.read_bytes()) for one in files)


def _from_file(wheel: Path, site: Path, installed: metadata.Distribution) -> TestedWheel:
    try:
        content = wheel.read_bytes()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [one for one in archive.infolist() if not one.is_dir()]
            differing = [one.filename for one in members if _differs(archive, one, site)]
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UsageError(f"Cannot read the wheel {wheel}: {error}.") from None
    differing += _verified_files(installed, site).keys() - {one.filename for one in members}
    if differing:
        raise DaliforgeError(
            f"{wheel} is not the native wheel that is installed: {differing[0]} differs.",
            "Name the wheel that was installed, or install this one with --force-reinstall.",
        )
    return TestedWheel(wheel.name, hashlib.sha256(content).hexdigest(), "file")


def _differs(archive: zipfile.ZipFile, member: zipfile.ZipInfo, site: Path) -> bool:
    if member.filename.endswith(".dist-info/RECORD"):
        return False  # Installers rewrite it.
    path = site / member.filename
    same_size = path.is_file() and path.stat().st_size == member.file_size
    return not same_size or path.read_bytes() != archive.read(member)


def _verified_files(installed: metadata.Distribution, site: Path) -> dict[str, str]:
    """The hash of each file that came from the wheel, all checked against RECORD."""
    files = {}
    for name, recorded, *_ in filter(None, csv.reader(io.StringIO(_record(installed)))):
        folder, _, base = name.partition("/")
        if not recorded or "__pycache__" in name or (is_dist_info(folder) and base in ADDED):
            continue
        path = site / name
        if not path.is_file() or _hash(path.read_bytes()) != recorded:
            raise DaliforgeError(f"{path} has changed since it was installed.", REINSTALL)
        files[name] = recorded
    return files


def _record(installed: metadata.Distribution) -> str:
    if record := installed.read_text("RECORD"):
        return record
    raise DaliforgeError(
        f"{installed.name} has no RECORD, so its files cannot be checked.", REINSTALL
    )


def _hash(content: bytes) -> str:
    return record_hash(hashlib.sha256(content).digest())


def _file_name(installed: metadata.Distribution) -> str:
    headers = HeaderParser().parsestr(installed.read_text("WHEEL") or "")
    return str(WheelName(installed.name, installed.version, headers["Build"], headers["Tag"]))
