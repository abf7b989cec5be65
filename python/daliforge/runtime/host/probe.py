"""Recognise this machine: first the vendors that imitate others, then NVIDIA, then AMD."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..contract.matrix import Vendor
from ..contract.text import read_text
from ..diagnose.environment import has_rocm_torch
from .amd import kfd_host, showing
from .child import Runner
from .known import all_vendors, hip_vendors, imitators, is_like_a_server
from .model import BUILT_IN, NO_DRIVER, Host
from .nvidia import probe_nvidia
from .runtimes import sdk_release, with_runtimes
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
    if host.vendor in hip_vendors(declared):
        return _with_hip(host, declared, root, runner)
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
        # With cards of both makers, the user's choice of PyTorch says which are meant.
        amd = _amd(declared, root, runner) if has_rocm_torch() else None
        if amd and any(gpu.arch not in BUILT_IN for gpu in amd.gpus):
            return amd.noting("NVIDIA's GPUs were not considered, because PyTorch is for ROCm.")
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
    sdk = find_sdk(declared["rocm"], root) if "rocm" in declared else None
    return kfd_host(declared, root) or _rocminfo(declared, sdk, runner)


def _rocminfo(declared: Mapping[str, Vendor], sdk: Path | None, runner: Runner) -> Host | None:
    tool = find_tool("rocminfo", sdk)
    host = parse_text(runner.run([tool]).text, declared) if tool else None
    return (
        showing(Host(host.vendor, source="rocminfo"), host.gpus) if host and host.vendor else None
    )


def _with_hip(host: Host, declared: Mapping[str, Vendor], root: Path, runner: Runner) -> Host:
    """Add the runtimes, and the gfx targets, which other vendors' own tools do not print."""
    sdk = find_sdk(declared[host.vendor or ""], root)
    if host.vendor != "rocm" and not host.cpu_only:
        listed = _rocminfo(declared, sdk, runner) or kfd_host(declared, root)
        if listed:
            host = host._replace(gpus=listed.gpus, cpu_only=listed.cpu_only)
        elif all_hidden():
            host = host._replace(gpus=(), cpu_only=True)
    host = with_runtimes(host, declared, root)
    if host.runtimes:
        return host._replace(toolkit=host.runtimes[0].release)
    return host._replace(toolkit=sdk_release(sdk) if sdk else None)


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
