"""Write a folder as a wheel, whole or not at all."""

from pathlib import Path

from daliforge.runtime.contract.wheel_writer import pack
from daliforge.support.files import replacing


def write_wheel(folder: Path, wheel: Path) -> Path:
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    with replacing(wheel) as draft:
        pack(folder, names, draft)
    return wheel
