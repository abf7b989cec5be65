"""Read a host from the output of vendors' tools, as run here or as pasted from elsewhere."""

import csv
import re
from collections.abc import Iterator, Mapping

from ..matrix import Vendor
from ..versions import numbers
from .known import VENDORS, all_vendors, cuda_of_driver, generation, marked_vendor, vendor_name
from .model import NO_DRIVER, Gpu, Host, Trouble, driver_mismatch
from .signs import kernel_module_version

LONGEST_LINE = 4096
RELEASE = r"([0-9]{1,3}\.[0-9]{1,2})\b"
DRIVER = r"([0-9]{1,4}\.[0-9][\w.-]{0,30})"
GFX = r"gfx[0-9a-f]{3,4}\b"
TOOL_FAILED = (
    r"Failed to initialize (?:NVML|HGML)\b.*|No devices (?:were )?found|No PPUs? (?:were )?found"
    r"|Unable to determine the device handle.*|NVIDIA-SMI couldn.t find libnvidia-ml.*"
    r"|ROCk module is NOT (?:loaded|live).*|Unable to open /dev/kfd.*|HSA_STATUS_ERROR\w*"
    r"|(?:nvidia-smi|ppu-smi|rocminfo)\W{0,3} (?:command )?not found"
    r"|command not found: (?:nvidia-smi|ppu-smi|rocminfo)"
    r"|/proc/driver/nvidia/version: No such file.*|(?i:PPU-SMI has failed).*"
)


def parse_text(text: str, declared: Mapping[str, Vendor]) -> Host | None:
    """The host that `text` describes, or None if it is no output that is known here."""
    text = tidied(text)
    vendor = _own_vendor(text, declared) or marked_vendor(text)
    if vendor:
        host: Host | None = other_vendor(vendor_name(vendor, declared), text)
    else:
        host = _nvidia(text) or _amd(text, declared) or _failure(text) or _without_gpu(text)
    return host._replace(toolkit=toolkit_version(text)) if host else None


def other_vendor(vendor: str, text: str) -> Host:
    """A host of a vendor whose tools imitate NVIDIA's or AMD's."""
    tegra = re.search(r"\bR(\d{1,3}) \(release\), REVISION: ([\d.]{1,9})", text)
    driver = _first(rf"Driver Version ?: ?{DRIVER}", text)
    # Names such as BI-V100 have nothing to do with NVIDIA's generations.
    listed = (gpu if vendor == "jetson" else Gpu(gpu.name) for gpu in _listed_gpus(text))
    gpus = tuple(listed) or tuple(_agents(text)) or kfd_gpus(text)
    cuda = _first(rf"(?:HGGC|CUDA) Version ?: ?{RELEASE}", text)
    return Host(
        vendor=vendor,
        driver=f"L4T {tegra[1]}.{tegra[2]}" if tegra else driver,
        cuda=(vendor == "ppu" and toolkit_version(text)) or cuda,
        gpus=gpus,
    )


def toolkit_version(text: str) -> str | None:
    """The CUDA release in `nvcc --version` or in a toolkit's `version.json`."""
    in_json = rf'"cuda" ?:\s?\{{[^{{}}]{{0,200}}"version" ?: ?"{RELEASE}'
    return _first(rf"Cuda compilation tools, release {RELEASE}", text) or _first(
        in_json, " ".join(text.split())
    )


def kfd_gpus(text: str) -> tuple[Gpu, ...]:
    """The GPUs in KFD `properties` files. CPU nodes have target version 0."""
    targets = map(int, re.findall(r"\bgfx_target_version +([0-9]{1,6})\b", text))
    names = (f"gfx{at // 10000}{at // 100 % 100:x}{at % 100:x}" for at in targets if at)
    return tuple(Gpu(name, name) for name in names)


def queried_gpus(text: str) -> tuple[Gpu, ...]:
    """The GPUs in `nvidia-smi --query-gpu=... --format=csv`, whatever the order of its columns."""
    gpus = []
    for row in _csv_rows(text):
        capability = re.fullmatch(r"([0-9]{1,2})\.([0-9])", row.get("compute_cap", ""))
        arch = int(capability[1] + capability[2]) if capability else generation(row["name"])
        gpus.append(Gpu(row["name"], arch, row.get("uuid")))
    return tuple(gpus)


