"""Build many variants side by side. One that fails does not stop the others."""

import os
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO

from daliforge.builder.kit.declarations import Operator, require_same
from daliforge.builder.native import build_native
from daliforge.builder.request import Request
from daliforge.builder.shim import build_shim, check_package, shim_warnings
from daliforge.builder.sources import source_stamp
from daliforge.builder.stale_wheels import stale_wheels
from daliforge.errors import DaliforgeError, MissingSdkError, from_os_error
from daliforge.patching.misplaced import refuse_unread_patches, stale_patches
from daliforge.project.variants import Variant
from daliforge.support.files import hold, key_of, sweep_drafts
from daliforge.support.paths import cache_root, require_cache, require_out
from daliforge.support.process import redacted

SHIM = "shim"
Status = Literal["built", "up to date", "skipped", "failed"]


@dataclass(frozen=True)
class Result:
    id: str
    status: Status
    seconds: float
    wheel: Path | None = None
    error: DaliforgeError | None = None
    log: Path | None = None
    stale: Path | None = None
    """This variant's wheel from an earlier build, if this one made none to replace it."""
    variant: Variant | None = None
    """None for the shim."""
    operators: Sequence[Operator] = ()

    @property
    def label(self) -> str:
        return self.variant.label if self.variant else self.id


@dataclass(frozen=True)
class Progress:
    """Callbacks, which are called from the build threads."""

    stage: Callable[[str, str], None]
    done: Callable[[Result], None]
    warn: Callable[[str], None]


def build_all(
    request: Request,
    variants: Sequence[Variant],
    progress: Progress,
    *,
    skip_missing_sdk: bool,
    jobs: int | None = None,
) -> list[Result]:
    """Build the shim and `variants`. The Pythons of one target take turns in its work folder."""
    require_out(request.out)
    require_cache()
    refuse_unread_patches(request.project)
    for warning in stale_patches(request.project):
        progress.warn(warning)
    stamp = source_stamp(request.project)
    sweep_drafts(request.out)
    check_package(request)
    for warning in shim_warnings(request.project):
        progress.warn(warning)
    targets: dict[tuple[str, str], list[Variant]] = {}
    for variant in variants:
        targets.setdefault((variant.target, variant.processor), []).append(variant)

    def build_target(group: list[Variant]) -> list[Result]:
        results = []
        for variant in group:
            results.append(_build_one(request, variant, stamp, progress, skip_missing_sdk))
            progress.done(results[-1])
        return results

    # A `with` block would, after Ctrl-C, wait for threads that are blocked in a lock or a download.
    pool = ThreadPoolExecutor(jobs or min(len(os.sched_getaffinity(0)), 4))
    try:
        groups = list(pool.map(build_target, targets.values()))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    results = [result for group in groups for result in group]
    shim = _build_shim(request, results)
    if shim.status == "failed":
        progress.done(shim)
    made = [result.wheel for result in results if result.wheel]
    for wheel, warning in stale_wheels(request, stamp, made):
        if wheel not in (result.stale for result in results):
            progress.warn(f"{wheel} {warning}")
    return [*results, shim]


def _build_shim(request: Request, results: Sequence[Result]) -> Result:
    """The shim comes last, because its wrappers come from the compiled operators."""
    started = time.monotonic()
    declared = {result.label: result.operators for result in results if result.wheel}
    if not declared:
        reason = DaliforgeError("The shim's wrappers come from a variant, and none was built.")
        return Result(SHIM, "skipped", 0, error=reason)
    try:
        require_same(declared)
        wheel = build_shim(request, next(iter(declared.values())))
    except DaliforgeError as error:
        return Result(SHIM, "failed", time.monotonic() - started, error=error)
    return Result(SHIM, "built", time.monotonic() - started, wheel)


def log_path(request: Request, variant: Variant) -> Path:
    project = request.project
    name = f"{project.metadata.name}-{key_of(project.root, variant.overrides)[:8]}"
    return cache_root() / "logs" / name / f"{variant.label}.log"


def open_log(path: Path) -> TextIO:
    hold(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8", errors="replace")


def _build_one(
    request: Request, variant: Variant, stamp: str, progress: Progress, skip_missing_sdk: bool
) -> Result:
    started = time.monotonic()
    project = request.project
    path = log_path(request, variant)

    def stage(name: str) -> None:
        print(f"== {name}", file=log, flush=True)
        progress.stage(variant.label, name)

    try:
        with open_log(path) as log:
            try:
                built = build_native(request, variant, stamp, stage, log)
            except (DaliforgeError, OSError) as error:
                print(redacted(f"error: {error}"), file=log)
                raise
            except Exception as error:
                log.write(redacted(traceback.format_exc()))
                raise DaliforgeError(redacted(f"daliforge itself failed: {error!r}")) from error
    except OSError as error:
        failure = from_os_error(error)
    except DaliforgeError as error:
        failure = error
    else:
        seconds = time.monotonic() - started
        for warning in built.warnings:
            progress.warn(f"[{variant.label}] {warning}")
        outcome: Status = "built" if built.is_new else "up to date"
        return Result(
            variant.id,
            outcome,
            seconds,
            built.wheel,
            log=path,
            variant=variant,
            operators=built.operators,
        )
    skipped = skip_missing_sdk and isinstance(failure, MissingSdkError)
    any_tag = f"{variant.python_tag}-*-*_{variant.processor}"
    name = request.wheel_name(variant.distribution(project), request.version(variant), any_tag)
    earlier = request.out.glob(name)
    status: Status = "skipped" if skipped else "failed"
    seconds = time.monotonic() - started
    return Result(variant.id, status, seconds, None, failure, path, next(earlier, None), variant)
