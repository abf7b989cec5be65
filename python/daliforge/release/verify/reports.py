"""The publish gate: every native wheel needs a passing device report for its exact bytes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.documents import LaterFormatError, from_document
from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.report import FORMAT, DeviceReport
from daliforge.runtime.testing.binding import package_digest
from daliforge.support.files import file_sha256
from daliforge.wheel.contents import read_manifest
from daliforge.wheel.reader import Wheel


def read_report(path: Path) -> DeviceReport:
    fix = "Name a file that `python -m <package> test --report` or `daliforge test` wrote."
    try:
        return from_document(DeviceReport, json.loads(path.read_bytes()), FORMAT)
    except OSError as error:
        raise UsageError(f"Cannot read the report {path}: {error.strerror}.", fix) from None
    except LaterFormatError as error:
        raise UsageError(f"Cannot read the report {path}: {error}.", "Upgrade daliforge.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}.", fix) from None
    except ValueError as error:
        raise UsageError(f"{path} is not a test report: {error}.", fix) from None


def require_reports(wheels: Sequence[Path], reports: Sequence[Path]) -> None:
    """Refuse unless each native wheel of `wheels` passed. A folder means its JSON files."""
    files = [
        file
        for path in reports
        for file in (sorted(path.rglob("*.json")) if path.is_dir() else [path])
    ]
    read = {file: read_report(file) for file in files}
    refusals = [
        f"  {wheel.name}: {reason}"
        for wheel in wheels
        for reason in _objections(wheel, wheels, read)
    ]
    if refusals:
        raise DaliforgeError(
            "\n".join(["These wheels have no passing device report:", *refusals]),
            "Run `daliforge test WHEELHOUSE --require-gpu` or a bundle on the target, and name "
            "its reports with --require-report.",
        )


def _objections(
    path: Path, wheels: Sequence[Path], reports: dict[Path, DeviceReport]
) -> Iterator[str]:
    with Wheel(path) as wheel:
        manifest = read_manifest(wheel)
        # A native wheel may have lost its manifest. DALI and other libraries are not ours.
        if not manifest and not (wheel.version.local or "").startswith("dali."):
            return
    sha256 = file_sha256(path)
    own = {file: report for file, report in reports.items() if report.wheel.sha256 == sha256}
    if not own:
        yield _why_no_report(path, sha256, reports)
        return
    # One failure blocks publishing, even if the wheel passed on another device.
    if failed := [file for file, report in own.items() if report.failed]:
        yield from (f"its tests failed, according to {file}." for file in failed)
        return
    vendor = manifest.vendor if manifest else None
    shims = set(_shim_digests(manifest, wheels)) if manifest else set()
    gaps = {file: _why_insufficient(report, vendor, shims) for file, report in own.items()}
    if all(gaps.values()):
        yield from (f"{file} {gap}." for file, gap in gaps.items())


def _why_no_report(path: Path, sha256: str, reports: dict[Path, DeviceReport]) -> str:
    for file, report in reports.items():
        if report.wheel.file == path.name:
            guessed = report.wheel.bound_by == "repacking"
            hint = " If it has not changed, test again with --wheel FILE." if guessed else ""
            return (
                f"it has changed since it was tested: {file} is for sha256 "
                f"{report.wheel.sha256[:12]}, and the wheel's is {sha256[:12]}.{hint}"
            )
    return f"there is no report for its sha256 {sha256[:12]}."


def _shim_digests(manifest: Manifest, wheels: Sequence[Path]) -> Iterator[str]:
    """The digests of the shims that would be published with this manifest's native wheel."""
    for path in wheels:
        with Wheel(path) as wheel:
            if (wheel.name, str(wheel.version)) == (manifest.name, manifest.shim_version):
                folder = manifest.package.replace(".", "/") + "/"
                names = [one for one in wheel.members if one.startswith(folder)]
                yield package_digest((name, b"".join(wheel.blocks(name))) for name in names)


def _why_insufficient(report: DeviceReport, vendor: str | None, shims: set[str]) -> str | None:
    """Why a run without failures still proves too little."""
    if report.emulated:
        return "is from an emulated run, not from the hardware"
    if not report.devices or not report.gpu_tests.passed:
        return "is CPU-only: no test ran on a device"
    if report.vendor != vendor:
        return f"is from a device of {report.vendor}, not of {vendor}"
    if report.gpu_tests.skipped:
        return f"skipped {report.gpu_tests.skipped} of the device tests"
    if not report.complete:
        return "covers only some of the tests"
    if shims and report.shim_digest not in shims:
        return "is from another shim: its code or tests have changed since"
    return None
