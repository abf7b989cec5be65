"""Write a folder as a wheel whose bytes depend on its contents alone."""

import base64
import csv
import hashlib
import io
import os
import stat
import zipfile
from pathlib import Path

from daliforge.support.files import replacing

EPOCH = (1980, 1, 1, 0, 0, 0)


def write_wheel(folder: Path, wheel: Path) -> Path:
    """Pack `folder` with a fresh RECORD, in sorted order, with fixed times and modes."""
    (dist_info,) = folder.glob("*.dist-info")
    record_name = f"{dist_info.name}/RECORD"
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    names.sort(key=lambda name: (name.startswith(f"{dist_info.name}/"), name))
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with replacing(wheel) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name in names:
            if name != record_name:
                rows.writerow([name, *_add(archive, name, folder / name)])
        rows.writerow([record_name, "", ""])
        archive.writestr(_entry(record_name, executable=False), record.getvalue())
    return wheel


def _entry(name: str, *, executable: bool) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, EPOCH)
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    return entry


def _add(archive: zipfile.ZipFile, name: str, path: Path) -> tuple[str, int]:
    entry = _entry(name, executable=os.access(path, os.X_OK))
    entry.file_size = path.stat().st_size
    digest = hashlib.sha256()
    with path.open("rb") as source, archive.open(entry, "w") as target:
        while block := source.read(1 << 20):
            digest.update(block)
            target.write(block)
    encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    return f"sha256={encoded}", entry.file_size
