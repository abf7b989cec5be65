"""The stages in order: fetch, check, tools, dependencies, patch, configure, compile, bundle."""

import json
import os
import shutil
from pathlib import Path
from textwrap import indent

from daliforge.builder.dali_source import compiling, prerequisites
from daliforge.builder.dali_source.bundling import make_wheel
from daliforge.builder.dali_source.checkout import (
    Checkout,
    copy_tree,
    dali_checkout,
    deps_checkout,
    prefix_key,
    update_tree,
)
from daliforge.builder.dali_source.job import Job
from daliforge.builder.dali_source.runner import Runner, Say
from daliforge.builder.dali_source.toolkit import provision, provisioned_root
from daliforge.builder.dali_source.tools import provide_tools
from daliforge.builder.native import deliver
from daliforge.builder.scikit_build import workspace
from daliforge.errors import DaliforgeError, MissingSdkError, UsageError
from daliforge.patching.misplaced import refuse_unread_patches
from daliforge.patching.operations import apply_series
from daliforge.source.fetch import adopt
from daliforge.support.files import file_sha256, key_of
from daliforge.support.paths import require_cache, require_out
from daliforge.toolchain.cuda import cuda_toolkit

WORK_MARKER = ".daliforge-work"
# CMake reads these only in an empty build folder.
READ_ONCE = ("CC", "CXX", "CUDAHOSTCXX", "CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS")


def build_dali(job: Job, say: Say) -> Path:
    """Build the wheel and return its path. Stages that an earlier run finished are skipped."""
    require_out(job.options.out)
    require_cache()
    require_out(job.work, "--work")
    refuse_unread_patches(job.project)
    _claim(job.work)
    turn = workspace(job.work, lambda: say(f"Waiting for another build in {job.work}"))
    with turn as work, (job.work / "log").open("a", encoding="utf-8") as log:
        say(f"Building DALI {job.version} in {job.work}")
        _stages(job, Runner(job.work, say, log, work.lock))
        wheel = deliver(next((job.work / "wheel").glob("*.whl")), job.options.out)
    say(_offer_to_build(job, wheel))
    return wheel


def print_commands(job: Job, say: Say) -> None:
    """Give `say` every command of a first build. Nothing is fetched or written."""
    _stages(job, Runner(job.work, say))


def _stages(job: Job, runner: Runner) -> None:
    toolkit, problems = _toolkit(job, runner)
    installed_toolkit = toolkit if (toolkit / "bin" / "nvcc").is_file() else None
    local = [tree if isinstance(tree, Path) else None for tree in (job.source, job.deps_source)]
    local_deps = None if job.options.deps_prefix else local[1]
    _stop_on_problems(
        [*problems, *prerequisites.missing(job, installed_toolkit, local[0], local_deps)], runner
    )
    dali = dali_checkout(job, runner)
    deps = deps_checkout(job, dali, runner)
    if not runner.is_dry and None in local:
        fetched = (dali.folder, deps.folder if deps else None)
        _stop_on_problems(prerequisites.missing(job, toolkit, *fetched), runner)

    tools = provide_tools(job, dali.folder, runner)
    built_deps = deps and runner.stage(
        "deps", deps.key, "prefix", lambda: compiling.build_deps(job, deps, runner)
    )
    patched = _patch(job, dali, runner)
    configured = _configure(job, toolkit, dali.commit, [tools, built_deps], patched, runner)
    inputs = [configured, job.options.deps_prefix and prefix_key(job.prefix)]
    compiled = runner.stage(
        "compile", inputs, "build", lambda: compiling.compile_dali(job, toolkit, runner)
    )
    runner.stage(
        "bundle", [compiled, job.version], "wheel", lambda: make_wheel(job, toolkit, runner)
    )


def _toolkit(job: Job, runner: Runner) -> tuple[Path, list[str]]:
    """The toolkit's folder, or where it would be, and what is wrong with it."""
    variant = job.variant
    try:
        if job.is_provisioned and not job.is_on("BUILD_CVCUDA"):
            runner.note(
                "CV-CUDA's operators are left out. To build them, pass a complete toolkit as "
                "--toolkit."
            )
        if job.is_provisioned and (runner.is_dry or not shutil.which("g++")):
            return provisioned_root(variant.major), []
        root = provision(job, runner.log) if job.is_provisioned else cuda_toolkit(variant).root
    except (MissingSdkError, UsageError) as error:
        vendor = variant.vendor.data
        sdk = str(variant.vendor.sdk() or next(iter(vendor.detect.sdk_default), "<SDK>"))
        place = (vendor.toolchain.root or "<toolkit>").replace("{sdk}", sdk)
        return variant.toolkit or Path(place), [f"{error.cause} {error.fix}"]
    return root, list(prerequisites.compiler_problems(job, root / "bin" / "nvcc"))


