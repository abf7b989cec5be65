"""A vendor is `patches/<name>/vendor.toml`, in the toolkit or in a project."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from string import digits
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, TypeAdapter

from daliforge.errors import UsageError
from daliforge.project.pins import Pin
from daliforge.project.values import (
    NAME_PATTERN,
    ApiMajor,
    Arch,
    Commit,
    DaliVersion,
    Driver,
    HipProgram,
    LibraryName,
    Name,
    PciVendor,
    Prefix,
    Regex,
    RuntimeName,
    ToolkitRoot,
)
from daliforge.runtime.contract.gpu_apis import ROCM
from daliforge.support.toml import Table, check_format, parse, read_toml

FORMAT = 1
Compiler = Literal["nvcc", "clang", "hip"]
AMD_RUNTIME = "libamdhip64.so.{major}"
ArchList = tuple[Arch, ...]
ArchTable = dict[ApiMajor, ArchList]


def _list_or_table(value: object) -> object:
    """A union would report a mistake once for each of the two forms."""
    return TypeAdapter(ArchTable if isinstance(value, dict) else ArchList).validate_python(value)


class Detect(Table):
    """How to recognise the vendor's hardware and SDK."""

    pci: PciVendor | None = Field(default=None, description="The PCI vendor id, in hex.")
    tool: str | None = Field(default=None, description="The vendor's status program.")
    devices: tuple[str, ...] = Field(default=(), description="Globs of its device nodes.")
    sdk_env: tuple[str, ...] = Field(
        default=(), description="Variables that name the SDK's folder."
    )
    sdk_default: tuple[str, ...] = Field(default=(), description="Where the SDK usually is.")
    marks: tuple[Regex, ...] = Field(
        default=(),
        description="Regular expressions for text that only its tools and device names have. "
        "Default: the tool's name before a version.",
    )
    version_label: str | None = Field(
        default=None, description="What its tool prints in place of `CUDA Version`."
    )


class VendorToolchain(Table):
    """The vendor's compiler and its flags."""

    compiler: Compiler = Field(default="nvcc", description="The kind of device compiler.")
    root: ToolkitRoot | None = Field(
        default=None,
        description="The toolkit's folder; `{sdk}` is the SDK's. Without it, the pinned "
        "toolchain is provisioned.",
    )
    program: HipProgram | None = Field(
        default=None,
        description="With `hip`: the compiler's path inside that folder. Default: as in ROCm.",
    )
    runtime: RuntimeName | None = Field(
        default=None,
        description="With `hip`: the soname of the runtime in that folder's `lib`; `{major}` is "
        f"the platform's. Default: `{AMD_RUNTIME}`.",
    )
    host_compiler: str | None = Field(
        default=None,
        description="An installed C++ compiler that goes with the SDK. Default: the pinned.",
    )
    patches: tuple[Name, ...] = Field(
        default=(),
        description="Patch folders that operators need under this compiler, such as `clang`.",
    )
    arch: Annotated[ArchList | ArchTable, PlainValidator(_list_or_table)] = Field(
        default=(),
        description="The GPU architectures to build for: a list, or a table with one for each "
        "major. A major that the table lacks gets the nearest one's.",
    )
    ptx: bool = Field(default=True, description="Whether to add PTX for the newest architecture.")
    host_flags: tuple[str, ...] = Field(
        default=(), description="Flags for the host side of device sources."
    )
    device_flags: tuple[str, ...] = Field(default=(), description="Flags for the device compiler.")
    libraries: tuple[LibraryName, ...] = Field(
        default=(),
        description="How the names of the SDK's runtime libraries start. Wheels may link to them, "
        "and a DALI that does is the vendor's.",
    )


class VendorDali(Table):
    """Where the vendor's DALI comes from."""

    source: Literal["index", "vendor", "headers"] = Field(
        default="vendor",
        description="`index`: the user's package index, and wheels require it. `vendor`: the "
        "vendor's own build. `headers`: DALI does not run here; only its headers are used.",
    )
    index: str | None = Field(default=None, description="The vendor's package index.")
    headers_from: Name | None = Field(
        default=None, description="With `headers`: the platform whose DALI wheel has them."
    )
    video_since: DaliVersion | None = Field(
        default=None, description="The first release with a video reader."
    )
    cmake_options: tuple[str, ...] = Field(default=(), description="Options for `build-dali`.")
    repository: str | None = Field(
        default=None, description="DALI's git URL for `build-dali`. Default: upstream's."
    )
    deps_repository: str | None = Field(
        default=None, description="The git URL of DALI_deps. Default: upstream's."
    )
    commits: dict[DaliVersion, Commit] = Field(
        default={},
        description="The commit of each release in `repository`. Default: its tag, locked.",
    )


