"""Build one variant's wheel, or find that nothing has changed since the last one."""

import filecmp
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from daliforge.builder.external_deps import changed
from daliforge.builder.first_error import compile_failure
from daliforge.builder.inputs import Inputs, gather
from daliforge.builder.request import Request, toolkit_fingerprint
from daliforge.builder.scikit_build import (
    compile_wheel,
    scikit_build_project,
    work_folder,
    workspace,
)
from daliforge.builder.sources import Sources
from daliforge.builder.stale_wheels import project_stamp
from daliforge.project.variants import Variant
from daliforge.support.files import file_sha256, key_of, replacing
from daliforge.support.process import CommandError


def build_native(
    request: Request, variant: Variant, sources: Sources, stage: Callable[[str], None], log: TextIO
) -> tuple[Path, bool]:
    """The wheel in the output folder, and whether it had to be built."""
    inputs = gather(request, variant, stage, log)
    with workspace(work_folder(inputs), lambda: stage("waiting for another build")) as work:
        folder = work.folder / variant.python_tag
        key = _key(inputs, sources, work.folder)
        if wheel := _up_to_date(folder, key):
            print(f"Nothing has changed since {wheel.name} was built.", file=log)
            return deliver(wheel, request.out), False

        # auditwheel and the ELF readers are slow to import, and a fresh wheel does not need them.
        from daliforge.builder.package import check, package

        stage("compile")
        try:
            raw, outside = compile_wheel(inputs, sources, work, log)
        except CommandError as error:
            raise compile_failure(error.output, inputs, sources, work.folder) from error
        stage("wheel")
        shutil.rmtree(folder, ignore_errors=True)
        wheel = package(inputs, raw, folder)
        stage("audit")
        check(inputs, wheel)
        record = {"key": key, "wheel": wheel.name, "sha256": file_sha256(wheel)}
        record["project"] = project_stamp(request.project, sources)
        with replacing(folder / "built.json") as draft:
            draft.write_text(json.dumps({**record, "outside": outside.dumps()}))
        return deliver(wheel, request.out), True


def deliver(wheel: Path, out: Path) -> Path:
    """Copy `wheel` into the output folder, whole or not at all."""
    target = out / wheel.name
    if not (target.is_file() and filecmp.cmp(wheel, target, shallow=False)):
        with replacing(target) as draft:
            shutil.copyfile(wheel, draft)
    return target


def _key(inputs: Inputs, sources: Sources, work: Path) -> str:
    """All that a wheel's bytes follow from, but for the files that `outside` tracks."""
    request = inputs.request
    return key_of(
        toolkit_fingerprint(),
        project_stamp(request.project, sources),
        scikit_build_project(inputs, work),
        inputs.toolchain.manifest(),
        inputs.toolchain.installed_programs(),
        inputs.toolchain.env,
        inputs.tree.patches,
        inputs.variant.dali.source,
        inputs.variant.vendor.data.toolchain.libraries,
        request.build_number,
        {str(path): file_sha256(path) for path in request.license_files()},
    )


def _up_to_date(folder: Path, key: str) -> Path | None:
    try:
        record = json.loads((folder / "built.json").read_text())
        wheel: Path = folder / record["wheel"]
        intact = record["key"] == key and file_sha256(wheel) == record["sha256"]
    except (OSError, ValueError, KeyError):
        return None
    return wheel if intact and not changed(record["outside"]) else None
