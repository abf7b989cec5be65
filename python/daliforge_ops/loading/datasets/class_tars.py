"""timm's tar files of bare images, whose class is the folder or the tar file that holds them."""

from __future__ import annotations

import functools
import itertools
import re
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from .shard_file import IndexedSample, ShardFile
from .tar_members import Member, is_file, members

_MEMBERS_LOOKED_AT = 64
_LONGEST_HEADER = 1 << 30
_NUMBERED = re.compile(r"(.*[-_.])?\d+")


def hold_classes(tars: Sequence[Path], extensions: Sequence[str]) -> bool:
    """Whether these are not WebDataset shards, in which each image has its label beside it."""
    try:
        with tars[0].open("rb", buffering=0) as opened:
            file = ShardFile(tars[0], opened.fileno(), _LONGEST_HEADER, lambda _: None)
            first = itertools.islice(_files(file), _MEMBERS_LOOKED_AT)
            names = [PurePosixPath(folder + name) for folder, name, _ in first]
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
    file: ShardFile, extensions: Sequence[str], left_out: list[str], own_class: str = ""
) -> Iterator[IndexedSample]:
    """The offset and size of each image, and `class/member`."""
    for folder, name, member in _files(file):
        stem, _, extension = name.rpartition(".")
        extension = extension.lower() if stem else ""
        if extension == "tar" and is_file(member):
            yield from scan(file.part(member[1], member[2]), extensions, left_out, stem)
        elif extension in extensions and is_file(member):
            yield member[1], member[2], _label_start(folder, own_class) + name
        else:
            left_out.append(member[0])


@functools.lru_cache(maxsize=1 << 15)
def _label_start(folder: str, own_class: str) -> str:
    path = PurePosixPath(folder + "x")
    return f"{path.parent.name or own_class}/{str(path)[:-1]}"


def _files(file: ShardFile) -> Iterator[tuple[str, str, Member]]:
    """Each with its folder, which ends in a slash or is empty, and the rest of its name."""
    for member in members(file):
        folder, slash, name = member[0].rpartition("/")
        if name in ("", "."):
            folder, slash, name = str(PurePosixPath(member[0])).rpartition("/")
        if not name.startswith("."):  # Such as macOS's `._name`.
            yield folder + slash, name, member
