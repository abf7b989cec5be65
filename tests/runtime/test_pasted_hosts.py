"""`--host FILE`: each kind of text reads right, however it was pasted, and nothing crashes it."""

import json
import random

import pytest
from stand_in_hosts import kfd, nvcc, nvidia_smi, ppu_smi, proc_version, rocminfo, table

from daliforge.runtime.contract.errors import UsageError
from daliforge.runtime.contract.gpu_apis import GpuCode
from daliforge.runtime.contract.matrix import Detect, Vendor
from daliforge.runtime.diagnose.doctor import Report
from daliforge.runtime.diagnose.environment import Dali, Environment
from daliforge.runtime.diagnose.faults import InstallState
from daliforge.runtime.diagnose.fixes import Fix
from daliforge.runtime.diagnose.selection import select
from daliforge.runtime.host import Gpu, Host
from daliforge.runtime.host.file import LARGEST, parse_host
from daliforge.runtime.host.known import generation
from daliforge.runtime.host.model import driver_mismatch

HERE = Environment("3.12", "x86_64", "2.35")
V100 = nvidia_smi("580.65.06", "13.0", "Tesla V100-SXM2-32GB", "Tesla V100-SXM2-32GB")
OPEN_MODULE = proc_version("570.86.15", "Open Kernel Module for x86_64")
MISMATCH = (
    "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 570.9\n"
)

