"""Read a host from the output of vendors' tools, as run here or as pasted from elsewhere."""

import re
from collections.abc import Mapping

from ..contract.gpu_apis import ROCM
from ..contract.matrix import Vendor
from ..contract.versions import major_of, numbers
from .amd import amd_host, listed_targets, named_targets, smi_host
from .known import (
    VENDORS,
    all_vendors,
    cuda_of_driver,
    imitators,
    is_like_a_server,
    marked_vendor,
)
from .listings import csv_rows, listed_gpus, mentioned_gpus, queried_gpus, table_names
from .model import NO_DRIVER, Gpu, Host, Problem, driver_mismatch
from .sysfs import kernel_module_version

LONGEST_LINE = 4096
RELEASE = r"([0-9]{1,3}\.[0-9]{1,2})\b"
DRIVER = r"([0-9]{1,4}\.[0-9][\w.-]{0,30})"
CUDA = rf"CUDA (?:UMD )?Version ?: ?{RELEASE}"
TOOL_FAILED = (
    r"Failed to initialize [A-Z]{2}ML\b.*|No (?:devices|[A-Z]PUs?) (?:were )?found"
    r"|Unable to determine the device handle.*|NVIDIA-SMI couldn.t find libnvidia-ml.*"
    r"|ROCk module is NOT (?:loaded|live).*|Unable to open /dev/kfd.*|HSA_STATUS_ERROR\w*"
    r"|/proc/driver/nvidia/version: No such file.*|(?i:\b[A-Z]{2,9}-SMI has failed).*"
)


def parse_text(text: str, declared: Mapping[str, Vendor]) -> Host | None:
    """The host that `text` describes, or None if it is not the output of a known tool."""
    text = _unescaped(text)
    vendor = _own_vendor(text, declared) or marked_vendor(text, declared)
    if vendor == "jetson" and (nvidia := _nvidia(text)) and is_like_a_server(nvidia):
        vendor = None
    if vendor:
        host: Host | None = other_vendor(vendor, all_vendors(declared)[vendor], text)
        if differ := _differences(vendor, declared, text):
            fix = "No variant runs on all of them. Choose for each kind of machine separately."
            cause = f"The text describes machines with {differ}."
            host = Host(trouble=Problem("mixed", cause, fix))
    else:
        named = amd_host(text, named_targets(text), declared)
        amd = amd_host(text, listed_targets(text), declared)
        if (amd or named) and (torch_build(text) or "").startswith(ROCM.name):
            return amd or named  # Even if the machine has NVIDIA's driver too.
        host = (
            _nvidia(text)
            or amd
            or _failure(text, declared)
            or named
            or smi_host(text)
            or _without_gpu(text)
        )
    if host and host.vendor != "rocm":
        return host._replace(toolkit=toolkit_version(text))
    return host


def other_vendor(name: str, vendor: Vendor, text: str) -> Host:
    """A host of a vendor whose tools imitate NVIDIA's or AMD's."""
    tegra = re.search(r"\bR(\d{1,3}) \(release\), REVISION: ([\d.]{1,9})", text)
    driver = _first(rf"Driver Version ?: ?{DRIVER}", text)
    # Names such as BI-V100 have nothing to do with NVIDIA's generations.
    listed = (gpu if name == "jetson" else Gpu(gpu.name) for gpu in listed_gpus(text))
    gpus = tuple(listed) or listed_targets(text)
    if vendor.runtime_library:
        gpus = listed_targets(text) or named_targets(text) or gpus
    cuda = _first(rf"(?:{_version_label(vendor)}|CUDA Version) ?: ?{RELEASE}", text)
    return Host(
        vendor=name,
        driver=f"L4T {tegra[1]}.{tegra[2]}" if tegra else driver,
        cuda=(vendor.toolkit_root and toolkit_version(text)) or cuda,
        gpus=gpus,
    )


def toolkit_version(text: str) -> str | None:
    """The CUDA release in `nvcc --version` or in a toolkit's `version.json`."""
    in_json = rf'"cuda" ?:\s?\{{[^{{}}]{{0,200}}"version" ?: ?"{RELEASE}'
    return _first(rf"Cuda compilation tools, release {RELEASE}", text) or _first(
        in_json, " ".join(text.split())
    )


def torch_build(text: str) -> str | None:
    """What PyTorch was built for, by `torch.utils.collect_env` or by its version's suffix."""
    text = _unescaped(text)
    used = r" used to build PyTorch ?: ?([0-9]{1,2})\."
    suffix = r"(?:py)?torch(?: version)?[ :=-]{1,3}[\w.]{1,30}\+"
    signs = (
        ("cuda", f"CUDA{used}"),
        ("rocm", f"ROCm SDK{used}"),
        ("rocm", rf"{suffix}rocm(\d{{1,2}})\."),
        ("rocm", f"(?:HIP|ROCM){used}"),  # Both give HIP's version, which is 7 in ROCm 10.
        ("cuda", rf"{suffix}cu(\d\d)\d\b"),
    )
    majors = ((api, _first(rf"(?i)\b{sign}", text)) for api, sign in signs)
    return next((f"{api}{major}" for api, major in majors if major), None)


