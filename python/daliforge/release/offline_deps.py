"""The DALI wheels and dependencies that let one index be the only one that a cluster needs."""

import filecmp
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from daliforge.errors import DaliforgeError
from daliforge.project.config import Project
from daliforge.project.variants import dali_release
from daliforge.release.pinned_dali import linked_dali
from daliforge.release.wheels import manifest_in, of_release
from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.versions import numbers
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import hold, locked
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip, platform_options
from daliforge.support.process import CommandError
from daliforge.wheel.reader import Wheel
from daliforge.wheel.slim import source_of


@dataclass(frozen=True)
class Target:
    """The machines that a native wheel is for. pip would evaluate markers for this machine."""

    python: str
    processor: str
    glibc: str
    vendor_index: str | None

    def needs(self, wheel: Path, extras: Sequence[str]) -> Iterator[Requirement]:
        environment = {
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
            "platform_machine": self.processor,
        }
        with Wheel(wheel) as opened:
            lines = opened.headers("METADATA").get_all("Requires-Dist", [])
        for need in map(Requirement, lines):
            marker, need.marker = need.marker, None
            cases = ({**environment, "extra": extra} for extra in ("", *extras))
            if marker is None or any(map(marker.evaluate, cases)):
                yield need

    def pip_options(self) -> list[str]:
        # DALI's own dependencies need glibc 2.28, even where DALI would do with less.
        newest = max(numbers(self.glibc)[-1], 28)
        platforms = platform_options(self.processor, newest, manylinux_only=not self.vendor_index)
        return [f"--python-version={self.python}", *platforms]


def offline_wheels(
    wheels: Sequence[Path], project: Project, extras: Sequence[str] = ("test",)
) -> list[Path]:
    """The cached wheels of all other dependencies of `wheels`, with the shim's `extras`.

    A DALI that is among `wheels`, such as a slimmed one, stands in for the pinned one.
    """
    dalis: list[Path] = []  # Not keyed by name, which a vendor's may share with NVIDIA's.
    found: dict[str, Path] = {}
    for native in wheels:
        if (manifest := manifest_in(native)) is None:
            continue
        dali = manifest.dali
        release = dali_release(project, manifest.platform, dali.version)
        target = Target(manifest.python, manifest.processor, release.pin.glibc, release.index)
        shims = of_release(wheels, manifest.name, manifest.shim_version)
        needs = [need for shim in shims for need in target.needs(shim, extras)]
        ours = (canonicalize_name(manifest.name), dali.distribution)
        needs += [
            one for one in target.needs(native, ()) if canonicalize_name(one.name) not in ours
        ]
        if dali.source != "headers":
            wheel = _given_dali(wheels, manifest) or linked_dali(project, manifest).path
            dalis.append(wheel)
            needs += target.needs(wheel, ())
        found |= {wheel.name: wheel for wheel in download_all(needs, target)}
    given = {wheel.name for wheel in wheels}
    others = [wheel for name, wheel in found.items() if name not in given]
    return [*(wheel for wheel in dict.fromkeys(dalis) if wheel not in wheels), *others]


def _given_dali(wheels: Sequence[Path], manifest: Manifest) -> Path | None:
    """The build that the plugin was linked to, or one slimmed from it. `install` accepts both."""
    dali, python = manifest.dali, manifest.python
    named = of_release(wheels, dali.distribution, dali.version)
    linked = [wheel for wheel in named if _unslimmed_sha256(wheel) == dali.sha256]
    usable = [wheel for wheel in linked if WheelName.parse(wheel.name).is_for_python(python)]
    if linked and not usable:
        raise DaliforgeError(
            f"{linked[0].name} is not for Python {python}, which {manifest.variant} needs.",
            f"Slim DALI again, with --python {python} among the Pythons.",
        )
    return next(iter(usable), None)


def _unslimmed_sha256(path: Path) -> str:
    with Wheel(path) as wheel:
        return source_of(wheel)["sha256"]


def download_all(needs: Sequence[Requirement], target: Target) -> list[Path]:
    """Download again until nothing is missing under the target's markers, which pip ignores."""
    wanted = set(needs)
    while wanted:
        wheels = _download(sorted(map(str, wanted)), target)
        by_name = {WheelName.parse(wheel.name).project: wheel for wheel in wheels}
        missing = _unmet(needs, by_name, target) - wanted
        if not missing:
            return wheels
        wanted |= missing
    return []


def _unmet(
    needs: Sequence[Requirement], wheels: Mapping[str, Path], target: Target
) -> set[Requirement]:
    unmet, seen, queue = set(), set(), list(needs)
    while queue:
        if (need := queue.pop()) in seen:
            continue
        seen.add(need)
        wheel = wheels.get(canonicalize_name(need.name))
        if wheel and need.specifier.contains(WheelName.parse(wheel.name).version, prereleases=True):
            queue += target.needs(wheel, sorted(need.extras))
        else:
            unmet.add(need)
    return unmet


def _download(requirements: Sequence[str], target: Target) -> list[Path]:
    store = cache_root() / "carried" / ("vendor" if target.vendor_index else "index")
    hold(store)
    store.mkdir(parents=True, exist_ok=True)
    with locked(store), tempfile.TemporaryDirectory(dir=store, prefix=".") as folder:
        command = ["download", "--progress-bar=off", *target.pip_options(), "-d", folder]
        try:
            _pip_trying([*command, *requirements], target.vendor_index)
        except CommandError as error:
            raise DaliforgeError(
                f"Could not download the dependencies for Python {target.python}: {error}",
                "Check the package index that pip uses, and run again.",
            ) from None
        return [_keep(wheel, store / wheel.name) for wheel in sorted(Path(folder).glob("*.whl"))]


def _keep(wheel: Path, stored: Path) -> Path:
    """An unchanged file keeps its time stamp, so that uv does not unpack it again."""
    same = stored.exists() and filecmp.cmp(wheel, stored, shallow=False)
    return stored if same else wheel.replace(stored)


def _pip_trying(arguments: Sequence[str], vendor_index: str | None) -> None:
    """Prefer the vendor's index, for its builds of DALI's libraries. Fall back to the user's."""
    try:
        pip(arguments, index=vendor_index)
    except CommandError:
        if not vendor_index:
            raise
        pip(arguments)
