"""Read this machine's files and variables. Nothing is run, so this is quick and cannot hang."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..contract.gpu_apis import AMD_RUNTIME, library_stem
from ..contract.matrix import Vendor
from ..contract.text import read_text
from .known import cuda_of_driver, generation, imitators
from .model import Gpu, Host

# Displays, co-processors and accelerators. The same vendors also make network cards and bridges.
GPU_CLASSES = ("0x03", "0x0b40", "0x12")
LIBRARY_FOLDERS = (
    "usr/lib/wsl/lib",
    "usr/local/cuda/compat/lib",
    "usr/local/nvidia/lib64",
    f"usr/lib/{os.uname().machine}-linux-gnu",
    "usr/lib64",
    "usr/lib",
)
SDK_FOLDERS = ("lib", "lib64", "core/lib", "hip/lib")


def sdk_places(vendor: Vendor, root: Path) -> list[Path]:
    named = [Path(os.environ[name]) for name in vendor.detect.sdk_env if os.environ.get(name)]
    return [*named, *(root / folder.lstrip("/") for folder in vendor.detect.sdk_default)]


def find_sdk(vendor: Vendor, root: Path) -> Path | None:
    """HIP vendors share variables such as `ROCM_PATH`, so their SDK must have their runtime."""
    found = [folder for folder in sdk_places(vendor, root) if os.access(folder, os.X_OK)]
    stem = library_stem(vendor.runtime_library or AMD_RUNTIME)
    if stem != AMD_RUNTIME:
        found = [sdk for sdk in found if any(any(sdk.glob(f"{f}/{stem}*")) for f in SDK_FOLDERS)]
    return next(iter(found), None)


def library_path() -> list[Path]:
    return [Path(one) for one in re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", "")) if one]


def find_tool(tool: str | None, sdk: Path | None = None) -> str | None:
    if not tool:
        return None
    inside = [f"{sdk}/{tool}/bin", f"{sdk}/bin"] if sdk else []
    files = (f"{folder}/{tool}" for folder in [*os.get_exec_path(), *inside] if folder)
    return next((file for file in files if os.access(file, os.X_OK)), None)


def has_device_node(vendor: Vendor, root: Path) -> bool:
    return any(any(root.glob(pattern.lstrip("/"))) for pattern in vendor.detect.devices)


def pci_vendors(root: Path) -> set[str]:
    """The PCI vendor ids of the GPUs and accelerators."""
    return {
        read_text(device / "vendor").strip().removeprefix("0x")
        for device in root.glob("sys/bus/pci/devices/*")
        if read_text(device / "class").startswith(GPU_CLASSES)
    }


def libcuda(root: Path) -> Path | None:
    """The likely file behind `libcuda.so.1`. Its name ends in the version of its driver."""
    folders = [*library_path(), *(root / folder for folder in LIBRARY_FOLDERS)]
    files = (folder / "libcuda.so.1" for folder in folders)
    return next((file.resolve() for file in files if os.access(file, os.R_OK)), None)


def kernel_module_version(text: str) -> str | None:
    """The driver's version in `/proc/driver/nvidia/version`."""
    found = re.search(r"NVRM version:.{0,80}? ([0-9]{3,4}(?:\.[0-9]{1,4}){1,2})\b", text)
    return found[1] if found else None


def proc_host(root: Path) -> Host | None:
    """The NVIDIA host in `/proc`, with all its GPUs, visible or not."""
    driver = kernel_module_version(read_text(root / "proc/driver/nvidia/version"))
    if not driver:
        return None
    return Host("nvidia", driver, cuda_of_driver(driver), tuple(_proc_gpus(root)), source="/proc")


def all_hidden() -> bool:
    """Whether `CUDA_VISIBLE_DEVICES` hides every GPU, whichever there are."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
    return not listed[:1].isdigit() and not listed.startswith(("GPU-", "MIG-"))


def visible(gpus: Sequence[Gpu], variable: str = "CUDA_VISIBLE_DEVICES") -> tuple[Gpu, ...]:
    """The GPUs that `variable` lets through. As in CUDA, its first invalid entry ends the list."""
    if variable not in os.environ:
        return tuple(gpus)
    chosen: list[Gpu] = []
    for entry in map(str.strip, os.environ[variable].split(",")):
        named = [gpu for gpu in gpus if entry[4:] and (gpu.uuid or "").startswith(entry)]
        if entry.isdecimal() and int(entry) < len(gpus):
            chosen.append(gpus[int(entry)])
        elif len(named) == 1:
            chosen += named
        elif entry.startswith("MIG-") or (
            entry.startswith("GPU-") and not any(g.uuid for g in gpus)
        ):
            return tuple(gpus)  # It could be any of them.
        else:
            break
    return tuple(chosen)


def glance(declared: Mapping[str, Vendor], root: Path = Path("/")) -> Host | None:
    """The host, if files alone identify it. None means that the driver must be asked."""
    if all_hidden():
        return Host()
    for name, vendor in imitators(declared).items():
        if has_device_node(vendor, root):
            return Host(name)
        if find_tool(vendor.detect.tool, find_sdk(vendor, root)):
            return None
    host, library = proc_host(root), libcuda(root)
    if host is None:
        signs = (library, find_tool("nvidia-smi"), os.access(root / "dev/kfd", os.F_OK))
        return None if any(signs) else Host()
    in_step = library is not None and library.name == f"libcuda.so.{host.driver}"
    # All GPUs count, visible or not: /proc numbers them differently from CUDA.
    return host if in_step and host.gpus and all(gpu.arch for gpu in host.gpus) else None


def _proc_gpus(root: Path) -> Iterator[Gpu]:
    for folder in sorted(root.glob("proc/driver/nvidia/gpus/*")):
        lines = (line.partition(":") for line in read_text(folder / "information").splitlines())
        fields = {key: value.strip() for key, _, value in lines}
        name = fields.get("Model", "Unknown")
        yield Gpu(name, generation(name), fields.get("GPU UUID"))