TEXTS = {
    "v100": V100,
    "h100": nvidia_smi("580.82.07", "13.0", "NVIDIA H100 80GB HBM3"),
    "mixed": nvidia_smi("580.82.07", "13.0", "NVIDIA L40S", "Tesla P40"),
    "two-hosts": V100 + nvidia_smi("470.82.01", "11.4", "Tesla T4"),
    "two-queries": "name, driver_version\nNVIDIA L4, 580.82.07\nNVIDIA L4, 535.104.12\n",
    "two-procs": proc_version("580.65.06") + proc_version("535.104.12"),
    "table-and-proc": V100 + proc_version("470.256.02"),
    "table-and-query": V100 + "driver_version, name\n535.104.12, NVIDIA L4\n",
    "table-and-no-cuda-field": V100 + table("Driver Version: 396.26", ["Tesla P100"]),
    "compat-and-its-proc": nvidia_smi("535.104.12", "13.0", "NVIDIA L4")
    + proc_version("535.104.12"),
    "two-sdks": ppu_smi("13.0") + ppu_smi("12.6"),
    "two-vendors": ppu_smi("13.0") + V100,
    "no-borders": nvidia_smi("580.65.06", "13.0", "Tesla V100-SXM2...").replace("|", "\t"),
    "bold": nvidia_smi("580.82.07", "13.0", "NVIDIA L4", "**Tesla V100-SXM2...**"),
    "lspci": proc_version("580.65.06") + "00:1e.0 3D controller: GP100GL [Tesla P100 PCIe 16GB]\n",
    "proc-model": proc_version("580.65.06") + "Model: \t Quadro M1200\nIRQ: 9\n",
    "collect-env": "GPU models and configuration: Tesla P4\nNvidia driver version: 580.65.06\n"
    "CPU family: 6\nModel: 85\n",
    "query-no-name": "compute_cap, memory.total [MiB], driver_version\n7.0, 16 MiB, 580.82.07\n",
    "cut-name-and-list": nvidia_smi("580.82.07", "13.0", "NVIDIA GeForce ...")
    + "GPU 0: NVIDIA GeForce GTX 1080 Ti (UUID: GPU-1)\n",
    "query-and-table": "name, driver_version\nNVIDIA L4, 580.82.07\n" + V100,
    "signed": f"Not the MetaX or Iluvatar node:\n{V100}\nThanks,\nXavier",
    "k80": nvidia_smi("470.82.01", "11.4", "Tesla K80"),
    "cuda10": nvidia_smi("418.67", "10.1", "Tesla T4"),
    "early-450": nvidia_smi("450.51.05", "11.0", "Tesla T4"),
    "compat": nvidia_smi("535.104.12", "13.0", "NVIDIA A100-SXM4-40GB"),
    "no-cuda-field": table("NVIDIA-SMI 352.39   Driver Version: 352.39", ["Tesla K40m"]),
    "wsl": table("NVIDIA-SMI 560.35.02  Driver Version: 560.94  CUDA Version: 12.6", ["RTX 4070"]),
    "kmd": table("NVIDIA-SMI 610.20  KMD Version: 610.21  CUDA UMD Version: 13.3", ["NVIDIA B300"]),
    "query": "name, compute_cap, driver_version\nNVIDIA Future, 12.0, 580.82.07\n",
    "list": proc_version("580.65.06") + "GPU 0: Tesla P100-PCIE-16GB (UUID: GPU-1)\n",
    "long-form": "Driver Version  : 550.54.15\nCUDA Version  : 12.4\n  Product Name  : NVIDIA A10",
    "proc": proc_version("470.256.02"),
    "proc-open": OPEN_MODULE,
    "mismatch": MISMATCH + OPEN_MODULE,
    "ppu": ppu_smi("12.6"),
    "ppu-sdk": ppu_smi("13.0") + nvcc("12.9"),
    "ppu-as-nvidia": nvidia_smi("580.65.06", "13.0", "ZW-M890P"),
    "iluvatar": table("IX-ML: 4.1.0  Driver Version: 4.1.0  CUDA Version: 10.2", ["MR-V100"]),
    "metax": table("MX-SMI 2.1.9   Kernel Mode Driver Version: 2.9.8", ["MetaX C500"]),
    "moore-threads": table("mthreads-gmi:1.14.0   Driver Version:2.7.0", ["MTT S4000"]),
    "jetson": table("NVIDIA-SMI 540.4  Driver Version: N/A  CUDA Version: 12.6", ["Orin (nvgpu)"]),
    "thor": nvidia_smi("580.00", "13.0", "NVIDIA Thor"),
    "thor-cuda12": nvidia_smi("570.00", "12.8", "NVIDIA Thor"),
    "query-blank-cell": "serial, name, fan [1/min], driver_version\n1, Tesla P4, , 580.82.07\n",
    "l4t": "# R35 (release), REVISION: 6.0, GCID: 1, BOARD: t186ref, EABI: aarch64\n",
}
# The vendor, driver, CUDA release and architectures in each text, and the target that is chosen.
READINGS = {
    "v100": ("nvidia", "580.65.06", "13.0", [70, 70], "cuda12-dali2.4.0"),
    "h100": ("nvidia", "580.82.07", "13.0", [90], "cuda13-dali2.4.0"),
    "mixed": ("nvidia", "580.82.07", "13.0", [89, 61], "cuda12-dali2.4.0"),
    "two-hosts": ("nvidia", "470.82.01", "11.4", [70, 70, 75], "cuda11-dali1.34.0"),
    "two-queries": ("nvidia", "535.104.12", "12.2", [89, 89], "cuda12-dali2.4.0"),
    "two-procs": ("nvidia", "535.104.12", "12.2", [], "cuda12-dali2.4.0"),
    "table-and-proc": ("nvidia", "470.256.02", "11.4", [70, 70], "cuda11-dali1.34.0"),
    "table-and-query": ("nvidia", "535.104.12", "12.2", [70, 70, 89], "cuda12-dali2.4.0"),
    "table-and-no-cuda-field": ("nvidia", "396.26", None, [70, 70, 60], None),
    "compat-and-its-proc": ("nvidia", "535.104.12", "13.0", [89], "cuda13-dali2.4.0"),
    "two-sdks": (None, None, None, [], None),
    "two-vendors": (None, None, None, [], None),
    "no-borders": ("nvidia", "580.65.06", "13.0", [70], "cuda12-dali2.4.0"),
    "bold": ("nvidia", "580.82.07", "13.0", [89, 70], "cuda12-dali2.4.0"),
    "lspci": ("nvidia", "580.65.06", "13.0", [60], "cuda12-dali2.4.0"),
    "proc-model": ("nvidia", "580.65.06", "13.0", [50], "cuda12-dali2.4.0"),
    "collect-env": ("nvidia", "580.65.06", "13.0", [61], "cuda12-dali2.4.0"),
    "query-no-name": ("nvidia", "580.82.07", "13.0", [70], "cuda12-dali2.4.0"),
    "cut-name-and-list": ("nvidia", "580.82.07", "13.0", [61], "cuda12-dali2.4.0"),
    "query-and-table": ("nvidia", "580.65.06", "13.0", [70, 70, 89], "cuda12-dali2.4.0"),
    "signed": ("nvidia", "580.65.06", "13.0", [70, 70], "cuda12-dali2.4.0"),
    "k80": ("nvidia", "470.82.01", "11.4", [37], "cuda11-dali1.34.0"),
    "cuda10": ("nvidia", "418.67", "10.1", [75], None),
    "early-450": ("nvidia", "450.51.05", "11.0", [75], None),
    "compat": ("nvidia", "535.104.12", "13.0", [80], "cuda13-dali2.4.0"),
    "no-cuda-field": ("nvidia", "352.39", None, [35], None),
    "wsl": ("nvidia", "560.94", "12.6", [89], "cuda12-dali2.4.0"),
    "kmd": ("nvidia", "610.21", "13.3", [103], "cuda13-dali2.4.0"),
    "query": ("nvidia", "580.82.07", "13.0", [120], "cuda13-dali2.4.0"),
    "list": ("nvidia", "580.65.06", "13.0", [60], "cuda12-dali2.4.0"),
    "long-form": ("nvidia", "550.54.15", "12.4", [86], "cuda12-dali2.4.0"),
    "proc": ("nvidia", "470.256.02", "11.4", [], "cuda11-dali1.34.0"),
    "proc-open": ("nvidia", "570.86.15", "12.8", [], "cuda12-dali2.4.0"),
    "mismatch": ("nvidia", "570.86.15", None, [], None),
    "ppu": ("ppu", "1.7.1-5e01aa", "12.6", [None], "ppu-cuda12-dali1.53.0"),
    "ppu-sdk": ("ppu", "1.7.1-5e01aa", "12.9", [None], "ppu-cuda12-dali1.53.0"),
    "ppu-as-nvidia": ("ppu", "580.65.06", "13.0", [None], "ppu-cuda13-dali1.53.0"),
    "iluvatar": ("iluvatar", "4.1.0", "10.2", [None], None),
    "metax": ("metax", "2.9.8", None, [None], None),
    "moore-threads": ("moore-threads", "2.7.0", None, [None], None),
    "jetson": ("jetson", None, "12.6", [87], None),
    "thor": ("nvidia", "580.00", "13.0", [110], "cuda13-dali2.4.0"),
    "thor-cuda12": ("jetson", "570.00", "12.8", [110], None),
    "query-blank-cell": ("nvidia", "580.82.07", "13.0", [61], "cuda12-dali2.4.0"),
    "l4t": ("jetson", "L4T 35.6.0", None, [], None),
}


