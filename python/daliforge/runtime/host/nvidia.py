"""Ask an NVIDIA host: libcuda, then NVML, `nvidia-smi` and `/proc`, until one answers."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..contract.matrix import Vendor
from ..contract.versions import numbers
from .child import TIMEOUT_VARIABLE, Runner
from .known import cuda_of_driver, is_like_a_server, marked_vendor
from .listings import queried_gpus
from .model import NO_DRIVER, Gpu, Host, Problem, driver_mismatch
from .sysfs import find_tool, libcuda, proc_host, visible
from .text import parse_text

CUDA_STUB_LIBRARY = 34
CUDA_NO_DEVICE = 100
CUDA_MISMATCHES = (803, 804)  # With the kernel module; cuda-compat on a GPU that it cannot serve.
NVML_MISMATCH = 18
QUERY = ("--query-gpu=name,compute_cap,uuid", "--format=csv")


def probe_nvidia(declared: Mapping[str, Vendor], root: Path, runner: Runner) -> Host | None:
    """None if there is no sign of NVIDIA. A host without a vendor holds only a problem."""
    troubles: list[Problem] = []
    for host in _answers(declared, root, runner):
        if host.trouble:
            troubles.append(host.trouble)
        if host.vendor:
            names = "\n".join(f"GPU 0: {gpu.name}" for gpu in host.gpus)
            vendor = marked_vendor(names, declared) or host.vendor
            if vendor == "jetson" and is_like_a_server(host):
                vendor = "nvidia"
            kinds = ("driver-mismatch", "driver-failed", "driver-silent", "no-driver")
            worst = (trouble for kind in kinds for trouble in troubles if trouble.kind == kind)
            return _noting_compat(host._replace(vendor=vendor, trouble=next(worst, None)))
    if not troubles:
        return None
    # If libcuda fails and nothing else sees a GPU, the machine has no driver.
    return Host(trouble=NO_DRIVER if troubles[0].kind == "driver-failed" else troubles[0])


def _answers(declared: Mapping[str, Vendor], root: Path, runner: Runner) -> Iterator[Host]:
    proc = proc_host(root)
    module = proc.driver if proc else None
    yield _from_libcuda(_ask("libcuda", runner), module, root, runner)
    yield _from_nvml(_ask("NVML", runner), module)
    if tool := find_tool("nvidia-smi", root / "usr/lib/wsl"):
        yield _from_tool(tool, declared, runner)
    if proc:
        note = "Only /proc answered; a program will also need the driver's libcuda.so.1."
        yield _only_visible(proc).noting(note)


def _ask(library: str, runner: Runner) -> dict[str, Any]:
    if not Path(sys.executable or "").name.startswith("python"):
        return {}  # Python is embedded in another program, which must not be started again.
    output = runner.run(
        [sys.executable, "-I", "-S", Path(__file__).with_name("driver.py"), library]
    )
    if output.failure:
        return {"trouble": _silent(library, output.failure)}
    try:
        return dict(json.loads(output.text.splitlines()[-1]))
    except (IndexError, ValueError, TypeError):
        return {}


def _from_libcuda(answer: dict[str, Any], module: str | None, root: Path, runner: Runner) -> Host:
    status = answer.get("status")
    if status in CUDA_MISMATCHES:
        file = libcuda(root)
        version = file.name.removeprefix("libcuda.so.") if file else ""
        trouble = driver_mismatch(version if "." in version else None, module)
        return Host("nvidia", module, trouble=trouble, source="libcuda")
    if status == CUDA_NO_DEVICE and "CUDA_VISIBLE_DEVICES" in os.environ:
        answer = {**answer, "gpus": []}
    elif status == CUDA_NO_DEVICE:
        return Host(trouble=None if module else NO_DRIVER)
    elif status and status != CUDA_STUB_LIBRARY:
        cause = f"NVIDIA's driver does not start: cuInit returned error {status}."
        fix = "See the kernel's log (dmesg). NVSwitch machines also need nvidia-fabricmanager."
        return Host(trouble=Problem("driver-failed", cause, fix))
    if "gpus" not in answer:
        return Host(trouble=answer.get("trouble"))
    driver = module or _ask("NVML", runner).get("driver")
    return _host({**answer, "driver": driver}, "libcuda")


def _from_nvml(answer: dict[str, Any], module: str | None) -> Host:
    if answer.get("status") == NVML_MISMATCH:
        return Host("nvidia", module, trouble=driver_mismatch(None, module), source="NVML")
    return (
        _only_visible(_host(answer, "NVML"))
        if "gpus" in answer
        else Host(trouble=answer.get("trouble"))
    )


def _from_tool(tool: str, declared: Mapping[str, Vendor], runner: Runner) -> Host:
    output = runner.run([tool])
    if output.failure:
        return Host(trouble=_silent("nvidia-smi", output.failure))
    host = (parse_text(output.text, declared) or Host())._replace(source="nvidia-smi")
    if host.vendor == "nvidia" and not host.trouble:
        # The table cuts names short and has no compute capability.
        host = host._replace(gpus=queried_gpus(runner.run([tool, *QUERY]).text) or host.gpus)
    return _only_visible(host)


def _host(answer: Mapping[str, Any], source: str) -> Host:
    cuda = f"{answer['cuda'] // 1000}.{answer['cuda'] % 1000 // 10}"
    gpus = tuple(Gpu(*gpu) for gpu in answer["gpus"])
    return Host("nvidia", answer["driver"], cuda, gpus, cpu_only=not gpus, source=source)


def _only_visible(host: Host) -> Host:
    """Apply `CUDA_VISIBLE_DEVICES`, which only libcuda does by itself."""
    gpus = visible(host.gpus)
    mixed = len({gpu.arch for gpu in host.gpus}) > 1
    if mixed and gpus != host.gpus and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        host = host.noting(
            "CUDA_VISIBLE_DEVICES was read in bus order, but CUDA counts the fastest GPU first "
            "unless CUDA_DEVICE_ORDER=PCI_BUS_ID."
        )
    return host._replace(gpus=gpus, cpu_only=bool(host.gpus) and not gpus)


def _noting_compat(host: Host) -> Host:
    own = cuda_of_driver(host.driver)
    if own and host.cuda and numbers(host.cuda)[0] > numbers(own)[0]:
        return host.noting(f"libcuda is newer than driver {host.driver}: cuda-compat is in use.")
    return host


def _silent(what: str, failure: str) -> Problem:
    return Problem(
        "driver-silent",
        f"NVIDIA's driver does not respond: {what} {failure}.",
        f"See the kernel's log (dmesg). If it is only slow to start, raise {TIMEOUT_VARIABLE}.",
    )
