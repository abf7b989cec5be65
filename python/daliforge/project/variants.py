"""The matrix: every platform, DALI release and Python that a project declares."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from daliforge.errors import UsageError
from daliforge.project.config import Project
from daliforge.project.lock import Lock
from daliforge.project.pins import Pin
from daliforge.project.settings import PlatformSettings
from daliforge.project.values import processor
from daliforge.project.vendors import Compiler, Vendor
from daliforge.runtime.contract.gpu_apis import APIS, ROCM, GpuApi, api_of_arch, arch_order
from daliforge.runtime.contract.wheel_name import python_tag
from daliforge.support.paths import user_path
from daliforge.support.toml import parse, suggestion

FACTS = "dali-wheel"


@dataclass(frozen=True)
class DaliRelease:
    """The DALI wheel that a variant compiles against."""

    platform: str
    """The platform that owns the wheel. It is not the variant's if only headers are used."""
    distribution: str
    version: str
    source: str
    """`index`, `vendor` or `headers`, as in `vendor.toml`."""
    index: str | None
    """The vendor's index. None stands for the user's own."""
    file: Path | None
    pin: Pin
    processor: str
    foreign_sha256: frozenset[str] = frozenset()
    """Other vendors' pinned wheels, which may have the same name and version."""
    is_pinned: bool = True
    """False if neither the vendor nor the project describes it. The wheel itself is then read."""

    @property
    def facts_keys(self) -> tuple[str, ...]:
        """The lock's keys for the facts that were read from the wheel."""
        return (FACTS, self.platform, self.version, self.processor)

    @property
    def cxx_standard(self) -> int:
        return self.pin.cxx_standard or (20 if Version(self.version).major >= 2 else 17)


@dataclass(frozen=True)
class Variant:
    platform: str
    vendor: Vendor
    api: str
    """A key of `APIS`, such as `cuda`."""
    major: int
    dali: DaliRelease
    python: str
    processor: str
    arch: tuple[int | str, ...]
    compiler: Compiler
    toolkit: Path | None = None
    host_compiler: str | None = None
    overrides: tuple[tuple[str, str], ...] = ()
    """What the command line changed from the declared variant, as (flag, value)."""

    @property
    def target(self) -> str:
        """The id without its Python. Variants of one target share their compiled kernels."""
        return f"{self.platform}-dali{self.dali.version}"

    @property
    def python_tag(self) -> str:
        return python_tag(self.python)

    @property
    def id(self) -> str:
        return f"{self.target}-{self.python_tag}"

    @property
    def is_cross(self) -> bool:
        """Whether the wheel is for another processor than this machine's."""
        return self.processor != processor()

    @property
    def label(self) -> str:
        """A name that tells it from the same variant for this machine's processor."""
        return f"{self.id}-{self.processor}" if self.is_cross else self.id

    def why_not_built_on(self, machine: str) -> str | None:
        """None if a machine with that processor can build this variant."""
        if self.processor == machine:
            return None
        if machine != "x86_64":
            return f"cross-building needs an x86_64 machine, and this one is {machine}"
        if self.dali.source != "index" or self.vendor.data.toolchain.root or self.major < 12:
            return "only NVIDIA's CUDA 12 and later can be cross-built"
        if self.compiler != "nvcc" or self.toolkit or self.host_compiler:
            return "only the pinned nvcc and gcc can cross-build, and it names other compilers"
        return None

    @property
    def has_pipeline(self) -> bool:
        """Whether DALI itself runs on this platform, so that the wheel has a plugin."""
        return self.dali.source != "headers"

    @property
    def ptx(self) -> tuple[int, ...]:
        if not APIS[self.api].has_ptx or not self.vendor.data.toolchain.ptx:
            return ()
        return (max(arch_order(arch)[0] for arch in self.arch),)

    @property
    def runtime_library(self) -> str | None:
        """The soname of the HIP runtime that it links to."""
        return self.vendor.runtime(self.major) if self.api == ROCM.name else None

    @property
    def sdk_libraries(self) -> tuple[str, ...]:
        """How the names of the libraries start that the vendor's SDK provides on the target."""
        starts, runtime = self.vendor.data.toolchain.libraries, self.runtime_library
        return starts if not runtime or runtime.startswith(starts) else (*starts, runtime)

    def distribution(self, project: Project) -> str:
        return f"{project.metadata.name}-{self.platform}"

    def module(self, project: Project) -> str:
        """The import name of the native wheel's package."""
        return f"{project.identifier}_{self.platform.replace('-', '_')}"


def declared_variants(project: Project, cpu: str | None = None) -> list[Variant]:
    """The project's matrix on processor `cpu` (default: this machine's), in declared order."""
    for pin in project.settings.pins:
        origin = _owner(project, pin.platform, "tool.daliforge.pins").data.dali
        if origin.source == "headers":
            raise UsageError(
                f"tool.daliforge.pins names {pin.platform}, which has no DALI wheel of its own.",
                f'It takes its headers from platform = "{origin.headers_from}"; pin that.',
            )
    return [
        variant
        for platform, settings in project.settings.platforms.items()
        for version in dict.fromkeys(settings.dali)
        for variant in _variants(project, platform, settings, version, cpu or processor())
    ]