def collect_env(torch, hip, *targets, label="ROCM"):
    gpus = "".join(f"\nGPU {at}: AMD Radeon ({one}:xnack-)" for at, one in enumerate(targets))
    return (
        f"PyTorch version: {torch}\nCUDA used to build PyTorch: N/A\n"
        f"{label} used to build PyTorch: {hip}\nGPU models and configuration: {gpus}\n"
        f"Nvidia driver version: Could not collect\nHIP runtime version: {hip}\n"
        "[pip3] amd-torch-device-gfx1030==2.13.0\nPYTORCH_ROCM_ARCH=gfx908;gfx90a;gfx1101\n"
    )


def amd_smi(rocm, *names):
    rows = (f"| 0000:0{at}:00.0 {name:>22} | 0 %  37 C |\n" for at, name in enumerate(names))
    return f"| AMD-SMI 26.2.0+021c  amdgpu version: 6.16.6  ROCm version: {rocm} |\n{''.join(rows)}"


def hsa(version, *targets):
    agents = rocminfo(*((target, "AMD Radeon") for target in targets))
    return f"Runtime Version:   {version}\nRuntime Ext Version:   1.14\n{agents}\n"


ROCM_SMI = "===== ROCm System Management Interface =====\n"
# Each text, the vendor and the gfx targets in it, and the platform that is chosen.
HIP_TEXTS = {
    "torch-7": (collect_env("2.8.0+rocm7.0.0", "7.0.51831", "gfx942"), "rocm gfx942", "rocm7"),
    "torch-10": (
        collect_env("2.13+rocm10.0.0", "7.15.2", "gfx950", label="HIP"),
        "rocm gfx950",
        "rocm7",
    ),
    "torch-5": (collect_env("2.2.0+rocm5.7", "5.7.31921", "gfx90a"), "rocm gfx90a", None),
    "torch-6-on-7": (
        collect_env("2.8.0+rocm6.4", "6.4.4", "gfx942") + amd_smi("7.1.1"),
        "rocm gfx942",
        "rocm6",
    ),
    "torch-7-on-6": (collect_env("2.9.0", "7.1.2") + hsa("1.14", "gfx90a"), "rocm gfx90a", "rocm7"),
    "torch-beside-nvidia": (collect_env("2.9.0", "7.1.2", "gfx942") + V100, "rocm gfx942", "rocm7"),
    "no-code": (collect_env("2.9.0", "7.1.2", "gfx942", "gfx1030"), "rocm gfx942 gfx1030", None),
    "rocminfo-6": (hsa("1.15", "gfx90a", "gfx942"), "rocm gfx90a gfx942", "rocm6"),
    "built-in": (hsa("1.18", "gfx1201", "gfx1036"), "rocm gfx1201 gfx1036", "rocm7"),
    "only-built-in": (hsa("1.18", "gfx1036"), "rocm gfx1036", None),
    "rocminfo-wsl": (hsa("1.1", "gfx942"), "rocm gfx942", None),
    "two-releases": (hsa("1.14", "gfx942") + hsa("1.18", "gfx942"), "rocm gfx942 gfx942", None),
    "kfd-hipconfig": (kfd(0) + kfd(90010) + "HIP version: 6.2.41133", "rocm gfx90a", "rocm6"),
    "kfd-of-one-major": (kfd(90500), "rocm gfx950", "rocm7"),
    "amd-smi": (amd_smi("6.4.3", "AMD Instinct MI300X VF"), "rocm gfx942", "rocm6"),
    "amd-smi-10": (amd_smi("10.0.0", "...Radeon AI PRO R9700"), "rocm gfx1201", "rocm7"),
    "amd-smi-11": (amd_smi("11.0.0", "AMD Instinct MI355X"), "rocm gfx950", None),
    "amd-smi-static": (
        "ASIC:\n  TARGET_GRAPHICS_VERSION: gfx1100\nROCm version: 7.2.0",
        "rocm gfx1100",
        "rocm7",
    ),
    "rocm-smi": (
        ROCM_SMI + "GPU[0]\t: GFX Version: \tgfx9010\nROCm version: 6.2",
        "rocm gfx90a",
        "rocm6",
    ),
    "rocm-smi-table": (ROCM_SMI + "0  2  0x74a1, 28851  41.0C\n", "rocm", None),
    "hygon": (rocminfo(("gfx936", "BW"), maker="HYGON"), "hygon gfx936", "hygon-rocm6"),
    "hygon-torch": (
        collect_env("2.5.1+das.opt1.dtk2504", "6.3.2", "gfx906"),
        "hygon gfx906",
        "hygon-rocm6",
    ),
}


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True)).encode()


