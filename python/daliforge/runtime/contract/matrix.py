"""`matrix.json`: the variants and vendors that the project declared when this shim was built."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .errors import MismatchError

FORMAT = 1
Arch = int | str


class GpuCode(NamedTuple):
    """The GPU code in a binary."""

    cubins: tuple[Arch, ...] = ()
    ptx: tuple[Arch, ...] = ()
    toolkit: str | None = None
    """The CUDA release that wrote the PTX."""


class Build(NamedTuple):
    """What a variant is on one processor."""

    code: GpuCode
    dali_code: GpuCode | None = None
    dali_sha256: str | None = None


class Variant(NamedTuple):
    id: str
    vendor: str
    api: str
    major: int
    python: str
    distribution: str
    version: str
    dali_distribution: str
    dali_version: str
    dali_source: str
    builds: Mapping[str, Build]
    """By processor."""
    min_driver: str | None = None
    glibc: str | None = None

    @property
    def requirement(self) -> str:
        return f"{self.distribution}=={self.version}"

    @property
    def dali_requirement(self) -> str:
        return f"{self.dali_distribution}=={self.dali_version}"

    @property
    def has_pipeline(self) -> bool:
        return self.dali_source != "headers"

    @property
    def runtime(self) -> str:
        """`CUDA 12` or `ROCm 6`."""
        return f"{'CUDA' if self.api == 'cuda' else 'ROCm'} {self.major}"


class Vendor(NamedTuple):
    title: str
    pci: str | None = None
    tool: str | None = None
    devices: tuple[str, ...] = ()
    sdk_env: tuple[str, ...] = ()
    sdk_default: tuple[str, ...] = ()
    toolkit_root: str | None = None
    index_url: str | None = None


class Matrix(NamedTuple):
    name: str
    package: str
    version: str
    vendors: Mapping[str, Vendor]
    variants: tuple[Variant, ...]


def arch_names(archs: Iterable[Arch]) -> str:
    return ", ".join(str(arch) if str(arch)[:3] == "gfx" else f"sm_{arch}" for arch in archs)


def read_matrix(path: Path | None = None) -> Matrix:
    """This shim's matrix."""
    path = path or Path(__file__).parents[1] / "matrix.json"
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise ValueError(f"it has format {document['format']}, which is of a later release")
        return parse_matrix(document)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MismatchError(
            f"Cannot read {path}: {error}.\nInstall the shim wheel that `daliforge build` writes."
        ) from None


def parse_matrix(document: Mapping[str, Any]) -> Matrix:
    return Matrix(
        name=document["name"],
        package=document["package"],
        version=document["version"],
        vendors={name: _vendor(name, table) for name, table in document["vendors"].items()},
        variants=tuple(_variant(table) for table in document["variants"]),
    )


def _vendor(name: str, table: Mapping[str, Any]) -> Vendor:
    detect = table.get("detect", {})
    return Vendor(
        title=table.get("title") or name,
        pci=(detect.get("pci") or "").lower().removeprefix("0x") or None,
        tool=detect.get("tool"),
        devices=tuple(detect.get("devices", ())),
        sdk_env=tuple(detect.get("sdk_env", ())),
        sdk_default=tuple(detect.get("sdk_default", ())),
        toolkit_root=table.get("toolkit_root"),
        index_url=table.get("index"),
    )


def _variant(table: Mapping[str, Any]) -> Variant:
    toolkit = table.get("toolkit")
    return Variant(
        id=table["id"],
        vendor=table["vendor"],
        api=table["api"],
        major=table["major"],
        python=table["python"],
        distribution=table["distribution"],
        version=table["version"],
        dali_distribution=table["dali"]["distribution"],
        dali_version=table["dali"]["version"],
        dali_source=table["dali"]["source"],
        builds={name: _build(one, toolkit) for name, one in table["processors"].items()},
        min_driver=table.get("min_driver"),
        glibc=table.get("glibc"),
    )


def _build(table: Mapping[str, Any], toolkit: str | None) -> Build:
    dali = tuple(table.get("dali_cubins") or ())
    # DALI's wheels have PTX for their newest architecture.
    newest = sorted(arch for arch in dali if isinstance(arch, int))[-1:]
    return Build(
        code=GpuCode(tuple(table["cubins"]), tuple(table["ptx"]), toolkit),
        dali_code=GpuCode(dali, tuple(newest), toolkit) if dali else None,
        dali_sha256=table.get("dali_sha256"),
    )
