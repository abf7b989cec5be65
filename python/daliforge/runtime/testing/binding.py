"""Find the sha256 of the wheel that is installed, and prove that its files are unchanged."""

import base64
import csv
import hashlib
import io
import json
import stat
import zipfile
import zlib
from collections.abc import Iterable
from email.parser import HeaderParser
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..contract.errors import CommandError, UsageError

# Installers add these to .dist-info.
ADDED = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")
REINSTALL = "Install the wheel again, with --force-reinstall."


def bind(name: str, wheel: Path | None) -> dict[str, str]:
    """The wheel's `file` and `sha256`, and in `bound_by`, how they are known."""
    try:
        installed = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise CommandError(f"{name} was not installed from a wheel.", REINSTALL) from None
    site = Path(str(installed.locate_file("")))
    if wheel:
        return _from_file(wheel, site, installed)
    files = _verified_files(installed, site)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    source = Path(unquote(url.path))
    if sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        return {"file": source.name, "sha256": sha256, "bound_by": "installer"}
    if url.scheme == "file" and source.is_file():
        return _from_file(source, site, installed)
    sha256 = hashlib.sha256(_repack(files, site)).hexdigest()
    return {"file": _file_name(installed), "sha256": sha256, "bound_by": "repacking"}


def package_digest(files: Iterable[tuple[str, bytes]]) -> str:
    """One hash for the shim's code and tests, from the path and content of each file."""
    hashes = {name: _record_hash(content) for name, content in files if "__pycache__" not in name}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def installed_digest(package: Path) -> str:
    files = filter(Path.is_file, package.rglob("*"))
    return package_digest((str(one.relative_to(package.parent)), one.read_bytes()) for one in files)


def _from_file(wheel: Path, site: Path, installed: metadata.Distribution) -> dict[str, str]:
    try:
        content = wheel.read_bytes()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [one for one in archive.infolist() if not one.is_dir()]
            differing = [one.filename for one in members if _differs(archive, one, site)]
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UsageError(f"Cannot read the wheel {wheel}: {error}.") from None
    differing += _verified_files(installed, site).keys() - {one.filename for one in members}
    if differing:
        raise CommandError(
            f"{wheel} is not the native wheel that is installed: {differing[0]} differs.",
            "Name the wheel that was installed, or install this one with --force-reinstall.",
        )
    return {"file": wheel.name, "sha256": hashlib.sha256(content).hexdigest(), "bound_by": "file"}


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
        if not recorded or "__pycache__" in name or (_is_dist_info(folder) and base in ADDED):
            continue
        path = site / name
        if not path.is_file() or _record_hash(path.read_bytes()) != recorded:
            raise CommandError(f"{path} has changed since it was installed.", REINSTALL)
        files[name] = recorded
    return files


def _record(installed: metadata.Distribution) -> str:
    if record := installed.read_text("RECORD"):
        return record
    raise CommandError(f"{installed.name} has no RECORD to check its files by.", REINSTALL)


def _is_dist_info(name: str) -> bool:
    return name.partition("/")[0].endswith(".dist-info")


def _record_hash(content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
    return "sha256=" + digest.rstrip(b"=").decode()


def _repack(files: dict[str, str], site: Path) -> bytes:
    """The wheel as the build wrote it, whose bytes depend on its files alone.

    An install from an index records no hash. If this host's zlib compresses differently, the
    result matches no wheel, and `publish` asks for a run with --wheel.
    """
    names = sorted(files, key=lambda name: (_is_dist_info(name), name))
    record_name = names[-1].partition("/")[0] + "/RECORD"
    packed, record = io.BytesIO(), io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(packed, "w") as archive:
        for name in names:
            status = (site / name).stat()
            _add(archive, name, (site / name).read_bytes(), bool(status.st_mode & stat.S_IXUSR))
            rows.writerow([name, files[name], status.st_size])
        rows.writerow([record_name, "", ""])
        _add(archive, record_name, record.getvalue().encode(), False)
    return packed.getvalue()


def _add(archive: zipfile.ZipFile, name: str, content: bytes, executable: bool) -> None:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _file_name(installed: metadata.Distribution) -> str:
    headers = HeaderParser().parsestr(installed.read_text("WHEEL") or "")
    parts = [installed.name.replace("-", "_"), installed.version, headers["Build"], headers["Tag"]]
    return "-".join(filter(None, parts)) + ".whl"