def _stop_on_problems(problems: list[str], runner: Runner) -> None:
    listing = "\n".join("  - " + indent(problem, "    ").lstrip() for problem in problems)
    if problems and runner.is_dry:
        runner.note(f"A real run would stop here:\n{listing}")
    elif problems:
        raise DaliforgeError(f"DALI cannot be built yet:\n{listing}")


def _patch(job: Job, dali: Checkout, runner: Runner) -> str:
    series, version = job.series, job.variant.dali.version
    staged, source = job.work / "staged", job.work / "src"

    def apply() -> None:
        for outcome in apply_series(staged, series, version, job.history):
            runner.note(f"  {outcome.patch.name}: {outcome.status}")
            if outcome.detail:
                runner.note(indent(outcome.detail, "    "))

    def patch() -> None:
        runner.do(["cp", "-a", dali.folder, staged], lambda: copy_tree(dali, staged))
        if runner.is_dry:
            for name in job.series_names:
                runner.run(
                    ["daliforge", "patch", "apply", staged, "--vendor", name, "--dali", version]
                )
        else:
            apply()
        package = job.work / "build" / "dali" / "python"
        runner.do(["mv", staged, source], lambda: update_tree(staged, source, package))

    return runner.stage(
        "patch", [dali.key, dali.commit, [one.sha256 for one in series]], "src", patch
    )


def _configure(
    job: Job, toolkit: Path, commit: str, after: object, patched: str, runner: Runner
) -> str:
    """make sees changed sources by itself. Other compilers or dependencies need a clean folder."""
    build, nvcc = job.work / "build", toolkit / "bin" / "nvcc"
    command = compiling.configure_command(job, toolkit, commit)
    env = compiling.build_environment(job, toolkit)
    compilers = [] if runner.is_dry else [file_sha256(nvcc), runner.run(["g++", "--version"])]
    settings = [word for word in command if not str(word).startswith("-DGIT_SHA=")]
    shell = [os.getenv(name, "") for name in READ_ONCE]
    key = key_of(after, settings, env["EXTRA_CMAKE_OPTIONS"], compilers, shell)
    # The stamp is written last, since a failed or killed run leaves wrong values in CMake's cache.
    stamp = build / ".configured"

    def configure() -> None:
        if runner.is_dry or not stamp.is_file() or stamp.read_text() != key:
            runner.do(["rm", "-rf", build], lambda: shutil.rmtree(build, ignore_errors=True))
        if compiling.drops_nvjpeg2k(job, toolkit):
            runner.note(f"  {toolkit} has no nvJPEG2000, so JPEG 2000 is decoded on the CPU.")
        runner.run(command, env=env)
        if not runner.is_dry:
            stamp.write_text(key)

    # Configure again when the sources change, since make does not evaluate DALI's file globs again.
    return runner.stage("configure", [key, patched], "build/.configured", configure)


def _claim(work: Path) -> None:
    """The stages delete folders such as `build` and `src` in here, so it must be ours."""
    if not (work / WORK_MARKER).exists() and any(work.glob("*")):
        raise UsageError(f"--work {work} contains other files.", "Name a new or empty folder.")
    work.mkdir(parents=True, exist_ok=True)
    (work / WORK_MARKER).touch()


def _offer_to_build(job: Job, wheel: Path) -> str:
    """Have `daliforge build` use the wheel if no other is pinned or locked; else say how to."""
    release = job.variant.dali
    if release.source == "vendor" and not release.file:
        try:
            adopt(wheel, release, job.lock)
        except DaliforgeError:
            pass
        else:
            return f"`daliforge build` now compiles {job.variant.target} against this wheel."
    return (
        f"`daliforge build` does not use this wheel for {job.variant.target}. To use it, "
        f'add to pyproject.toml:\n  [[tool.daliforge.pins]]\n  platform = "{release.platform}"\n'
        f'  dali = "{release.version}"\n  file = {json.dumps(str(wheel), ensure_ascii=False)}\n'
        f'  sha256.{job.variant.processor} = "{file_sha256(wheel)}"'
    )
