"""Find the native wheels in a wheelhouse, and all the other wheels that their tests need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.config import Project
from daliforge.project.values import PROCESSORS, processor
from daliforge.release.offline_deps import offline_wheels
from daliforge.release.wheels import find_wheels, manifest_in, of_release
from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.variant_glob import matches
from daliforge.runtime.contract.versions import is_dali, numbers
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.toml import suggestion


@dataclass(frozen=True)
class Native:
    path: Path
    manifest: Manifest

    @property
    def variant(self) -> str:
        return self.manifest.variant

    @property
    def is_foreign(self) -> bool:
        """Whether it is for another processor than this machine's."""
        return self.manifest.processor != processor()


def find_natives(
    wheelhouse: Path, only: Sequence[str], processors: Sequence[str] = PROCESSORS
) -> list[Native]:
    """The native wheels for `processors` whose variant any of the globs matches."""
    wheels = ((path.absolute(), manifest_in(path)) for path in find_wheels(wheelhouse))
    natives = [Native(path, its) for path, its in wheels if its]
    if not natives:
        raise UsageError(f"{wheelhouse} has no native wheel.", "Run `daliforge build` first.")
    present = sorted({native.manifest.processor for native in natives})
    natives = [native for native in natives if native.manifest.processor in processors]
    if not natives:
        raise UsageError(
            f"{wheelhouse} has no native wheel for {' or '.join(processors)}.",
            f"Pass --processor {present[0]}, or run `daliforge build` first.",
        )
    variants = {native.variant for native in natives}
    for pattern in only:
        if not any(matches(variant, pattern) for variant in variants):
            raise UsageError(
                f"--only {pattern!r} matches no wheel in {wheelhouse}.",
                suggestion(pattern, variants),
            )
    return [one for one in natives if any(matches(one.variant, glob) for glob in only or ["*"])]


def wheels_to_install(native: Native, project: Project) -> list[Path]:
    """The wheels to install. A DALI beside the native wheel, such as a slimmed one, is used."""
    own = own_wheels(native)
    others = offline_wheels(own, project)
    pinned_is_used = any(is_dali(WheelName.parse(wheel.name).project) for wheel in others)
    return [*(own[:2] if pinned_is_used else own), *others]


def own_wheels(native: Native) -> list[Path]:
    """The shim, the native wheel, and then a DALI if the wheelhouse has one."""
    manifest, dali = native.manifest, native.manifest.dali
    shims = _beside(native, manifest.name, manifest.shim_version)
    if not shims:
        raise DaliforgeError(
            f"{native.path.parent} lacks the shim {manifest.name} {manifest.shim_version}.",
            "`daliforge build` writes it beside the native wheels.",
        )
    dalis = [] if dali.source == "headers" else _beside(native, dali.distribution, dali.version)
    if len(dalis) > 1:
        raise UsageError(
            f"{dalis[0].name} and {dalis[1].name} could both be used for {native.variant}.",
            f"Keep one in {native.path.parent}.",
        )
    newest = max(shims, key=lambda shim: numbers(WheelName.parse(shim.name).build))
    return [newest, native.path, *dalis]


def _beside(native: Native, name: str, version: str) -> list[Path]:
    wheels = of_release(find_wheels(native.path.parent), name, version)
    python, cpu = native.manifest.python, native.manifest.processor
    names = {wheel: WheelName.parse(wheel.name) for wheel in wheels}
    return [
        one for one, its in names.items() if its.is_for_python(python) and its.is_for_processor(cpu)
    ]