PASTES = {
    "plain": str.encode,
    "prompt": lambda text: f"(base) me@node-3:~/dali$ sh facts.sh\n{text}\nme@node-3:~$ ".encode(),
    "indented": prefixed(" \t  "),
    "quoted": prefixed("> "),
    "fenced": lambda text: f"机器的输出如下:\n```text\n{text}\n```\nThanks".encode("gbk"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "double-spaced": lambda text: text.replace("\n", "\n\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-be"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "coloured": prefixed("\x1b[0;32m"),
}

LOGS = {
    "time-stamps": prefixed("2026-03-02 09:14:05,123 | INFO | "),
    "node-names": prefixed("a100-node: "),
    "docker-build": prefixed("#8 0.412 "),
    "escaped": lambda text: json.dumps(f"output:\n{text}").replace("\\t", " ").encode(),
}


def read(text, matrix):
    return parse_host(text.encode(), matrix.vendors, "host.txt").host


@pytest.mark.parametrize("name", TEXTS)
def test_each_kind_of_output_reads_right_in_every_paste(name, matrix):
    text, (*reading, target) = TEXTS[name], READINGS[name]
    for paste, encode in (PASTES | LOGS).items():
        host = parse_host(encode(text), matrix.vendors, "host.txt").host
        found = [host.vendor, host.driver, host.cuda, [gpu.arch for gpu in host.gpus]]
        assert found == reading, paste
        assert select(matrix, host, HERE).as_json()["variant"] == (target and f"{target}-cp312")


@pytest.mark.parametrize("name", HIP_TEXTS)
def test_a_hip_host_and_its_runtime_read_right_in_every_paste(name, matrix):
    text, reading, platform = HIP_TEXTS[name]
    for paste, encode in (PASTES | LOGS).items():
        host, _, torch = parse_host(encode(text), matrix.vendors, "host.txt")
        assert [host.vendor, *(gpu.arch for gpu in host.gpus)] == reading.split(), paste
        chosen = select(matrix, host, HERE._replace(torch=torch)).variant
        assert (chosen and chosen.platform) == platform, paste


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (hsa("1.1", "gfx942"), "does not tell which HIP runtime"),
        (HIP_TEXTS["two-releases"][0], "names ROCm 6 and 7, whose runtimes differ"),
        (hsa("1.15", "gfx942"), "ROCm 6 is inferred"),
        (kfd(90500), "runtime is not known. rocm7-dali2.4.0-cp312 needs libamdhip64.so.7."),
        (amd_smi("7.0.2", "AMD Radeon Graphics"), "gfx target of 'AMD Radeon Graphics'"),
        (amd_smi("5.7.1", "AMD Instinct MI210"), "Install ROCm 6 or ROCm 7, or build a variant"),
    ],
)
def test_what_is_unknown_or_inferred_of_a_hip_host_is_said(text, said, matrix):
    selection = select(matrix, read(text, matrix), HERE)
    assert said in " ".join([selection.reason, *selection.notes])


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("driver_version,compute_cap", "580.82.07, 7.0"),
        ("compute_cap,driver_version", "7.0, 580.82.07"),
    ],
)
def test_a_logged_query_without_a_header_is_read_by_its_command(columns, row, matrix):
    log = f"14:05.120 + nvidia-smi --query-gpu={columns} --format=csv,noheader\n14:05.340 {row}\n"
    host = read(log, matrix)
    assert (host.driver, [gpu.arch for gpu in host.gpus]) == ("580.82.07", [70])


