"""`manifest.json`: what a native wheel is, and what it was built from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .documents import from_document, to_document
from .gpu_apis import Arch
from .matrix import Build, DaliRelease, Variant

FORMAT = 1
MANIFEST_FILE = "manifest.json"


class LinkedDali(NamedTuple):
    """The DALI wheel that the variant was compiled against."""

    distribution: str
    version: str
    source: str
    file: str = ""
    sha256: str = ""
    build_id: str | None = None
    git_sha: str | None = None
    cuda_version: int | None = None
    cxx11_abi: int | None = None
    cxx_standard: int | None = None


class ToolchainPackage(NamedTuple):
    name: str
    version: str
    source: str


class UsedToolchain(NamedTuple):
    compiler: str = ""
    version: str = ""
    host_compiler: str = ""
    packages: tuple[ToolchainPackage, ...] = ()


class Architectures(NamedTuple):
    cubins: tuple[Arch, ...]
    ptx: tuple[Arch, ...]


class AppliedPatch(NamedTuple):
    name: str
    sha256: str
    status: str


class BundledPackage(NamedTuple):
    """A package whose code the wheel holds."""

    name: str
    version: str
    source: str
    """`conda-forge`, `project` if the project compiled it, a package URL, or empty."""
    license: str
    libraries: Mapping[str, str]
    """The sha256 that each of its shared libraries had before it was given a private name."""


class Manifest(NamedTuple):
    name: str
    """The shim's distribution."""
    package: str
    shim_version: str
    distribution: str
    version: str
    variant: str
    platform: str
    vendor: str
    api: str
    major: int
    python: str
    processor: str
    daliforge: str
    """The toolkit's version."""
    dali: LinkedDali
    architectures: Architectures
    toolchain: UsedToolchain = UsedToolchain()
    patches: tuple[AppliedPatch, ...] = ()
    overrides: Mapping[str, str] = {}
    """The flags that made this build differ from the declared variant."""
    plugin: str | None = None
    module: str | None = None
    sdk_libraries: tuple[str, ...] = ()
    """The vendor's `toolchain.libraries`, which its SDK provides on the target."""
    bundled: tuple[BundledPackage, ...] = ()
    runtime_library: str | None = None
    """The soname of the HIP runtime that it links to."""

    @staticmethod
    def from_json(document: object) -> "Manifest":
        return from_document(Manifest, document, FORMAT)

    def as_json(self) -> dict[str, Any]:
        return to_document(self, FORMAT)

    def as_variant(self) -> Variant:
        """The variant as it was really built, which flags such as `--arch` can change."""
        return Variant(
            id=self.variant,
            platform=self.platform,
            vendor=self.vendor,
            api=self.api,
            major=self.major,
            python=self.python,
            distribution=self.distribution,
            version=self.version,
            dali=DaliRelease(self.dali.distribution, self.dali.version, self.dali.source),
            processors={self.processor: Build(*self.architectures)},
            toolkit=self.toolchain.version if self.toolchain.compiler == "nvcc" else None,
            runtime_library=self.runtime_library,
        )
