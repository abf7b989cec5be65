"""What is installed in this Python environment, read from its files: nothing is imported."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..contract.elf import build_id
from ..contract.gpu_apis import ROCM, GpuCode
from ..contract.manifest import MANIFEST_FILE, Manifest
from ..contract.matrix import Matrix, Variant
from ..contract.text import read_text
from ..contract.versions import canonical, is_dali, major_of, public, vendor_mark
from ..host.model import Runtime
from .pytorch import find_torch

SLIM_MARKER = "daliforge-slim.json"
"""A file in DALI's .dist-info folder that lists what `daliforge slim` kept."""
# DALI needs these. Like DALI, their builds for different CUDA majors overwrite each other.
COMPANION = r"nvidia-(nvimgcodec|libnvcomp|nvcomp|nvjpeg2k|nvtiff)-cu\d+"


class Distribution(NamedTuple):
    name: str
    version: str
    folder: Path
    """Its `.dist-info`."""

    @property
    def is_condas(self) -> bool:
        return read_text(self.folder / "INSTALLER").strip() == "conda"

    @property
    def is_unfinished(self) -> bool:
        """Whether its installer was killed before it finished. No installer can then remove it."""
        return not any((self.folder / name).exists() for name in ("RECORD", "INSTALLER"))

    def files(self) -> list[str]:
        return [row[0] for row in csv.reader(read_text(self.folder / "RECORD").splitlines()) if row]


class Dali(NamedTuple):
    """The DALI that `import nvidia.dali` would find."""

    distribution: str
    version: str
    """With its local part, if it has one."""
    cuda: str | None = None
    """The CUDA release that compiled it."""
    git_sha: str | None = None
    build_id: str | None = None
    folder: Path | None = None
    owners: tuple[Distribution, ...] = ()
    """The distributions that claim its files. More than one is a fault."""
    slim: GpuCode | None = None
    """The GPU code that `daliforge slim` left."""

    @property
    def major(self) -> int | None:
        named = re.search(r"cuda(\d+)\d$", self.distribution)
        return major_of(self.cuda) or (int(named[1]) if named else None)

    @property
    def is_condas(self) -> bool:
        """conda's build differs from NVIDIA's wheels, and keeps its libraries in `lib`."""
        return any(owner.is_condas for owner in self.owners)

    @property
    def mark(self) -> str:
        return vendor_mark(self.version)

    def is_release_of(self, variant: Variant) -> bool:
        """Whether it has the version and CUDA major that `variant` was compiled against."""
        wanted = (public(variant.dali.version), variant.major)
        return variant.has_pipeline and (public(self.version), self.major) == wanted


class Native(NamedTuple):
    """An installed native wheel of this project."""

    folder: Path
    manifest: Manifest
    variant: Variant

    @property
    def plugin(self) -> Path | None:
        return self.folder / self.manifest.plugin if self.manifest.plugin else None

    @property
    def module(self) -> Path | None:
        return self.folder / self.manifest.module if self.manifest.module else None

    def metadata(self, name: str) -> str:
        """The text of a file in its `.dist-info`."""
        stem = f"{self.manifest.distribution.replace('-', '_')}-{self.manifest.version}"
        return read_text(self.folder.parent / f"{stem}.dist-info" / name)


class Environment(NamedTuple):
    python: str
    """`3.12`; `3.13t` when free-threaded."""
    processor: str
    glibc: str | None
    """None if the C library is not glibc."""
    dali: Dali | None = None
    torch: str | None = None
    """What PyTorch was built for: `cuda12` or `rocm6`."""
    natives: tuple[Native, ...] = ()
    unreadable: tuple[tuple[Path, str], ...] = ()
    """Folders of native wheels whose manifest cannot be used, and why."""
    companions: tuple[Distribution, ...] = ()
    torch_runtime: Runtime | None = None
    """The HIP runtime that PyTorch uses."""

    @property
    def torch_rocm(self) -> str | None:
        """The ROCm major that PyTorch was built for, if it was."""
        _, is_rocm, major = (self.torch or "").partition(ROCM.name)
        return major if is_rocm else None


def inspect_environment(matrix: Matrix, path: Sequence[str] | None = None) -> Environment:
    """Look through `path` (default: `sys.path`) for DALI, PyTorch and the project's variants."""
    listings = dict(_listings(sys.path if path is None else path))
    natives, unreadable = _natives(matrix.package, listings)
    torch, runtime = find_torch(listings), None
    if torch and torch.api is ROCM:
        from ..host.runtimes import torch_runtime  # Loading on CUDA must not pay for it.

        runtime = torch_runtime(torch.folder, torch.release, listings, matrix.vendors)
    free_threaded = "t" if "t" in sys.abiflags else ""
    return Environment(
        python=f"{sys.version_info.major}.{sys.version_info.minor}{free_threaded}",
        processor=os.uname().machine,
        glibc=_glibc(),
        dali=_dali(listings),
        torch=f"{torch.api.name}{major_of(torch.release)}" if torch else None,
        torch_runtime=runtime,
        natives=natives,
        unreadable=unreadable,
        companions=tuple(
            found
            for folder, names in listings.items()
            for found in _nvidia_distributions(folder, names)
            if re.fullmatch(COMPANION, found.name)
        ),
    )