def test_queries_of_one_column_are_read(matrix):
    host = read("driver_version\n580.82.07\n$ nvidia-smi -x\nname\nTesla P4\n$ exit\n", matrix)
    assert (host.driver, [gpu.arch for gpu in host.gpus]) == ("580.82.07", [61])


@pytest.mark.parametrize(
    ("line", "torch"),
    [
        ("CUDA used to build PyTorch: 12.4\nROCM used to build PyTorch: N/A", "cuda12"),
        ("CUDA used to build PyTorch: N/A\nROCM used to build PyTorch: 6.0.32830", "rocm6"),
        ("PyTorch version: 2.13.0+rocm10.0.0\nROCM used to build PyTorch: 7.15.26333", "rocm10"),
        ("ROCm SDK used to build PyTorch: 10.1.0\nHIP used to build PyTorch: 7.16.2", "rocm10"),
        ("torch==2.6.0+cu124", "cuda12"),
        ("PyTorch version: 2.6.0+cpu", None),
    ],
)
def test_pytorchs_runtime_is_read_from_the_text(line, torch, matrix):
    assert parse_host(f"{line}\n{TEXTS['h100']}".encode(), matrix.vendors, "x").torch == torch


def test_a_table_cut_anywhere_after_a_name_never_puts_cuda_13_on_a_v100(matrix):
    for end in range(V100.index("V100") + 4, len(V100)):
        selection = select(matrix, read(V100[:end], matrix), HERE)
        assert selection.variant.major == 12, V100[:end]
        assert any("cut off" in note for note in selection.notes) != ("Processes" in V100[:end])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MISMATCH, "libraries (570.9) do not match the loaded kernel module,"),
        ("NVIDIA-SMI has failed because it couldn't communicate", "No NVIDIA driver is running"),
        ("bash: nvidia-smi: command not found", "command not found"),
        ("No devices were found", "No devices were found"),
        ("Failed to initialize NVML: Unknown Error", "Unknown Error"),
        ("ROCk module is NOT loaded, possibly no GPU devices", "NOT loaded"),
        (nvcc("12.4"), "toolkit 12.4, but no driver or GPU"),
        ('{"cuda": {"version": "12.9.1"}, "nvidia_driver": {"version": "575.57"}}', "toolkit 12.9"),
        (kfd(0, vendor_id=0), "no GPU, only CPUs"),
        (V100[V100.index("| GPU") :], "no driver version"),
        (TEXTS["two-sdks"], "machines with SDKs for CUDA 12.6 and 13.0"),
        (TEXTS["two-vendors"], "two vendors, ppu and NVIDIA (Tesla V100-SXM2-32GB)"),
        ("| NVIDIA-SMI 58", "cut off"),
    ],
)
def test_a_failure_or_too_little_text_names_the_cause_and_chooses_nothing(text, cause, matrix):
    with_dali = HERE._replace(dali=Dali("nvidia-dali-cuda120", "2.4.0", "12.9"), torch="cuda12")
    selection = select(matrix, read(text, matrix), with_dali)
    assert selection.variant is None
    assert cause in selection.reason


