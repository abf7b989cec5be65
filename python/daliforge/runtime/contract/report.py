"""The test report: which bytes were tested, on what, and with what result."""

from typing import NamedTuple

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

    @property
    def failed(self) -> bool:
        return not self.passed or self.tests.failed > 0
