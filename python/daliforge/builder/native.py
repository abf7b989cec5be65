"""Build one variant's wheel. Every build is a clean one; only the compiler cache saves work."""

import filecmp
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from daliforge.builder.first_error import compile_errors_explained
from daliforge.builder.inputs import gather
from daliforge.builder.kit.declarations import Operator, read_operators
from daliforge.builder.package import check, finish, stage_files
from daliforge.builder.portability import refuse_lost_flags, refuse_native_flags, refuse_stack_code
from daliforge.builder.request import Request
from daliforge.builder.scikit_build import compile_wheel, work_folder, workspace
from daliforge.project.variants import Variant
from daliforge.support.files import file_sha256, replacing

RECORD = "built.json"


@dataclass(frozen=True)
class Built:
    wheel: Path
    is_new: bool
    """False if the build produced exactly the same bytes as the last one."""
    warnings: list[str]
    operators: list[Operator]


@dataclass(frozen=True)
class Record:
    """The last wheel of a variant that passed its audit."""

    contents: str
    """A key of all the files that went into it."""
    wheel: str
    sha256: str
    warnings: list[str]
    project: str
    """The stamp of the sources that it was last built from."""

    @staticmethod
    def read(folder: Path) -> "Record | None":
        try:
            record = Record(**json.loads((folder / RECORD).read_text()))
            return record if file_sha256(folder / record.wheel) == record.sha256 else None
        except (OSError, ValueError, TypeError):
            return None


def build_native(
    request: Request, variant: Variant, stamp: str, stage: Callable[[str], None], log: TextIO
) -> Built:
    inputs = gather(request, variant, stage, log)
    with workspace(work_folder(inputs), lambda: stage("waiting for another build")) as work:
        stage("compile")
        with compile_errors_explained(inputs, work.folder):
            raw = compile_wheel(inputs, work, log)
        refuse_native_flags(inputs, work.build)
        refuse_lost_flags(inputs, work.build)
        refuse_stack_code(inputs, work.build)
        stage("wheel")
        operators = read_operators(work.build, request.project.root)
        staged = stage_files(inputs, raw, work.build)
        folder = work.folder / variant.python_tag
        last = Record.read(folder)
        if last and last.contents == staged.key:
            print(f"The result is identical to {last.wheel}, which passed its audit.", file=log)
            wheel, warnings, is_new = folder / last.wheel, last.warnings, False
        else:
            shutil.rmtree(folder, ignore_errors=True)
            wheel, warnings = finish(inputs, staged, folder, log)
            stage("audit")
            warnings += check(inputs, wheel, staged, work.build)
            is_new = True
        record = Record(staged.key, wheel.name, file_sha256(wheel), warnings, stamp)
        with replacing(folder / RECORD) as draft:
            draft.write_text(json.dumps(asdict(record)))
        return Built(deliver(wheel, request.out), is_new, [*staged.warnings, *warnings], operators)


def deliver(wheel: Path, out: Path) -> Path:
    """Copy `wheel` into the output folder atomically."""
    target = out / wheel.name
    if not (target.is_file() and filecmp.cmp(wheel, target, shallow=False)):
        with replacing(target) as draft:
            shutil.copyfile(wheel, draft)
    return target
