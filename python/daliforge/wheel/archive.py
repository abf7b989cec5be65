"""Write a folder as a wheel atomically, and unpack our own wheels."""

import zipfile
from pathlib import Path

from daliforge.runtime.contract.wheel_writer import pack
from daliforge.support.files import replacing


def write_wheel(folder: Path, wheel: Path) -> Path:
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    with replacing(wheel) as draft:
        pack(folder, names, draft)
    return wheel


def unpack_wheel(wheel: Path, folder: Path) -> Path:
    """Unpack a wheel that was built here. Use `reader.Wheel` for untrusted wheels."""
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            path = Path(archive.extract(entry, folder))
            if entry.external_attr >> 16 & 0o100:
                path.chmod(0o755)
    return folder
