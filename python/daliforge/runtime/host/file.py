"""`--host FILE`: another machine, from its `doctor --json` or from pasted text."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..contract.errors import UsageError
from ..contract.gpu_apis import GpuCode
from ..contract.matrix import Vendor
from ..diagnose.environment import Dali, Environment
from .model import DOCTOR_FORMAT, TROUBLE_KEYS, Gpu, Host, Problem
from .text import parse_text, tidied

LARGEST = 1 << 20
REPORT_START = re.compile(r'\{\s{0,200}"(?:format|host|environment|faults)"\s?:')
FIX = (
    "Give the output of `doctor --json`, nvidia-smi, ppu-smi or rocminfo, or the text of "
    "/proc/driver/nvidia/version."
)


class Machine(NamedTuple):
    host: Host
    environment: Environment | None = None
    """Only `doctor --json` tells of it."""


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
    decoded = raw.decode(json.detect_encoding(raw), errors="replace")
    text = tidied(unicodedata.normalize("NFKC", decoded))  # Chat programs add wide characters.
    if machines := set(_reports(re.sub(r"(?m)^[ >]+", "", text), name)):
        if len(machines) > 1:
            raise UsageError(
                f"{name} has reports of machines that differ.",
                "Give one of them. To choose for all at once, give each one's nvidia-smi.",
            )
        return machines.pop()
    if host := parse_text(text, vendors):
        return Machine(host._replace(source=name))
    raise UsageError(f"{name} {'describes no host' if text.strip() else 'is empty'}.", FIX)


def _reports(text: str, name: str) -> Iterator[Machine]:
    """A cluster's launcher prints one for each task."""
    end = 0
    while start := REPORT_START.search(text, end):
        machine, end = _from_report(text, start.start(), name)
        yield machine


def _from_report(text: str, start: int, name: str) -> tuple[Machine, int]:
    """The machine, and where its report ends."""
    try:
        report, end = json.JSONDecoder().raw_decode(text, start)
        if _field(report, "format", int) > DOCTOR_FORMAT:
            raise UsageError(
                f"{name} has format {report['format']}; "
                f"this shim reads up to format {DOCTOR_FORMAT}.",
                "Use the same release of the shim on both machines.",
            )
        host = _host(_field(report, "host", dict))._replace(source=name)
        return Machine(host, _environment(report)), end
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{name} is not a complete report of `doctor --json`: {error}.", "Copy it again."
        ) from None


def _field(table: object, key: str, kind: Any) -> Any:
    value = table.get(key) if isinstance(table, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"{key!r} is missing or of the wrong type")
    return value


def _host(table: dict[str, Any]) -> Host:
    texts = {key: _field(table, key, str | None) for key in ("vendor", "driver", "cuda", "toolkit")}
    trouble = _field(table, "trouble", dict | None)
    return Host(
        **texts,
        gpus=tuple(
            Gpu(_field(gpu, "name", str), _field(gpu, "arch", int | str | None))
            for gpu in _field(table, "gpus", list)
        ),
        cpu_only=bool(table.get("cpu_only")),
        trouble=Problem(*(_field(trouble, key, str) for key in TROUBLE_KEYS)) if trouble else None,
    )


def _environment(report: dict[str, Any]) -> Environment:
    table, dali = _field(report, "environment", dict), _field(report, "dali", dict | None)
    return Environment(
        python=_field(table, "python", str),
        processor=_field(table, "processor", str),
        glibc=_field(table, "glibc", str | None),
        torch=_field(table, "torch", str | None),
        dali=_dali(dali) if dali else None,
    )


def _dali(table: dict[str, Any]) -> Dali:
    cuda, slim = _field(table, "cuda", str | None), _field(table, "slim", dict | None)
    left = [tuple(map(str, _field(slim, key, list))) for key in ("cubins", "ptx") if slim]
    return Dali(
        distribution=_field(table, "distribution", str),
        version=_field(table, "version", str),
        cuda=cuda,
        slim=GpuCode(left[0], left[1], cuda) if left else None,
    )
