"""The GPUs and the ROCm release of a host of AMD's, or of another vendor that has HIP."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..contract.gpu_apis import amd_soname
from ..contract.matrix import Vendor
from ..contract.text import read_text
from ..contract.versions import numbers
from .known import imitators
from .model import Gpu, Host
from .sysfs import visible

GFX = r"gfx[0-9a-f]{3,4}\b"
# The first match counts. Only `amd-smi`'s table needs this, since it names no gfx target.
PRODUCTS = (
    ("gfx950", r"MI35\d"),
    ("gfx942", r"MI3[02]\d"),
    ("gfx90a", r"MI2[15]0"),
    ("gfx908", r"MI100"),
    ("gfx1201", r"RX 9070|R9[67]00"),
    ("gfx1200", r"RX 9060"),
    ("gfx1100", r"RX 7900|W7[89]00"),
    ("gfx1101", r"RX 7[78]00|W7700|V710"),
    ("gfx1102", r"RX 76\d0|W7[56]00"),
    ("gfx1030", r"RX 6[89]\d0|W6800|V620"),
)
# The ROCm majors by the version of their HSA runtime, which is all that `rocminfo` prints.
# ROCm 5 and WSL print 1.1.
ROCM_BY_HSA = {"1.13": "6", "1.14": "6", "1.15": "6", "1.18": "7"}


def kfd_host(declared: Mapping[str, Vendor], root: Path) -> Host | None:
    """The host in the kernel driver's topology, with its visible GPUs."""
    nodes = root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")
    text = "\n".join(map(read_text, sorted(nodes, key=lambda node: node.parent.name.zfill(4))))
    if not (gpus := _kfd_gpus(text)):
        return None
    gpus = visible(gpus, "ROCR_VISIBLE_DEVICES")
    # The runtime then takes every GPU for that one, which is how users run unsupported cards.
    override = numbers(os.environ.get("HSA_OVERRIDE_GFX_VERSION", ""))
    if len(override) == 3:
        gpus = tuple(gpu._replace(arch=_target(*override)) for gpu in gpus)
    return showing(Host(_maker(text, declared), source="KFD"), gpus)


def showing(host: Host, gpus: Sequence[Gpu]) -> Host:
    """`host` with those of `gpus` that HIP's variable lets through."""
    variable = "HIP" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA"
    shown = visible(gpus, f"{variable}_VISIBLE_DEVICES")
    return host._replace(gpus=shown, cpu_only=not shown)


def listed_targets(text: str) -> tuple[Gpu, ...]:
    """The GPUs in `rocminfo` or in KFD's `properties` files."""
    return tuple(_agents(text)) or _kfd_gpus(text)


def named_targets(text: str) -> tuple[Gpu, ...]:
    """The gfx targets in other text. Those that a tool gives as a GPU's own are preferred.

    Names of packages and lists of what to compile for have gfx targets too, and do not count.
    """
    text = re.sub(r"\bgfx9010\b", "gfx90a", text)  # Some releases of rocm-smi print it so.
    labelled = re.findall(rf"(?i:\(|(?:GFX |GRAPHICS_)VERSION\W{{1,5}})({GFX})", text)
    rest = re.sub(r"(?:ROCM_ARCH|GPU_TARGETS|GPU_ARCHS)\b.*", "", text)
    targets = labelled or re.findall(rf"(?<![\w-]){GFX}", rest)
    return tuple(Gpu(target, target) for target in targets)


def amd_host(text: str, gpus: tuple[Gpu, ...], declared: Mapping[str, Vendor]) -> Host | None:
    return _with_release(Host(_maker(text, declared), gpus=gpus), text) if gpus else None


def smi_host(text: str) -> Host | None:
    """The host in the tables of `amd-smi` or `rocm-smi`, which may not even name its GPUs."""
    if not re.search(r"\bAMD-?SMI (?:Tool: )?\d|ROCm System Management Interface", text):
        return None
    row = r"\| ?[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d ([^|\n]{1,79}?) ?\|"
    names = re.findall(row, text) or re.findall(r"(?i:Card Series|MARKET_NAME): (.{1,79})", text)
    gpus = tuple(Gpu(name, _product_target(name)) for name in names)
    return _with_release(Host("rocm", gpus=gpus), text)


def _with_release(host: Host, text: str) -> Host:
    if host.vendor != "rocm":
        return host
    number = r" ?: ?([0-9]{1,2}\.[0-9]{1,2})\b"
    stated = re.findall(rf"(?i)\bROCm version{number}", text)
    stated = stated or re.findall(rf"(?i)\bHIP (?:runtime )?version{number}", text)
    hsa = re.findall(rf"\bRuntime Version{number}", text)
    releases = sorted({*stated} or {ROCM_BY_HSA.get(one, "") for one in hsa} - {""}, key=numbers)
    if len(set(map(amd_soname, releases))) > 1:
        return host.noting(f"The text names ROCm {' and '.join(releases)}, whose runtimes differ.")
    if releases and not stated:
        host = host.noting(f"ROCm {releases[0]} is inferred from the version of its HSA runtime.")
    return host._replace(toolkit=next(iter(releases), None))


def _maker(text: str, declared: Mapping[str, Vendor]) -> str:
    """KFD gives the PCI vendor id in decimal."""
    ids = {f"{int(one):04x}" for one in re.findall(r"\bvendor_id +([0-9]{1,5})\b", text)}
    others = (name for name, vendor in imitators(declared).items() if vendor.detect.pci_id in ids)
    return next(others, "rocm")


def _target(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def _product_target(name: str) -> str | None:
    return next((target for target, names in PRODUCTS if re.search(names, name.upper())), None)


def _kfd_gpus(text: str) -> tuple[Gpu, ...]:
    """CPU nodes have target version 0."""
    versions = map(int, re.findall(r"\bgfx_target_version +([0-9]{1,6})\b", text))
    names = (_target(at // 10000, at // 100 % 100, at % 100) for at in versions if at)
    return tuple(Gpu(name, name) for name in names)


def _agents(text: str) -> Iterator[Gpu]:
    """The GPUs in `rocminfo`. Its CPU agents have no `gfx` name."""
    agents = rf"(?<!Marketing )\bName: ({GFX})(?:\n.*Uuid.*)?(?:\n.*Marketing Name: (.+))?"
    found = re.findall(agents, re.sub(r"\n+", "\n", text))
    found = found or [(arch, "") for arch in re.findall(rf"amdhsa--({GFX})", text)]
    return (Gpu(name or arch, arch) for arch, name in found)