def tidied(text: str) -> str:
    """`text` without colours, drawn borders, Markdown's marks and runs of blanks."""
    text = re.sub(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|[\u200b\ufeff\0]|\\(?=[|_-])|\*\*|`", "", text)
    lines = (" ".join(line.split())[:LONGEST_LINE] for line in text.splitlines())
    return re.sub("[│┃║]", "|", "\n".join(lines))


def _unescaped(text: str) -> str:
    """Logs in JSON escape their line ends."""
    return tidied(re.sub(r"(?:\\r)?\\n", "\n", text))


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def _oldest(pattern: str, text: str) -> str | None:
    """The oldest version, because text from several machines must be judged by the weakest."""
    return min(re.findall(pattern, text), key=numbers, default=None)


def _version_label(vendor: Vendor) -> str:
    return re.escape(vendor.detect.version_label or "CUDA Version")


def _own_vendor(text: str, declared: Mapping[str, Vendor]) -> str | None:
    """A declared vendor without marks, if its tool names itself at the start of a line or cell."""
    for name, vendor in imitators(declared).items():
        if name not in VENDORS and vendor.detect.tool and not declared[name].detect.marks:
            tool = re.escape(vendor.detect.tool)
            if re.search(rf"(?im)(?:^|\| ?){tool}:? v?\d|[$#] {tool}$", text):
                return name
    return None


def _differences(name: str, declared: Mapping[str, Vendor], text: str) -> str | None:
    """What keeps the machines in another vendor's text from sharing a variant."""
    others = (gpu.name for gpu in listed_gpus(text) if not marked_vendor(gpu.name, declared))
    if name != "jetson" and (nvidias := mentioned_gpus("\n".join(others))):
        return f"GPUs of two vendors, {name} and NVIDIA ({nvidias[0].name})"
    vendor = all_vendors(declared)[name]
    sdks = re.findall(rf"Cuda compilation tools, release {RELEASE}", text)
    stated = re.findall(rf"{_version_label(vendor)} ?: ?{RELEASE}", text)
    releases = sorted(set(sdks or stated), key=numbers)
    if vendor.toolkit_root and len(set(map(major_of, releases))) > 1:
        return f"SDKs for CUDA {' and '.join(releases)}"
    return None


def _nvidia(text: str) -> Host | None:
    modules = list(filter(None, map(kernel_module_version, text.splitlines())))
    module = min(modules, key=numbers, default=None)
    if re.search(r"(?i)Driver/library version mismatch|NVRM: API mismatch", text):
        trouble = driver_mismatch(_first(rf"NVML library version: {DRIVER}", text), module)
        return Host("nvidia", module, trouble=trouble)
    gpus = listed_gpus(text, queried_gpus(text))
    driver, cuda = _weakest_driver(text, modules)
    if not (driver or cuda or any(gpu.arch or "NVIDIA" in gpu.name for gpu in gpus)):
        return None
    if not any(gpu.arch for gpu in gpus):
        gpus += mentioned_gpus(text)
    host = Host("nvidia", driver, cuda or cuda_of_driver(driver), gpus)
    if not driver and not cuda:
        cause = "The text names GPUs, but no driver version."
        fix = "Include the first lines of nvidia-smi's table."
        return host._replace(trouble=Problem("too-little", cause, fix))
    if any(table_names(text)) and "Processes" not in text:
        host = host.noting("The table is cut off; any GPUs below the cut were not considered.")
    if host.cuda and not cuda:
        return host.noting(f"CUDA {host.cuda} is inferred from the driver's version.")
    return host


def _weakest_driver(text: str, modules: list[str]) -> tuple[str | None, str | None]:
    """The oldest driver from any tool, and the oldest CUDA release that the text states.

    That release is None if another driver, for which none is stated, supports only an older one.
    """
    _, *parts = re.split(r"(?i)(?:Driver|KMD) Version ?: ?([0-9]{3,4}\.[0-9.]{1,9})", text)
    labelled = list(zip(parts[::2], parts[1::2], strict=True))
    queried = " ".join(row.get("driver_version", "").rpartition(" ")[2] for row in csv_rows(text))
    drivers = {*parts[::2], *re.findall(DRIVER, queried), *modules}
    tool = _first(rf"NVIDIA-SMI (?:version : )?{DRIVER}", text)
    cuda = _oldest(CUDA, text)
    # A stated release may exceed its driver's own, through cuda-compat.
    unstated = drivers - {driver for driver, after in labelled if re.search(CUDA, after)}
    if cuda and any(numbers(cuda_of_driver(one) or "") < numbers(cuda) for one in unstated):
        cuda = None
    return min(drivers, key=numbers, default=tool), cuda


def _failure(text: str, declared: Mapping[str, Vendor]) -> Host | None:
    if re.search(r"NVIDIA-SMI has failed|Failed to initialize NVML: Driver Not Loaded", text):
        return Host(trouble=NO_DRIVER)
    tools = "|".join(re.escape(one.detect.tool) for one in declared.values() if one.detect.tool)
    absent = rf"(?:{tools})\W{{0,3}} (?:command )?not found|command not found: (?:{tools})"
    if said := re.search(f"{TOOL_FAILED}|{absent}", text):
        cause = f"The tool found no usable GPU or driver: {said[0][:200].rstrip('.')}."
        fix = "Install or load the driver, and give the container or user access to the device."
        return Host(trouble=Problem("no-driver", cause, fix))
    return None


def _without_gpu(text: str) -> Host | None:
    if toolkit := toolkit_version(text):
        cause = f"The text shows CUDA toolkit {toolkit}, but no driver or GPU."
    elif re.search(r"gfx_target_version|HSA Agents|ROCk module", text):
        cause = "The text lists no GPU, only CPUs."
    elif "NVIDIA-SMI" in text or "NVRM version" in text:
        cause = "The text is cut off before the driver's version."
    else:
        return None
    fix = "Give the whole output of nvidia-smi, ppu-smi or rocminfo on that machine."
    return Host(trouble=Problem("too-little", cause, fix))
