"""Describe this machine in the report of a test run."""

import platform
from datetime import datetime, timezone

from ..contract.manifest import Manifest
from ..contract.matrix import read_matrix
from ..contract.report import Counts, Device, DeviceReport, TestedDali, TestedWheel
from ..diagnose.environment import inspect_environment
from .binding import installed_digest
from .target import PACKAGE_FOLDER, this_host, why_no_device


def unfinished_report(manifest: Manifest, wheel: TestedWheel) -> DeviceReport:
    """The report as it stands before any test has run."""
    host, dali = this_host(), inspect_environment(read_matrix()).dali
    gpus = () if why_no_device(manifest) else host.gpus
    return DeviceReport(
        passed=False,
        wheel=wheel,
        shim_digest=installed_digest(PACKAGE_FOLDER, manifest.package),
        variant=manifest.variant,
        vendor=host.vendor,
        devices=tuple(Device(gpu.name, gpu.arch) for gpu in gpus),
        driver=host.driver,
        dali=TestedDali(dali.distribution, dali.version) if dali else None,
        python=platform.python_version(),
        processor=platform.machine(),
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        complete=False,
        tests=Counts(0, 0, 0),
        gpu_tests=Counts(0, 0, 0),
    )
