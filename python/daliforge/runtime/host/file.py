"""`--host FILE`: another machine, from its `doctor --json` or from pasted text."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..contract.documents import LaterFormatError, decode, from_document
from ..contract.errors import UsageError
from ..contract.matrix import Vendor
from ..contract.text import decode_text
from ..diagnose.environment import Dali, Environment
from .model import DOCTOR_FORMAT, TROUBLE_KEYS, Host, Problem
from .text import parse_text, tidied, torch_build

LARGEST = 1 << 20
REPORT_START = re.compile(r'\{\s{0,200}"(?:format|host|environment|faults)"\s?:')
FIX = (
    "Give the output of `doctor --json`, nvidia-smi, ppu-smi, amd-smi, rocminfo or PyTorch's "
    "collect_env, or the text of /proc/driver/nvidia/version."
)


class Machine(NamedTuple):
    host: Host
    environment: Environment | None = None
    """Known only from `doctor --json`."""
    torch: str | None = None
    """What its PyTorch was built for, if pasted text names that: `cuda12` or `rocm6`."""


def read_host_file(name: str, vendors: Mapping[str, Vendor]) -> Machine:
    """`-` stands for standard input."""
    try:
        if name == "-":
            return parse_host(sys.stdin.buffer.read(LARGEST + 1), vendors, "standard input")
        with Path(name).open("rb") as file:
            return parse_host(file.read(LARGEST + 1), vendors, name)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.", FIX) from None


def parse_host(raw: bytes, vendors: Mapping[str, Vendor], name: str) -> Machine:
    if len(raw) > LARGEST:
        raise UsageError(f"{name} is larger than {LARGEST >> 20} MiB.", FIX)
    decoded = decode_text(raw, "replace")
    text = tidied(unicodedata.normalize("NFKC", decoded))  # Chat programs add wide characters.
    if machines := set(_reports(re.sub(r"(?m)^[ >]+", "", text), name)):
        if len(machines) > 1:
            raise UsageError(
                f"{name} has reports of machines that differ.",
                "Give one of them. To choose for all at once, give each one's nvidia-smi.",
            )
        return machines.pop()
    torch = torch_build(text)
    if host := parse_text(text, vendors) or (Host() if torch else None):
        return Machine(host._replace(source=name), torch=torch)
    raise UsageError(f"{name} {'describes no host' if text.strip() else 'is empty'}.", FIX)


class _DoctorReport(NamedTuple):
    host: Mapping[str, Any]
    environment: Environment
    dali: Mapping[str, Any] | None


def _reports(text: str, name: str) -> Iterator[Machine]:
    """A cluster's launcher prints one for each task."""
    end = 0
    while start := REPORT_START.search(text, end):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start.start())
            yield _machine(from_document(_DoctorReport, document, DOCTOR_FORMAT), name)
        except LaterFormatError as error:
            fix = "Use the same release of the shim on both machines."
            raise UsageError(f"{name} cannot be read: {error}.", fix) from None
        except (ValueError, RecursionError) as error:
            cause = f"{name} is not a complete report of `doctor --json`: {error}."
            raise UsageError(cause, "Copy it again.") from None


def _machine(report: _DoctorReport, name: str) -> Machine:
    """Notes and paths are dropped, since they may differ between tasks on equal machines."""
    host: dict[str, Any] = {"gpus": None, **report.host, "notes": [], "source": name}
    if isinstance(trouble := host.get("trouble"), dict):
        host["trouble"] = dict(zip(Problem._fields, map(trouble.get, TROUBLE_KEYS), strict=True))
    dali = None
    if report.dali:
        given = {key: report.dali.get(key) for key in ("distribution", "version", "cuda", "slim")}
        dali = decode(Dali, given, "dali")
        dali = dali._replace(slim=dali.slim and dali.slim._replace(toolkit=dali.cuda))
    there = decode(Host, host, "host")
    runtimes = tuple(one._replace(file=None) for one in there.runtimes)
    torch = report.environment.torch_runtime
    return Machine(
        there._replace(runtimes=runtimes, searched=() if runtimes else there.searched),
        report.environment._replace(dali=dali, torch_runtime=torch and torch._replace(file=None)),
    )
