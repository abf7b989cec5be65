"""The JSON report: which bytes were tested, on what, and how they fared."""

import json
import platform
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from ..contract.matrix import Matrix
from ..diagnose.environment import inspect_environment
from .binding import installed_digest
from .target import PACKAGE_FOLDER, this_host, why_no_device

FORMAT = 1
RESULTS = ("passed", "failed", "skipped", "xfailed", "not_run")


class Outcome(NamedTuple):
    """The defaults describe a run that did not finish."""

    status: int = 1
    complete: bool = False
    """Whether every test that applies to the variant was run."""
    tests: Mapping[str, int] = dict.fromkeys(RESULTS, 0)
    gpu_tests: Mapping[str, int] = dict.fromkeys(RESULTS, 0)
    failures: Sequence[str] = ()
    pytest_arguments: Sequence[str] = ()


def describe(
    matrix: Matrix, manifest: Mapping[str, Any], wheel: Mapping[str, str]
) -> dict[str, Any]:
    """The part of the report that is known before any test runs."""
    host, dali = this_host(), inspect_environment(matrix.package).dali
    devices = [] if why_no_device(manifest) else host.as_json()["gpus"]
    return {
        "wheel": wheel,
        "shim_digest": installed_digest(PACKAGE_FOLDER),
        "variant": manifest["variant"],
        "vendor": host.vendor,
        "devices": devices,
        "driver": host.driver,
        "dali": dali and {"distribution": dali.distribution, "version": dali.version},
        "python": platform.python_version(),
        "processor": platform.machine(),
        "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }


def write_report(path: Path, subject: Mapping[str, Any], outcome: Outcome) -> None:
    results = outcome._asdict()
    document = {"format": FORMAT, "passed": results.pop("status") == 0, **subject, **results}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
