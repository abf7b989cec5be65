"""`matrix.json`: the variants and vendors that the project declared when this shim was built."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .documents import from_document
from .errors import MismatchError
from .gpu_apis import APIS, ROCM, Arch, GpuCode, amd_soname

FORMAT = 1


class DaliRelease(NamedTuple):
    distribution: str
    version: str
    source: str
    """`index`, `vendor` or `headers`, as in `vendor.toml`."""

    @property
    def requirement(self) -> str:
        return f"{self.distribution}=={self.version}"


class Build(NamedTuple):
    """A variant's GPU code and DALI on one processor."""

    cubins: tuple[Arch, ...]
    ptx: tuple[Arch, ...]
    dali_cubins: tuple[Arch, ...] = ()
    dali_sha256: str | None = None


class Variant(NamedTuple):
    id: str
    platform: str
    vendor: str
    api: str
    major: int
    python: str
    distribution: str
    version: str
    dali: DaliRelease
    processors: Mapping[str, Build]
    module: str = ""
    """The import name of the native wheel's package."""
    min_driver: str | None = None
    glibc: str | None = None
    toolkit: str | None = None
    """The CUDA release that writes its PTX, if that is known."""
    runtime_library: str | None = None
    """The soname of the HIP runtime that it links to. Its number is not the ROCm major."""

    @property
    def requirement(self) -> str:
        return f"{self.distribution}=={self.version}"

    @property
    def has_pipeline(self) -> bool:
        return self.dali.source != "headers"

    @property
    def runtime(self) -> str:
        """`CUDA 12` or `ROCm 6`."""
        return f"{APIS[self.api].title if self.api in APIS else self.api} {self.major}"

    @property
    def soname(self) -> str | None:
        """That of the HIP runtime that it needs. A wheel that names none is for AMD's."""
        if self.api != ROCM.name:
            return None
        return self.runtime_library or amd_soname(str(self.major))

    def code(self, processor: str) -> GpuCode:
        build = self.processors[processor]
        return GpuCode(build.cubins, build.ptx, self.toolkit)

    def dali_code(self, processor: str) -> GpuCode | None:
        """DALI's wheels have PTX for their newest architecture."""
        cubins = self.processors[processor].dali_cubins if processor in self.processors else ()
        newest = sorted(arch for arch in cubins if isinstance(arch, int))[-1:]
        return GpuCode(cubins, tuple(newest), self.toolkit) if cubins else None


class Detect(NamedTuple):
    """The `[detect]` table of `vendor.toml`."""

    pci: str | None = None
    tool: str | None = None
    devices: tuple[str, ...] = ()
    sdk_env: tuple[str, ...] = ()
    sdk_default: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    version_label: str | None = None

    @property
    def pci_id(self) -> str | None:
        """As Linux spells it, without the `0x`."""
        return self.pci and self.pci.lower().removeprefix("0x")


class Vendor(NamedTuple):
    """What the shim needs of a `vendor.toml`."""

    title: str
    detect: Detect = Detect()
    index: str | None = None  # type: ignore[assignment]  # The key hides tuple.index.
    video_since: str | None = None
    toolkit_root: str | None = None
    dali_source: str | None = None
    libraries: tuple[str, ...] = ()
    runtime_library: str | None = None
    """The name of its HIP runtime, if it has one. What follows `.so` does not count."""


class Matrix(NamedTuple):
    name: str
    package: str
    version: str
    vendors: Mapping[str, Vendor]
    variants: tuple[Variant, ...]


def read_matrix(path: Path | None = None) -> Matrix:
    """This shim's matrix."""
    path = path or Path(__file__).parents[1] / "matrix.json"
    try:
        return from_document(Matrix, json.loads(path.read_bytes()), FORMAT)
    except (OSError, ValueError) as error:
        raise MismatchError(
            f"Cannot read {path}: {error}.", "Install the shim wheel that `daliforge build` writes."
        ) from None
