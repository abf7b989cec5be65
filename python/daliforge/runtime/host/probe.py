"""Recognise this machine: first the vendors that imitate others, then NVIDIA, then AMD."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..contract.matrix import Vendor
from ..diagnose.environment import read_text
from .child import Runner
from .known import all_vendors, imitators, is_like_a_server
from .model import NO_DRIVER, Host
from .nvidia import probe_nvidia
from .sysfs import (
    all_hidden,
    find_sdk,
    find_tool,
    has_device_node,
    libcuda,
    pci_vendors,
    visible,
)
from .text import other_vendor, parse_text, tidied, toolkit_version


def probe(declared: Mapping[str, Vendor], root: Path) -> Host:
    runner, pci = Runner(), pci_vendors(root)
    host = _find(declared, root, pci, runner)
    if host.vendor == "rocm":
        return host._replace(toolkit=_rocm_version(_rocm_root(declared, root)))
    if all_hidden() and (host.vendor or host.trouble):
        host = host._replace(gpus=(), cpu_only=True)
    if host.vendor in imitators(declared):
        vendor = all_vendors(declared)[host.vendor]
        sdk = _sdk_toolkit(vendor, root, runner)
        return host._replace(cuda=sdk or host.cuda, toolkit=sdk)
    return host._replace(toolkit=_cuda_toolkit(root, runner))


def _find(declared: Mapping[str, Vendor], root: Path, pci: set[str], runner: Runner) -> Host:
    for name, vendor in imitators(declared).items():
        if host := _imitator(name, vendor, root, pci, runner):
            return host
    nvidia = probe_nvidia(declared, root, runner)
    tegra = read_text(root / "etc/nv_tegra_release")
    if tegra and not (nvidia and is_like_a_server(nvidia)):
        jetson = other_vendor("jetson", all_vendors(declared)["jetson"], tegra)
        return jetson._replace(source="/etc/nv_tegra_release")
    if nvidia and nvidia.vendor:
        return nvidia._replace(vendor=_behind_nvidia(declared, root) or nvidia.vendor)
    if amd := _amd(declared, root, runner):
        return amd
    for name, vendor in imitators(declared).items():
        if sdk := find_sdk(vendor, root):
            note = f"There is a {vendor.title} SDK, but no device is visible."
            return Host(name, cpu_only=True, notes=(note,), source=str(sdk))
    if nvidia and nvidia.trouble != NO_DRIVER:
        return nvidia
    has_card = "nvidia" in declared and declared["nvidia"].detect.pci_id in pci
    return Host(cpu_only=True, trouble=NO_DRIVER) if nvidia or has_card else Host()


def _behind_nvidia(declared: Mapping[str, Vendor], root: Path) -> str | None:
    """The vendor whose SDK has the `libcuda` or `nvidia-smi` that is in use."""
    file = libcuda(root) or find_tool("nvidia-smi")
    for name, vendor in imitators(declared).items():
        sdk = find_sdk(vendor, root)
        if sdk and file and Path(file).resolve().is_relative_to(sdk.resolve()):
            return name
    return None


def _imitator(name: str, vendor: Vendor, root: Path, pci: set[str], runner: Runner) -> Host | None:
    """A tool alone proves nothing, since build machines have SDKs too. It must also succeed."""
    if tool := find_tool(vendor.detect.tool, find_sdk(vendor, root)):
        output = runner.run([tool])
        host = other_vendor(name, vendor, tidied(output.text))._replace(source=vendor.detect.tool)
        failed = re.search(r"(?i)\bfail|\bno \w+ (were )?found", output.text) and not host.gpus
        hung = output.failure and output.status is None  # Without a device it would fail at once.
        if hung or (output.status == 0 and output.text.strip() and not failed):
            return host._replace(gpus=visible(host.gpus))
    if has_device_node(vendor, root):
        return Host(name, source="/dev")
    return Host(name, source="PCI") if vendor.detect.pci_id in pci else None


def _amd(declared: Mapping[str, Vendor], root: Path, runner: Runner) -> Host | None:
    nodes = root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")
    in_order = sorted(nodes, key=lambda node: node.parent.name.zfill(4))
    host, source = parse_text("\n".join(map(read_text, in_order)), declared), "KFD"
    if host and host.gpus:
        host = host._replace(gpus=visible(host.gpus, "ROCR_VISIBLE_DEVICES"))
    elif tool := find_tool("rocminfo", _rocm_root(declared, root)):
        host, source = parse_text(runner.run([tool]).text, declared), "rocminfo"
    if not host or not host.vendor:
        return None
    variable = "HIP" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA"
    gpus = visible(host.gpus, f"{variable}_VISIBLE_DEVICES")
    return host._replace(gpus=gpus, cpu_only=not gpus, source=source)


def _rocm_root(declared: Mapping[str, Vendor], root: Path) -> Path | None:
    return find_sdk(declared["rocm"], root) if "rocm" in declared else None


def _rocm_version(sdk: Path | None) -> str | None:
    found = re.match(r"\d+\.\d+", read_text(sdk / ".info/version")) if sdk else None
    return found[0] if found else None


def _sdk_toolkit(vendor: Vendor, root: Path, runner: Runner) -> str | None:
    sdk = find_sdk(vendor, root)
    if not vendor.toolkit_root or ("{sdk}" in vendor.toolkit_root and not sdk):
        return None
    return _toolkit_in(Path(vendor.toolkit_root.replace("{sdk}", str(sdk))), runner)


def _cuda_toolkit(root: Path, runner: Runner) -> str | None:
    nvcc = find_tool("nvcc")
    named = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [*named, nvcc and Path(nvcc).parent.parent, root / "usr/local/cuda"]
    return next(filter(None, (_toolkit_in(Path(at), runner) for at in folders if at)), None)


def _toolkit_in(folder: Path, runner: Runner) -> str | None:
    return toolkit_version(read_text(folder / "version.json")) or toolkit_version(
        runner.run([folder / "bin" / "nvcc", "--version"]).text
    )
