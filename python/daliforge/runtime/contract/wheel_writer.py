"""Pack files as a wheel whose bytes depend on their contents alone.

The toolkit writes every wheel this way, so a shim can pack its installed files again to learn the
hash of the wheel that they came from.
"""

import base64
import csv
import hashlib
import io
import stat
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO


def pack(root: Path, names: Iterable[str], target: IO[bytes] | Path) -> None:
    """Write the files `names` under `root` and a new RECORD, sorted, with fixed times and modes."""
    ordered = sorted(names, key=lambda name: (is_dist_info(name), name))
    record_name = ordered[-1].partition("/")[0] + "/RECORD"
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(target, "w") as archive:
        for name in ordered:
            if name != record_name:
                rows.writerow([name, *_add(archive, name, root / name)])
        rows.writerow([record_name, "", ""])
        archive.writestr(_entry(record_name, executable=False), record.getvalue())


def is_dist_info(name: str) -> bool:
    return name.partition("/")[0].endswith(".dist-info")


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def record_hash(digest: bytes, algorithm: str = "sha256") -> str:
    """A hash as RECORD spells it."""
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def _entry(name: str, *, executable: bool) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    return entry


def _add(archive: zipfile.ZipFile, name: str, path: Path) -> tuple[str, int]:
    status = path.stat()
    entry = _entry(name, executable=bool(status.st_mode & stat.S_IXUSR))
    entry.file_size = status.st_size
    digest = hashlib.sha256()
    with path.open("rb") as source, archive.open(entry, "w") as target:
        while block := source.read(1 << 20):
            digest.update(block)
            target.write(block)
    return record_hash(digest.digest()), entry.file_size
