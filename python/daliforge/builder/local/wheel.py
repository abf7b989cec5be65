"""One wheel that holds the shim and one variant."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from daliforge.builder.kit.wrappers import add_wrappers
from daliforge.builder.local.choice import LocalBuild, say
from daliforge.builder.native import build_native
from daliforge.builder.shim import (
    package_in,
    shim_metadata,
    shim_warnings,
    write_dist_info,
    write_package,
)
from daliforge.builder.sources import source_stamp
from daliforge.wheel.archive import unpack_wheel, write_wheel


def build(chosen: LocalBuild, log: TextIO) -> Path:
    request = chosen.request
    say(f"Building {chosen.variant.id}")
    with tempfile.TemporaryDirectory(prefix="daliforge-") as folder:
        root = Path(folder) / "wheel"
        write_package(request, root)
        dist_info = write_metadata(chosen, root)
        to_scratch = replace(request, out=Path(folder))
        built = build_native(to_scratch, chosen.variant, source_stamp(request.project), say, log)
        add_wrappers(built.operators, package_in(root, request.project))
        for warning in (*shim_warnings(request.project), *built.warnings):
            say(f"warning: {warning}")
        native = unpack_wheel(built.wheel, Path(folder) / "native")
        for part in (*native.glob("*.dist-info/licenses"), *native.glob("*.dist-info/sboms")):
            shutil.copytree(part, dist_info / part.name, dirs_exist_ok=True)
        for path in native.iterdir():
            if path.suffix != ".dist-info":
                path.rename(root / path.name)
        return pack(chosen, root)


def write_metadata(chosen: LocalBuild, root: Path) -> Path:
    return write_dist_info(
        chosen.request, shim_metadata(chosen.request, chosen.variant), root, chosen.tag
    )


def pack(chosen: LocalBuild, root: Path) -> Path:
    request = chosen.request
    name = request.wheel_name(request.project.metadata.name, request.shim_version, chosen.tag)
    return write_wheel(root, request.out / name)