@pytest.mark.parametrize("name", ["NVIDIA GeForce ...", "NVIDIA Z9000"])
def test_a_name_of_unknown_generation_is_pointed_out(name, matrix):
    selection = select(matrix, read(nvidia_smi("580.82.07", "13.0", name), matrix), HERE)
    assert selection.variant.major == 13
    assert any(f"Could not tell the generation of {name!r}" in note for note in selection.notes)


def test_names_that_are_easily_confused():
    names = {
        30: ["GeForce GTX 680", "GeForce GTX 780M", "Quadro K2100M", "GeForce GT 750M"],
        35: ["GeForce GTX TITAN Black", "GeForce 920M", "Quadro K6000"],
        50: ["GeForce GTX 960M", "GeForce 920MX", "Quadro M2000M", "Quadro M620", "Quadro K620"],
        52: [
            "GeForce GTX TITAN X",
            "GeForce GTX 960",
            "GeForce GTX 965M",
            "Quadro M2000",
            "Quadro M2200",
        ],
        60: ["Quadro GP100"],
        61: [
            "Quadro P1000",
            "TITAN Xp",
            "GeForce GTX 1080 Ti",
            "GeForce MX150",
            "GeForce GTX 108...",
            "NVIDIA TITAN X ...",
            "GTX1070",
        ],
        70: ["NVIDIA TITAN V", "GRID V100DX-16Q", "Tesla PG503-216", "Tesla_V100"],
        75: [
            "Quadro RTX 6000",
            "Quadro RTX 5000",
            "Quadro RTX 4000",
            "NVIDIA T1000",
            "GRID RTX6000-24Q",
            "GeForce GTX 1660 Ti",
        ],
        80: ["NVIDIA A100 80GB PCIe", "NVIDIA A800-SXM4-80GB", "NVIDIA A30"],
        86: ["NVIDIA RTX A6000", "NVIDIA A10G", "NVIDIA RTX A1000"],
        89: [
            "NVIDIA RTX 6000 Ada Generation",
            "NVIDIA RTX 6000 Ada Gene...",
            "NVIDIA RTX 5000 Ada",
            "NVIDIA L4",
        ],
        90: ["NVIDIA H20", "NVIDIA GH200 480GB"],
        100: ["NVIDIA GB200"],
        120: ["NVIDIA RTX PRO 6000 Blac...", "NVIDIA GeForce RTX 5080"],
        121: ["NVIDIA GB10"],
        None: ["NVIDIA A10...", "NVIDIA GeForce RTX ..."],
    }
    expected = {name: arch for arch in names for name in names[arch]}
    assert {name: generation(name) for name in expected} == expected


def test_a_projects_own_vendor_is_recognised_and_replaces_a_known_one(matrix):
    vendors = {
        "acme": Vendor("Acme", Detect(tool="acme-smi")),
        "corex": Vendor("CoreX", Detect(tool="ixsmi")),
    }
    acme = table("ACME-SMI 3.1   Driver Version: 600.1   CUDA Version: 12.2", ["Rocket"])
    own = matrix._replace(vendors=vendors)
    assert read(acme, own)[:3] == ("acme", "600.1", "12.2")
    assert read(TEXTS["iluvatar"], own).vendor == "corex"