def tidied(text: str) -> str:
    """Without colours, drawn borders, Markdown's escapes and runs of blanks."""
    text = re.sub(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|[\u200b\ufeff\0]|\\(?=[|_-])", "", text)
    lines = (" ".join(line.split())[:LONGEST_LINE] for line in text.splitlines())
    return re.sub("[│┃║]", "|", "\n".join(lines))


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def _oldest(pattern: str, text: str) -> str | None:
    """Text from several machines must be read for the one that runs least."""
    return min(re.findall(pattern, text), key=numbers, default=None)


def _own_vendor(text: str, declared: Mapping[str, Vendor]) -> str | None:
    """A vendor that the project added, if its tool names itself at the start of a line or cell."""
    for name, vendor in all_vendors(declared).items():
        if name not in VENDORS and vendor.tool:
            title = (
                rf"(?im)(?:^|\| ?){re.escape(vendor.tool)}:? v?\d|[$#] {re.escape(vendor.tool)}$"
            )
            if re.search(title, text):
                return name
    return None


def _nvidia(text: str) -> Host | None:
    modules = filter(None, map(kernel_module_version, text.splitlines()))
    module = min(modules, key=numbers, default=None)
    if re.search(r"(?i)Driver/library version mismatch|NVRM: API mismatch", text):
        trouble = driver_mismatch(_first(rf"NVML library version: {DRIVER}", text), module)
        return Host("nvidia", module, trouble=trouble)
    gpus = _listed_gpus(text, queried_gpus(text))
    tool = _first(rf"NVIDIA-SMI (?:version : )?{DRIVER}", text)
    cuda = _oldest(rf"CUDA (?:UMD )?Version ?: ?{RELEASE}", text)
    queried = " ".join(row.get("driver_version", "") for row in _csv_rows(text))
    driver = (
        _oldest(r"(?:Driver|DRIVER|KMD) [Vv]ersion ?: ?([0-9]{3,4}\.[0-9.]{1,9})", text)
        or _oldest(DRIVER, queried)
        or module
        or tool
    )
    if not (driver or cuda or any(gpu.arch or "NVIDIA" in gpu.name for gpu in gpus)):
        return None
    host = Host("nvidia", driver, cuda or cuda_of_driver(driver), gpus)
    if not driver and not cuda:
        cause = "The text names GPUs, but no driver version."
        cure = "Include the first lines of nvidia-smi's table."
        return host._replace(trouble=Trouble("too-little", cause, cure))
    if any(_table_names(text)) and "Processes" not in text:
        host = host.noting("The table is cut off; GPUs below the cut could not count.")
    if host.cuda and not cuda:
        return host.noting(f"CUDA {host.cuda} is inferred from the driver's version.")
    return host


def _amd(text: str, declared: Mapping[str, Vendor]) -> Host | None:
    gpus = tuple(_agents(text)) or kfd_gpus(text)
    vendor = "hygon" if re.search(r"(?m)\bvendor_id 7572$", text) else "rocm"
    return Host(vendor_name(vendor, declared), gpus=gpus) if gpus else None


def _failure(text: str) -> Host | None:
    if re.search(r"NVIDIA-SMI has failed|Failed to initialize NVML: Driver Not Loaded", text):
        return Host(trouble=NO_DRIVER)
    if said := re.search(TOOL_FAILED, text):
        cause = f"The tool found no usable GPU or driver: {said[0][:200].rstrip('.')}."
        cure = "Install or load the driver, and give the container or user access to the device."
        return Host(trouble=Trouble("no-driver", cause, cure))
    return None


def _without_gpu(text: str) -> Host | None:
    if toolkit := toolkit_version(text):
        cause = f"The text shows CUDA toolkit {toolkit}, which says nothing of driver or GPU."
    elif re.search(r"gfx_target_version|HSA Agents|ROCk module", text):
        cause = "The text lists no GPU, only processors."
    elif "NVIDIA-SMI" in text or "NVRM version" in text:
        cause = "The text is cut off before the driver's version."
    else:
        return None
    cure = "Give the whole output of nvidia-smi, ppu-smi or rocminfo on that machine."
    return Host(trouble=Trouble("too-little", cause, cure))


def _listed_gpus(text: str, queried: tuple[Gpu, ...] = ()) -> tuple[Gpu, ...]:
    """From a table, and from `nvidia-smi -L`, `-q` or `/proc`.

    Several of these may list the same GPUs. The one that tells most is taken, and from the others
    any generation that it lacks.
    """
    in_lines = re.findall(
        r"(?m)(?:\bGPU \d{1,3}|Product Name ?|^\W{0,4}Model): ([^\n]{1,80}?)(?: \(UUID.*)?$", text
    )
    by_name = (
        tuple(Gpu(name, generation(name)) for name in names)
        for names in (_table_names(text), in_lines)
    )
    lists = [gpus for gpus in (queried, *by_name) if gpus]
    best = max(lists, key=lambda gpus: sum(gpu.arch is not None for gpu in gpus), default=())
    counted = {None, *(gpu.arch for gpu in best)}
    others = {gpu.arch: gpu for gpus in lists for gpu in gpus if gpu.arch not in counted}
    return (*best, *others.values())


def _table_names(text: str) -> Iterator[str]:
    """A GPU's row starts with its index and name, and its next cell with a bus id."""
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        for cell, following in zip(cells[1:], [*cells[2:], None], strict=False):
            if row := re.fullmatch(r"[0-9]{1,3} (?!N/A)([A-Za-z].{0,79})", cell):
                name = re.sub(r" (?:On|Off|N/A|WDDM|TCC|MCDM)$", "", row[1])
                on_bus = re.match(r"[0-9A-Fa-f]{4,8}:|N/A", following or "")
                if on_bus or generation(name):
                    yield name


def _csv_rows(text: str) -> Iterator[dict[str, str]]:
    columns: list[str] = []
    for line in text.splitlines():
        if "," not in line:
            continue
        cells = [cell.strip("> ") for cell in next(csv.reader([line], skipinitialspace=True))]
        if "name" in cells and "--query" not in line:
            columns = cells
        elif asked := _first(r"--query-gpu[= ]([\w.,]+)", line):
            columns = asked.replace("gpu_", "").split(",")
        elif "name" in columns and len(cells) == len(columns):
            yield dict(zip(columns, cells, strict=True))


def _agents(text: str) -> Iterator[Gpu]:
    """The GPUs in `rocminfo`. Its CPU agents have no `gfx` name."""
    agents = rf"(?<!Marketing )\bName: ({GFX})(?:\n.*Uuid.*)?(?:\n.*Marketing Name: (.+))?"
    found = re.findall(agents, re.sub(r"\n+", "\n", text))
    found = found or [(arch, "") for arch in re.findall(rf"amdhsa--({GFX})", text)]
    return (Gpu(name or arch, arch) for arch, name in found)
