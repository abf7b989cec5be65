"""One wheel that holds the shim and one variant."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from daliforge.builder.local.plan import Plan, say
from daliforge.builder.native import build_native
from daliforge.builder.shim import shim_metadata, shim_warnings, write_dist_info, write_package
from daliforge.builder.sources import survey
from daliforge.wheel.archive import unpack_wheel, write_wheel


def build(plan: Plan, log: TextIO) -> Path:
    request = plan.request
    say(f"Building {plan.variant.id}")
    with tempfile.TemporaryDirectory(prefix="daliforge-") as folder:
        root = Path(folder) / "wheel"
        write_package(request, root)
        dist_info = write_metadata(plan, root)
        to_scratch = replace(request, out=Path(folder))
        built = build_native(to_scratch, plan.variant, survey(request.project), say, log)
        for warning in (*shim_warnings(request.project), *built.warnings):
            say(f"warning: {warning}")
        native = unpack_wheel(built.wheel, Path(folder) / "native")
        for part in (*native.glob("*.dist-info/licenses"), *native.glob("*.dist-info/sboms")):
            shutil.copytree(part, dist_info / part.name, dirs_exist_ok=True)
        for path in native.iterdir():
            if path.suffix != ".dist-info":
                path.rename(root / path.name)
        return pack(plan, root)


def write_metadata(plan: Plan, root: Path) -> Path:
    return write_dist_info(plan.request, shim_metadata(plan.request, plan.variant), root, plan.tag)


def pack(plan: Plan, root: Path) -> Path:
    request = plan.request
    name = request.wheel_name(request.project.metadata.name, request.shim_version, plan.tag)
    return write_wheel(root, request.out / name)
