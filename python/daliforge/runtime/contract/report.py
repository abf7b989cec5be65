"""The test report: which bytes were tested, on what, and with what result."""

import json
from pathlib import Path
from typing import NamedTuple

from .documents import to_document
from .gpu_apis import Arch

FORMAT = 1


class TestedWheel(NamedTuple):
    file: str
    sha256: str
    bound_by: str
    """How the hash is known: from the `installer`, from the `file`, or by `repacking`."""


class Device(NamedTuple):
    name: str
    arch: Arch | None = None


class TestedDali(NamedTuple):
    distribution: str
    version: str


class Counts(NamedTuple):
    passed: int
    failed: int
    skipped: int
    xfailed: int = 0
    not_run: int = 0


class DeviceReport(NamedTuple):
    passed: bool
    wheel: TestedWheel
    shim_digest: str
    variant: str
    vendor: str | None
    devices: tuple[Device, ...]
    driver: str | None
    dali: TestedDali | None
    python: str
    processor: str
    started: str
    complete: bool
    """Whether every test that applies to the variant was run."""
    tests: Counts
    gpu_tests: Counts
    failures: tuple[str, ...] = ()
    pytest_arguments: tuple[str, ...] = ()
    emulated: bool = False
    """Whether an emulator stood in for the processor."""

    @property
    def failed(self) -> bool:
        return not self.passed or self.tests.failed > 0


def write_report(path: Path, report: DeviceReport) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(to_document(report, FORMAT), indent=2) + "\n", encoding="utf-8")
