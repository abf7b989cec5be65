"""Download all that one variant needs, without compiling it."""

import io
from typing import TextIO

from daliforge.builder.first_error import compile_errors_explained
from daliforge.builder.inputs import gather
from daliforge.builder.request import Request
from daliforge.builder.scikit_build import configure, work_folder, workspace
from daliforge.builder.sources import require_cmake_lists
from daliforge.project.variants import Variant


def fill_cache(request: Request, variant: Variant, log: TextIO) -> None:
    require_cmake_lists(request.project)
    inputs = gather(request, variant, lambda _: None, log)
    with workspace(work_folder(inputs)) as work, compile_errors_explained(inputs, work.folder):
        configure(inputs, work, io.StringIO())
