"""A source distribution: the files that git would track, and PKG-INFO with the version."""

import gzip
import io
import stat
import tarfile
from pathlib import Path

from daliforge.builder.request import Request
from daliforge.builder.shim import shim_metadata
from daliforge.builder.sources import project_files
from daliforge.project.config import Project
from daliforge.support.files import replacing

EPOCH = 315532800  # 1980, as in our wheels.


def build(project: Project, out: Path) -> Path:
    root, metadata = project.root, shim_metadata(Request(project, out))
    # A wheel that is built from it requires its variant's DALI, and has no extra for each platform.
    metadata.dynamic_metadata = ["Requires-Dist", "Provides-Extra"]
    top = f"{project.metadata.name.replace('-', '_')}-{project.metadata.version}"
    paths = (root / name for name in project_files(root, root) if name != "PKG-INFO")
    files = [path for path in paths if not (path.parent == out.resolve() and path.suffix == ".gz")]
    target = out / f"{top}.tar.gz"
    with (
        replacing(target) as draft,
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for path in files:
            mode = 0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644
            _add(archive, f"{top}/{path.relative_to(root)}", path.read_bytes(), mode)
        _add(archive, f"{top}/PKG-INFO", bytes(metadata.as_rfc822()), 0o644)
    return target


def _add(archive: tarfile.TarFile, name: str, content: bytes, mode: int) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.mtime = len(content), mode, EPOCH
    archive.addfile(entry, io.BytesIO(content))
