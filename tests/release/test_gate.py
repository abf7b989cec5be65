"""`publish --require-report`."""

import json
import select
import shutil
import socket
import zipfile
from pathlib import Path

import pytest
from support import daliforge

from daliforge.errors import DaliforgeError, UsageError
from daliforge.release.verify.earlier_reports import drop_superseded, set_aside
from daliforge.release.verify.reports import require_reports
from daliforge.support.files import file_sha256


@pytest.fixture
def report(tested, tmp_path):
    """Writes the real CPU-only report as it would be from a GPU, with further changes."""

    def write(name="report.json", **changes):
        document = json.loads(Path(tested["report"]).read_text())
        document |= {"vendor": "nvidia", "devices": [{"name": "H100", "arch": 90}], "driver": "580"}
        document["gpu_tests"] |= {"passed": 4, "skipped": 0}
        for key, value in changes.items():
            document[key] = {**document[key], **value} if isinstance(value, dict) else value
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write


def test_a_passing_device_report_opens_it(demo_wheelhouse, report, tested, tmp_path):
    wheels = list(demo_wheelhouse.glob("*.whl"))
    require_reports(wheels, [Path(tested["report"]), report()])
    require_reports(wheels, [tmp_path])
    with pytest.raises(DaliforgeError, match="there is no report for its sha256") as refusal:
        require_reports(wheels, [])
    assert "py3-none-any" not in str(refusal.value)


def test_a_cpu_only_report_does_not(demo_wheelhouse, tested):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        arguments = ("--repository-url", url, "--require-report", tested["report"])
        assert "is CPU-only" in daliforge("publish", demo_wheelhouse, *arguments, status=1).stderr
        assert select.select([server], [], [], 0)[0] == [], "it connected to the index"


def test_a_changed_wheel_does_not(native_wheel, report, tmp_path):
    changed = Path(shutil.copy(native_wheel, tmp_path))
    with zipfile.ZipFile(changed, "a") as archive:
        archive.comment = b"x"
    with pytest.raises(DaliforgeError, match=f"has changed.*{file_sha256(changed)[:12]}"):
        require_reports([changed], [report()])


def test_a_changed_shim_does_not(demo_wheelhouse, native_wheel, report, tmp_path):
    shim = Path(shutil.copy(next(demo_wheelhouse.glob("*any.whl")), tmp_path))
    with zipfile.ZipFile(shim, "a") as archive:
        archive.writestr("demo_ops/untested.py", "")
    with pytest.raises(DaliforgeError, match="from another shim"):
        require_reports([native_wheel, shim], [report()])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"passed": False}, "tests failed"),
        ({"tests": {"failed": 1}}, "tests failed"),
        ({"gpu_tests": {"passed": 0}}, "CPU-only"),
        ({"devices": []}, "CPU-only"),
        ({"gpu_tests": {"skipped": 1}}, "skipped 1 of the device tests"),
        ({"vendor": "ppu"}, "device of ppu, not of nvidia"),
        ({"emulated": True}, "from an emulated run"),
        ({"complete": False}, "only some of the tests"),
    ],
)
def test_a_report_that_proves_too_little_does_not(native_wheel, report, changes, reason):
    with pytest.raises(DaliforgeError, match=reason):
        require_reports([native_wheel], [report(**changes)])


def test_a_failure_on_one_device_outweighs_a_pass_on_another(native_wheel, report):
    with pytest.raises(DaliforgeError, match=r"failed, according to .*a100\.json"):
        require_reports([native_wheel], [report(), report("a100.json", passed=False)])


def test_only_the_same_kind_of_device_replaces_a_failure(native_wheel, report, tmp_path):
    def run_on(name, passed):
        set_aside(tmp_path / "report.json")
        drop_superseded(report(devices=[{"name": name, "arch": 80}], passed=passed))

    run_on("A100", passed=False)
    run_on("A30", passed=True)
    with pytest.raises(DaliforgeError, match="its tests failed"):
        require_reports([native_wheel], [tmp_path])
    run_on("A100", passed=True)
    require_reports([native_wheel], [tmp_path])
    assert len(list(tmp_path.glob("*.json"))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        ("<testsuites/>", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "is not a test report"),
        ('{"passed": "yes"}', "is not a test report: passed"),
        ('{"format": 2}', "has format 2"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_what_is_no_report_is_named(native_wheel, tmp_path, content, message):
    if content:
        (tmp_path / "report.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        require_reports([native_wheel], [tmp_path / "report.json"])
