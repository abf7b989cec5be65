"""Stand-ins for GPU hosts: what their tools print, and a driver that says what it is told."""

import shlex
from pathlib import Path

from support import run

RULE = "+" + "-" * 41 + "+" + "-" * 24 + "+" + "-" * 22 + "+"


def table(title, names, mode="Off"):
    """The layout that nvidia-smi and its imitators share, with a list of processes below."""
    lines = ["Mon Mar  2 09:14:05 2026", RULE, f"| {title:<87} |", RULE]
    lines += [f"| {'GPU  Name                 Persistence-M':<39} | {'Bus-Id':<22} | {'ECC':>20} |"]
    for index, name in enumerate(names):
        bus = f"00000000:{index + 0x1A:02X}:00.0 Off"
        lines += [f"| {index:>3}  {name:<29} {mode:>4} | {bus:>22} | {0:>20} |"]
        lines += [f"| {'31%   41C    P0      61W /  300W':<39} | {'3MiB / 32768MiB':>22} |", RULE]
    lines += ["| Processes: |", "|    0   N/A  N/A      4711      C   /opt/A100/train    300MiB |"]
    return "\n".join([*lines, RULE, ""])


def nvidia_smi(driver, cuda, *names):
    return table(
        f"NVIDIA-SMI {driver}      Driver Version: {driver}      CUDA Version: {cuda}", names
    )


def ppu_smi(hggc, *names):
    title = f"PPU-SMI 1.22     Driver Version: 1.7.1-5e01aa  HGGC Version: {hggc}"
    return table(title, names or ["PPU-ZW810E"], mode="N/A")


def nvcc(release):
    return f"nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release {release}, V1\n"


def proc_version(driver, kind="x86_64 Kernel Module"):
    return f"NVRM version: NVIDIA UNIX {kind}  {driver}  Sat Jan 10 2026\nGCC version: 12.2\n"


def rocminfo(*gpus, maker="AMD"):
    agents = [("AMD EPYC 7763 64-Core Processor",) * 2 + ("CPU",), *((*gpu, maker) for gpu in gpus)]
    lines = ["ROCk module is loaded", "HSA Agents"]
    for number, (name, marketed, vendor) in enumerate(agents, 1):
        lines += [f"Agent {number}", "*******", f"  Name:          {name}", "  Uuid:          XX"]
        lines += [f"  Marketing Name:   {marketed}", f"  Vendor Name:      {vendor}"]
        lines += [f"      Name:      amdgcn-amd-amdhsa--{name}:xnack-"] * name.startswith("gfx")
    return "\n".join(lines)


def kfd(target, vendor_id=4098):
    return f"simd_count {target and 440}\ngfx_target_version {target}\nvendor_id {vendor_id}\n"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def tool(path, output="", *, then="exit 0"):
    """A program that prints `output`, whatever its arguments."""
    write(path, f"#!/bin/sh\nprintf %s {shlex.quote(output)}\n{then}\n").chmod(0o755)
    return path


def build_driver(folder):
    """libcuda and NVML in `folder`. `driver_settings` says how they behave."""
    source = Path(__file__).with_suffix(".c")
    run("cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1")
    (folder / "libnvidia-ml.so.1").hardlink_to(folder / "libcuda.so.1")
    return folder


def driver_settings(folder, driver="580.65.06", cuda="13.0", gpus=(90,), libcuda=0, nvml=0):
    """Environment variables. `libcuda` and `nvml` are their start's status, "hang" or "crash"."""
    major, minor = map(int, cuda.split("."))
    return {
        "LD_LIBRARY_PATH": str(folder),
        "STAND_IN_DRIVER": driver,
        "STAND_IN_CUDA": str(major * 1000 + minor * 10),
        "STAND_IN_GPUS": "".join(f"{sm:4}" for sm in gpus),
        "STAND_IN_LIBCUDA": str(libcuda),
        "STAND_IN_NVML": str(nvml),
    }