def report(matrix):
    host = Host("nvidia", "580.82.07", "13.0", (Gpu("NVIDIA H100", 90),))
    dali = Dali("nvidia-dali-cuda120", "1.53.0+slim.sm90", "12.9", slim=GpuCode((90,)))
    there = Environment("3.10", "aarch64", "2.31", dali, "cuda13")
    document = Report(InstallState(matrix, there, host, None), [], Fix(None, ())).as_json()
    return json.dumps(document, indent=2)


@pytest.mark.parametrize("paste", PASTES)
def test_a_doctors_report_brings_that_machines_python_and_dali(paste, matrix):
    host, there, _ = parse_host(PASTES[paste](report(matrix)), matrix.vendors, "node.json")
    assert there.processor == "aarch64"
    assert select(matrix, host, there).variant.id == "cuda12-dali1.53.0-cp310"


def test_a_doctors_report_keeps_the_drivers_problem_under_its_released_keys(matrix):
    host = Host("nvidia", "580.82.07", trouble=driver_mismatch())
    document = Report(InstallState(matrix, HERE, host, None), [], Fix(None, ())).as_json()
    assert document["host"]["trouble"]["cure"] == host.trouble.fix
    assert read(json.dumps(document), matrix) == host._replace(source="host.txt")


def test_reports_of_several_tasks_must_agree(matrix):
    one = report(matrix)
    assert read(f"{one}\n{one}", matrix) == read(one, matrix)
    with pytest.raises(UsageError, match="reports of machines that differ"):
        read(one + one.replace('"arch": 90', '"arch": 70'), matrix)


def test_what_is_no_host_is_refused_by_name(matrix):
    whole = report(matrix)
    for text, message in [
        ("", "is empty"),
        ("total 4\n-rw-r--r-- notes.txt\n", "describes no host"),
        (whole[:300], "not a complete report"),
        (whole.replace('"format": 1', '"format": 2'), "has format 2"),
        (whole.replace('"3.10"', "3.1"), "environment.python is missing or has the wrong type"),
        (V100 + " " * LARGEST, "larger than 1 MiB"),
    ]:
        with pytest.raises(UsageError, match=f"host.txt .*{message}"):
            read(text, matrix)


def outcome(raw, matrix):
    try:
        host, there, _ = parse_host(raw, matrix.vendors, "fuzz")
    except UsageError:
        return "refused"
    selection = select(matrix, host, there or HERE)
    json.dumps(selection.as_json())
    assert selection.variant is None or host.vendor in (None, selection.variant.vendor)
    return "chose" if selection.variant else "chose nothing"


@pytest.mark.slow
def test_mutated_text_gives_a_choice_or_a_clear_refusal(matrix):
    """3,000 seeded mutations, each under 16 KiB."""
    chance = random.Random(4)
    texts = [*TEXTS.values(), *(text for text, _, _ in HIP_TEXTS.values())]
    seeds = [text.encode() for text in texts] + [report(matrix).encode()] * 10
    pieces = [
        b"|",
        b"\n",
        b"\0",
        b'"',
        b",",
        b".",
        b"9" * 5000,
        b"null",
        b"[]",
        "٣²".encode(),
        b"\xff",
    ]
    outcomes = set()
    for _ in range(3000):
        raw = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(raw) + 1)
            piece = chance.choice([*pieces, chance.choice(seeds)[-chance.randrange(300) :], b""])
            raw[at : at + chance.choice([0, 1, 4, 60])] = piece
        outcomes.add(outcome(bytes(raw[: 16 << 10]), matrix))
    assert outcomes == {"refused", "chose", "chose nothing"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", [b" ", b"| 0 A", b"NVRM version: ", b'{"host":[', b'name,"\n', b"{ "]
)
def test_the_largest_file_of_one_repeated_piece_is_refused_or_chooses_nothing(unit, matrix):
    assert outcome(unit * (LARGEST // len(unit)), matrix) != "chose"