def has_rocm_torch() -> bool:
    torch = find_torch(dict(_listings(sys.path)))
    return torch is not None and torch.api is ROCM


def projects_using(dali: Dali, own: str) -> list[str]:
    """The installed operator projects, other than the package `own`, with a plugin for `dali`."""
    names = set()
    for file in (file for entry in sys.path for file in Path(entry).glob(f"*/{MANIFEST_FILE}")):
        try:
            manifest = Manifest.from_json(json.loads(file.read_bytes()))
        except (OSError, ValueError):
            continue  # Other programs have files of this name too.
        if manifest.package != own and dali.is_release_of(manifest.as_variant()):
            names.add(manifest.name)
    return sorted(names)


def _listings(path: Sequence[str]) -> Iterator[tuple[Path, list[str]]]:
    for entry in path:
        try:
            yield Path(entry).absolute(), os.listdir(entry or ".")  # noqa: PTH208 (much quicker)
        except (OSError, TypeError):
            continue


def _glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):
        return None


def _natives(
    package: str, listings: Mapping[Path, list[str]]
) -> tuple[tuple[Native, ...], tuple[tuple[Path, str], ...]]:
    files: dict[str, Path] = {}
    start = package.replace(".", "_") + "_"
    for folder, names in listings.items():
        for name in sorted(name for name in names if name.startswith(start)):
            if os.access(folder / name / MANIFEST_FILE, os.F_OK):
                files.setdefault(name, folder / name / MANIFEST_FILE)
    natives, unreadable = [], []
    for file in files.values():
        try:
            document = json.loads(file.read_bytes())
            if document["package"] == package:
                manifest = Manifest.from_json(document)
                natives.append(Native(file.parent, manifest, manifest.as_variant()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            unreadable.append((file.parent, str(error)))
    return tuple(natives), tuple(unreadable)


def _nvidia_distributions(folder: Path, names: list[str]) -> Iterator[Distribution]:
    for name in names:
        if name.startswith("nvidia_") and name.endswith(".dist-info"):
            project, _, version = name.removesuffix(".dist-info").partition("-")
            yield Distribution(canonical(project), version, folder / name)


def _dali(listings: Mapping[Path, list[str]]) -> Dali | None:
    """The first complete DALI on the path, or else the remains of one."""
    imported = getattr(sys.modules.get("nvidia.dali"), "__file__", None)
    first = Path(imported).absolute().parents[2] if imported else None
    remains = None
    for site in sorted(listings, key=lambda site: site != first):
        found = (one for one in _nvidia_distributions(site, listings[site]) if is_dali(one.name))
        # Uninstalling can leave an empty shell of the dist-info behind.
        owners = tuple(sorted(one for one in found if (one.folder / "METADATA").exists()))
        folder = site / "nvidia" / "dali"
        if "nvidia" in listings[site] and (source := read_text(folder / "__init__.py")):
            return _described(folder, source, owners)
        if owners and not remains:
            remains = Dali(owners[0].name, owners[0].version, folder=folder, owners=owners)
    return remains


def _described(folder: Path, source: str, owners: tuple[Distribution, ...]) -> Dali:
    """Describe DALI from its own files, which are right even if several wheels claim them."""
    values = dict(re.findall(r"(?m)^__(\w+)__ = (?:int\()?['\"]?([\w.+]+)", source))
    version, cuda = values.get("version", ""), values.get("cuda_version")
    if cuda and "." not in cuda:
        cuda = f"{cuda[:2]}.{cuda[2:3]}"
    distribution = f"nvidia-dali-cuda{major_of(cuda)}0" if cuda else "nvidia-dali"
    for owner in owners:
        if len(owners) == 1 or owner.name == distribution:
            distribution = owner.name
            if public(version) in ("", public(owner.version)):
                version = owner.version
    return Dali(
        distribution=distribution,
        version=version,
        cuda=cuda,
        git_sha=values.get("git_sha"),
        build_id=build_id(folder / "libdali.so"),
        folder=folder,
        owners=owners,
        slim=_slim_code(owners[0].folder / SLIM_MARKER, cuda) if owners else None,
    )


def _slim_code(marker: Path, cuda: str | None) -> GpuCode | None:
    try:
        left = json.loads(marker.read_bytes())
        return GpuCode(tuple(left["cubins"]), tuple(left["ptx"]), cuda)
    except (OSError, ValueError, KeyError, TypeError):
        return None
