"""`daliforge build`."""

import os
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from daliforge.builder.batch import SHIM, Progress, Result, build_all
from daliforge.builder.request import Request
from daliforge.cli.matrix import current_project
from daliforge.cli.output import JsonFlag, OnlyOption, ProcessorOption, print_json, print_table, say
from daliforge.project.choose import Overrides, choose, choose_for_processors, matching
from daliforge.project.variants import declared_variants
from daliforge.support.network import Network
from daliforge.wheel.variants import write_variant_wheels

DebianMirror = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The Debian mirror for CUDA 11's nvcc. Default: apt's."),
]


def command(
    only: OnlyOption = None,
    processor: ProcessorOption = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="X.Y", help="Build for this Python, not the running one. Repeatable."),
    ] = None,
    arch: Annotated[
        str | None, typer.Option(metavar="80,90", help="Build only these GPU architectures.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the wheels.")] = Path("wheelhouse"),
    compiler: Annotated[
        str | None, typer.Option(metavar="nvcc|clang", help="The compiler for .cu files.")
    ] = None,
    toolkit: Annotated[
        Path | None, typer.Option(help="An installed toolkit, instead of the pinned one.")
    ] = None,
    host_compiler: Annotated[
        str | None, typer.Option(help="An installed C++ compiler, instead of the pinned one.")
    ] = None,
    debian_mirror: DebianMirror = None,
    dev: Annotated[int | None, typer.Option(min=0, help="Add .devN to the version.")] = None,
    build_number: Annotated[
        int | None, typer.Option(min=0, help="A build tag, to tell rebuilds apart.")
    ] = None,
    locked: Annotated[bool, typer.Option("--locked", help="Never write daliforge.lock.")] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Download nothing. See `cache fill`.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="How many variants to build at once.")
    ] = None,
    wheel_variants: Annotated[
        bool,
        typer.Option(
            "--wheel-variants",
            help="Experimental: also write wheel variants, from which uv picks the CUDA major.",
        ),
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Build the shim and a native wheel for each variant."""
    network = Network(offline, debian_mirror)
    project = current_project(locked, network)
    overrides = Overrides(arch, compiler, toolkit, host_compiler)
    variants = choose_for_processors(
        project, only or (), python or (), overrides, processor or (), say
    )
    say(f"Building {project.metadata.name} from {project.root}")
    request = Request(project, out.absolute(), dev, build_number, locked, network)
    progress = Progress(
        lambda variant, stage: say(f"[{variant}] {stage}"),
        _report,
        lambda text: say(f"warning: {text}"),
    )
    declared = matching(declared_variants(project), only or ())
    for_python = choose(project, only or (), python or ())
    for target in sorted({v.target for v in declared} - {v.target for v in for_python}):
        say(f"[{target}] left out: its DALI does not support this Python; see --python")
    try:
        results = build_all(request, variants, progress, skip_missing_sdk=not only, jobs=jobs)
    except KeyboardInterrupt:
        say("Interrupted.")
        os._exit(130)  # The cache survives a kill, and a normal exit would wait for the threads.
    made = {result.id: result.wheel for result in results if result.wheel}
    if wheel_variants and SHIM in made:
        written = write_variant_wheels(made[SHIM], {v.platform for v in variants if v.id in made})
        names = ", ".join(os.path.relpath(path) for path in written)
        say(f"Wheel variants: {names or 'none, since no NVIDIA platform was built'}")
    if json:
        print_json([_document(result) for result in results])
    else:
        print_table(("variant", "status", "size", "seconds", "wheel"), map(_row, results))
    failures = [result.error for result in results if result.status == "failed" and result.error]
    if failures:
        raise typer.Exit(min(failure.exit_code for failure in failures))
    if not made:
        say("error: every variant was skipped, so nothing was built.")
        raise typer.Exit(1)


def _report(result: Result) -> None:
    lines = [f"[{result.label}] {result.status} ({result.seconds:.1f} s)"]
    if result.error:
        lines.append(textwrap.indent(str(result.error), "    "))
    if result.status == "failed" and result.log:
        lines.append(f"    Log: {result.log}")
    if result.stale:
        lines.append(
            f"    {result.stale} is from an earlier build, and may not match the new shim."
        )
    say("\n".join(lines))


def _row(result: Result) -> tuple[str, ...]:
    seconds = f"{result.seconds:.1f}"
    if result.wheel:
        size = f"{result.wheel.stat().st_size / 1e6:.2f} MB"
        return result.label, result.status, size, seconds, os.path.relpath(result.wheel)
    brief = (result.status == "skipped" or not result.log) and result.error
    return (
        result.label,
        result.status,
        "-",
        seconds,
        brief.cause if brief else f"see {result.log}",
    )


def _document(result: Result) -> dict[str, Any]:
    return {
        "id": result.id,
        "processor": result.variant and result.variant.processor,
        "status": result.status,
        "wheel": result.wheel and str(result.wheel),
        "size": result.wheel and result.wheel.stat().st_size,
        "seconds": round(result.seconds, 2),
        "error": result.error and str(result.error),
        "log": result.log and str(result.log),
    }
