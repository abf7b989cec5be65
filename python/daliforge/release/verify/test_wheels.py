"""A kit is a native wheel with every other wheel that its tests need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.config import Project
from daliforge.project.values import processor
from daliforge.release.offline_deps import offline_wheels
from daliforge.release.wheels import find_wheels, of_release
from daliforge.runtime.contract.variant_glob import matches
from daliforge.runtime.contract.versions import is_dali
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.toml import suggestion
from daliforge.wheel.contents import read_manifest
from daliforge.wheel.reader import Wheel


@dataclass(frozen=True)
class Native:
    path: Path
    variant: str
    python: str
    package: str
    shim: tuple[str, str]
    """Its name and version."""
    dali: tuple[str, str] | None


def find_natives(wheelhouse: Path, only: Sequence[str]) -> list[Native]:
    """The native wheels for this processor whose variant any of the globs matches."""
    natives = [native for native in map(_native, find_wheels(wheelhouse)) if native]
    if not natives:
        raise UsageError(
            f"{wheelhouse} has no native wheel for {processor()}.", "Run `daliforge build` first."
        )
    variants = {native.variant for native in natives}
    for pattern in only:
        if not any(matches(variant, pattern) for variant in variants):
            raise UsageError(
                f"--only {pattern!r} matches no wheel in {wheelhouse}.",
                suggestion(pattern, variants),
            )
    return [one for one in natives if any(matches(one.variant, glob) for glob in only or ["*"])]


def kit(native: Native, project: Project) -> list[Path]:
    """The wheels to install. A DALI beside the native wheel, such as a slimmed one, is used."""
    shims = _beside(native, *native.shim)
    if not shims:
        raise DaliforgeError(
            f"{native.path.parent} lacks the shim {' '.join(native.shim)}.",
            "`daliforge build` writes it beside the native wheels.",
        )
    dalis = _beside(native, *native.dali) if native.dali else []
    if len(dalis) > 1:
        raise UsageError(
            f"{dalis[0].name} and {dalis[1].name} could both serve {native.variant}.",
            f"Keep one in {native.path.parent}.",
        )
    own = [max(shims, key=_build_tag), native.path]
    others = offline_wheels([*own, *dalis], project)
    pinned_is_used = any(is_dali(WheelName.parse(wheel.name).project) for wheel in others)
    return [*own, *([] if pinned_is_used else dalis), *others]


def _native(path: Path) -> Native | None:
    with Wheel(path) as wheel:
        manifest = read_manifest(wheel)
    if not manifest or manifest.processor != processor():
        return None
    dali = manifest.dali
    return Native(
        path=path.absolute(),
        variant=manifest.variant,
        python=manifest.python,
        package=manifest.package,
        shim=(manifest.name, manifest.shim_version),
        dali=None if dali.source == "headers" else (dali.distribution, dali.version),
    )


def _beside(native: Native, name: str, version: str) -> list[Path]:
    wheels = of_release(find_wheels(native.path.parent), name, version)
    return [wheel for wheel in wheels if WheelName.parse(wheel.name).is_for_python(native.python)]


def _build_tag(path: Path) -> tuple[()] | tuple[int, str]:
    with Wheel(path) as wheel:
        return wheel.build
