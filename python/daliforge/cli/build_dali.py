"""`daliforge build-dali`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from daliforge.builder.dali_source.job import Options, make_job
from daliforge.builder.dali_source.procedure import build_dali, print_commands
from daliforge.cli.output import say
from daliforge.project.choose import Overrides
from daliforge.project.config import find_project


def command(
    vendor: Annotated[
        str, typer.Option(metavar="NAME", help="The vendor whose patches and SDK to use.")
    ],
    dali: Annotated[str, typer.Option(metavar="VERSION", help="The DALI release.")],
    cuda: Annotated[int, typer.Option(metavar="MAJOR", help="The CUDA major version.")],
    source: Annotated[
        str | None,
        typer.Option(metavar="DIR|URL", help="A checkout to copy as it is, or a git repository."),
    ] = None,
    deps_source: Annotated[
        str | None,
        typer.Option(metavar="DIR|URL", help="A checkout or git repository of DALI_deps."),
    ] = None,
    deps_prefix: Annotated[
        Path | None, typer.Option(help="A prefix with prebuilt dependencies. Skips DALI_deps.")
    ] = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="X.Y", help="Build for this Python, not the running one. Repeatable."),
    ] = None,
    arch: Annotated[
        str | None, typer.Option(metavar="80,90", help="GPU architectures. Default: the vendor's.")
    ] = None,
    toolkit: Annotated[
        Path | None, typer.Option(help="A CUDA toolkit, instead of the SDK or the pinned one.")
    ] = None,
    cmake_option: Annotated[
        list[str] | None,
        typer.Option(metavar="-DNAME=VALUE", help="An option for DALI's CMake. Repeatable."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the wheel.")] = Path("wheelhouse"),
    work: Annotated[
        Path | None, typer.Option(help="The folder to build in. Default: in the cache.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="How many files to compile at once.")
    ] = None,
    locked: Annotated[bool, typer.Option("--locked", help="Never write daliforge.lock.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print every command, and run none.")
    ] = False,
) -> None:
    """Build DALI itself from patched source. Run it again to resume."""
    options = Options(
        vendor=vendor,
        dali=dali,
        cuda=cuda,
        out=out.absolute(),
        source=source,
        deps_source=deps_source,
        deps_prefix=deps_prefix and deps_prefix.resolve(),
        pythons=python or (),
        overrides=Overrides(arch=arch, toolkit=toolkit),
        cmake_options=cmake_option or (),
        work=work and work.resolve(),
        jobs=jobs,
        locked=locked,
    )
    job = make_job(find_project(Path.cwd()), options)
    if dry_run:
        print_commands(job, print)
    else:
        print(os.path.relpath(build_dali(job, say)))
