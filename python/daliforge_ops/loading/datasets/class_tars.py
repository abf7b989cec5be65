"""timm's tar files of bare images, whose class is the folder or the tar file that holds them."""

from __future__ import annotations

import itertools
import re
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from .limits import BoundedTarInfo

_MEMBERS_LOOKED_AT = 64
_NUMBERED = re.compile(r"(.*[-_.])?\d+")


def hold_classes(tars: Sequence[Path], extensions: Sequence[str]) -> bool:
    """Whether these are not WebDataset shards, in which each image has its label beside it."""
    try:
        with tarfile.open(tars[0], "r:", tarinfo=BoundedTarInfo) as archive:
            names = [name for name, _ in itertools.islice(_files(archive), _MEMBERS_LOOKED_AT)]
    except (OSError, tarfile.TarError):
        return False  # Indexing says what is wrong with it.
    images = [name for name in names if name.suffix[1:].lower() in extensions]
    others = {name.with_suffix("") for name in names if name not in images}
    if any(name.with_suffix("") in others for name in images):
        return False
    if any(name.suffix == ".cls" for name in names):
        return False
    if any(name.parent.name for name in images) or any(name.suffix == ".tar" for name in names):
        return True
    return len(tars) > 1 and bool(images) and not any(_NUMBERED.fullmatch(t.stem) for t in tars)


def scan(
    archive: tarfile.TarFile, extensions: Sequence[str], left_out: list[str], own_class: str = ""
) -> Iterator[tuple[int, int, str]]:
    """The offset and size of each image, and `class/member`."""
    for name, member in _files(archive):
        if name.suffix.lower() == ".tar":
            with tarfile.open(
                fileobj=archive.extractfile(member), mode="r:", tarinfo=BoundedTarInfo
            ) as inner:
                for offset, size, label in scan(inner, extensions, left_out, name.stem):
                    yield member.offset_data + offset, size, label
        elif name.suffix[1:].lower() in extensions and member.isfile():
            yield member.offset_data, member.size, f"{name.parent.name or own_class}/{name}"
        else:
            left_out.append(member.name)


def _files(archive: tarfile.TarFile) -> Iterator[tuple[PurePosixPath, tarfile.TarInfo]]:
    for member in archive:
        name = PurePosixPath(member.name)
        if not member.isdir() and not name.name.startswith("."):  # Such as macOS's `._name`.
            yield name, member