def dali_release(
    project: Project, platform: str, version: str, cpu: str | None = None
) -> DaliRelease:
    """The DALI wheel for `platform` and `cpu`. The project's pins override the vendor's."""
    vendor = _owner(project, platform, "tool.daliforge.platforms")
    origin = vendor.data.dali
    if origin.source == "headers":
        lenders = [one for one in project.vendors.values() if one.data.dali.source != "headers"]
        if not any(origin.headers_from in lender.platforms for lender in lenders):
            raise UsageError(
                f"Vendor {vendor.name} uses only DALI's headers, but names no platform to take "
                "them from.",
                'Set dali.headers-from to another vendor\'s platform, such as "cuda13".',
            )
        lent = dali_release(project, str(origin.headers_from), version, cpu)
        return replace(lent, source="headers")
    key = vendor.platforms[platform]
    pin = None
    for candidate in (*vendor.data.pins, *project.settings.pins):
        if (candidate.platform, candidate.dali) == (platform, version):
            pin = candidate.over(pin)
    is_known = pin is not None or version in vendor.data.releases[key]
    if not is_known:
        pin = _locked_pin(project, platform, version)
    pin = pin or Pin(platform=platform, dali=version)
    return DaliRelease(
        platform=platform,
        distribution=f"nvidia-dali-{key}0",
        version=version,
        source=origin.source,
        index=vendor.index if origin.source == "vendor" else None,
        file=project.root / user_path(pin.file) if pin.file else None,
        pin=pin,
        processor=cpu or processor(),
        is_pinned=is_known,
        foreign_sha256=frozenset(
            sha256
            for other in project.vendors.values()
            if other is not vendor and origin.source == "vendor"
            for their_pin in other.data.pins
            for sha256 in their_pin.sha256.values()
        ),
    )


def _locked_pin(project: Project, platform: str, version: str) -> Pin | None:
    """A pin that is made from the lock's facts about each processor's wheel."""
    table: dict[str, Any] = {"platform": platform, "dali": version}
    locked = Lock(project.lock_path).peek((FACTS, platform, version))
    for cpu, facts in locked.items() if isinstance(locked, dict) else ():
        if isinstance(facts, dict):
            arch = {cpu: facts["arch"]} if "arch" in facts else {}
            table |= {**facts, "arch": table.get("arch", {}) | arch}
    return parse(Pin, table, project.lock_path, FACTS) if locked else None


def _owner(project: Project, platform: str, setting: str) -> Vendor:
    owners = {name: vendor for vendor in project.vendors.values() for name in vendor.platforms}
    if platform not in owners:
        raise UsageError(
            f"{project.root / 'pyproject.toml'}: {setting} names an unknown platform {platform!r}.",
            suggestion(platform, owners),
        )
    return owners[platform]


def _variants(
    project: Project, platform: str, settings: PlatformSettings, version: str, cpu: str
) -> list[Variant]:
    dali = dali_release(project, platform, version, cpu)
    vendor = _owner(project, platform, "tool.daliforge.platforms")
    api, major = re.split(r"(?<=\D)(?=\d)", vendor.platforms[platform])
    arch = settings.arch or _default_arch(vendor, platform, dali, vendor.arch(api, int(major)))
    _check_arch(arch, APIS[api], f"tool.daliforge.platforms.{platform}.arch")
    compiler = settings.compiler or vendor.data.toolchain.compiler
    if compiler not in APIS[api].compilers:
        raise UsageError(f"{compiler} does not compile for {platform}.", "Change its `compiler`.")
    toolkit = project.root / user_path(settings.toolkit) if settings.toolkit else None
    host_compiler = settings.host_compiler
    if host_compiler and "/" in host_compiler:
        host_compiler = str(project.root / user_path(host_compiler))
    return [
        Variant(
            platform=platform,
            vendor=vendor,
            api=api,
            major=int(major),
            dali=dali,
            python=python,
            processor=cpu,
            arch=tuple(sorted(set(arch), key=arch_order)),
            compiler=compiler,
            toolkit=toolkit,
            host_compiler=host_compiler,
        )
        for python in dict.fromkeys(project.settings.python)
        if dali.pin.python is None or python in dali.pin.python
    ]


def _default_arch(
    vendor: Vendor, platform: str, dali: DaliRelease, usual: tuple[int | str, ...]
) -> tuple[int | str, ...]:
    """The pin's architectures, else the vendor's, else those of its newest pin for the platform."""
    own, cpu = [dali.pin] if dali.platform == platform else [], dali.processor
    siblings = [pin for pin in reversed(vendor.data.pins) if pin.platform == platform]
    by_pin = [arch for pin in own for name, arch in pin.arch.items() if name == cpu]
    by_sibling = [arch for pin in siblings for name, arch in pin.arch.items() if name == cpu]
    return next(filter(None, [*by_pin, usual, *by_sibling]), ())


def _check_arch(arch: tuple[int | str, ...], api: GpuApi, setting: str) -> None:
    example = api.arch_example
    if not arch:
        raise UsageError(
            f"No GPU architecture is known for {setting}.", f"Set it, as in {example}."
        )
    for one in arch:
        if api_of_arch(one) is not api:
            raise UsageError(
                f"{setting}: {one} is not a {api.name} architecture.", f"Write one like {example}."
            )