class VendorFile(Table):
    """The contents of `vendor.toml`."""

    format: Literal[1] = Field(default=1, description="The version of this file's format.")
    title: str | None = Field(default=None, description="The vendor's name in messages.")
    prefix: Prefix | None = Field(
        default=None, description="The start of its platforms. Default: `<name>-`."
    )
    patches: tuple[Name, ...] = Field(
        default=(), description="Patch folders to apply before its own."
    )
    detect: Detect = Field(default=Detect(), description="How to recognise its hardware and SDK.")
    toolchain: VendorToolchain = Field(
        default=VendorToolchain(), description="Its compiler and flags."
    )
    dali: VendorDali = Field(default=VendorDali(), description="Where its DALI comes from.")
    releases: dict[ApiMajor, tuple[DaliVersion, ...]] = Field(
        description="Its DALI releases for each CUDA or ROCm major."
    )
    min_driver: dict[ApiMajor, Driver] = Field(
        default={}, description="The oldest driver for each major."
    )
    pins: tuple[Pin, ...] = Field(default=(), description="What is known of its DALI wheels.")


@dataclass(frozen=True)
class Vendor:
    name: str
    data: VendorFile

    @property
    def title(self) -> str:
        return self.data.title or self.name

    @property
    def platforms(self) -> dict[str, str]:
        """Each platform (`ppu-cuda12`) with its key in `releases` (`cuda12`)."""
        prefix = f"{self.name}-" if self.data.prefix is None else self.data.prefix
        return {prefix + key: key for key in self.data.releases}

    @property
    def index(self) -> str | None:
        """The vendor's package index; `DALIFORGE_<NAME>_INDEX` names a mirror."""
        variable = f"DALIFORGE_{self.name.upper().replace('-', '_')}_INDEX"
        return os.environ.get(variable) or self.data.dali.index

    def arch(self, api: str, major: int) -> ArchList:
        """The architectures to build for, unless a pin or the project names others."""
        given = self.data.toolchain.arch
        if not isinstance(given, dict):
            return given
        lists = {int(key.removeprefix(api)): given[key] for key in given if key.startswith(api)}
        return lists[min(lists, key=lambda one: abs(one - major))] if lists else ()

    def runtime(self, major: int) -> str:
        """The soname of its HIP runtime."""
        return (self.data.toolchain.runtime or AMD_RUNTIME).format(major=major)

    def runtime_in(self, root: Path, major: int) -> Path | None:
        files = (root / folder / self.runtime(major) for folder in ("lib", "lib64"))
        return next((file for file in files if file.is_file()), None)

    @property
    def hip_majors(self) -> list[int]:
        keys = (key for key in self.data.releases if key.startswith(ROCM.name))
        return sorted(int(key.removeprefix(ROCM.name)) for key in keys)

    def sdk(self) -> Path | None:
        """The folder of the installed SDK, if there is one.

        Several vendors use ROCM_PATH, so a folder with this vendor's HIP runtime comes first.
        """
        detect = self.data.detect
        named = [os.environ.get(variable) for variable in detect.sdk_env]
        given = [Path(folder).absolute() for folder in [*named, *detect.sdk_default] if folder]
        folders = [folder for folder in given if folder.is_dir()]
        own = (at for at in folders if any(self.runtime_in(at, one) for one in self.hip_majors))
        return next(own, folders[0] if folders else None)


def load_vendors(patch_roots: Iterable[Path]) -> dict[str, Vendor]:
    """Every vendor under `patch_roots`. A later file of the same name wins, key by key."""
    documents: dict[str, dict[str, Any]] = {}
    vendors: dict[str, Vendor] = {}
    for root in patch_roots:
        for path in sorted(root.glob("*/vendor.toml")):
            name = path.parent.name
            if not re.fullmatch(NAME_PATTERN, name):
                raise UsageError(
                    f"{path.parent} is not a valid name for a vendor's folder.",
                    "Use lower-case letters, digits and dashes.",
                )
            document = read_toml(path)
            check_format(document, FORMAT, path)
            documents[name] = _merged(_inherited(documents.get(name, {}), document), document)
            vendors[name] = Vendor(name, parse(VendorFile, documents[name], path))
            _refuse_shared_platforms(vendors[name], vendors.values(), path)
    return vendors


def _refuse_shared_platforms(vendor: Vendor, others: Iterable[Vendor], path: Path) -> None:
    for other in others:
        shared = sorted(vendor.platforms.keys() & other.platforms.keys())
        if shared and other is not vendor:
            raise UsageError(
                f"{path}: the platform {shared[0]} already belongs to {other.title}.",
                "Give this vendor another `prefix`.",
            )


def _inherited(base: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    """A file for another GPU API, such as a HIP vendor's CUDA toolkit, shares only the hardware."""

    def apis(releases: object) -> set[str]:
        return {key.rstrip(digits) for key in releases} if isinstance(releases, dict) else set()

    if (own := apis(document.get("releases"))) and own.isdisjoint(apis(base.get("releases"))):
        return {key: base[key] for key in ("title", "detect") if key in base}
    return base


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
        # Pins are appended, since otherwise one pin in the project would discard every shipped
        # hash.
        if key == "pins" and isinstance(value, list):
            merged[key] = [*base.get(key, ()), *value]
    return merged
