"""Keep a wheel's reports from other devices. A bundle's script includes this, for Python 3.6."""

import hashlib
import json
from pathlib import Path


def set_aside(report: Path) -> None:
    """Before a run, rename the last report after its devices. One without any is removed."""
    if not report.exists():
        return
    lasting = _lasting_name(report)
    if lasting == report:
        report.unlink()
    else:
        report.replace(lasting)


def drop_superseded(report: Path) -> None:
    """After a run, remove the earlier report from the same kinds of device."""
    earlier = _lasting_name(report)
    if earlier != report and earlier.exists():
        earlier.unlink()


def _lasting_name(report: Path) -> Path:
    try:
        names = sorted({device["name"] for device in json.loads(report.read_bytes())["devices"]})
    except (OSError, ValueError, KeyError, TypeError):  # A run may be killed before its report.
        return report
    key = hashlib.sha256(json.dumps(names).encode()).hexdigest()[:8]
    return report.with_suffix(f".{key}.json") if names else report
