"""The pytest plugin for operator tests: markers `gpu`, `dali` and `video`, and fixture `device`."""

from collections.abc import Generator

import pytest

from ..loader import in_use
from .target import lacking_features, why_no_device

MARKERS = (
    "gpu: needs a device; skipped without one, and then a failure under --require-gpu",
    "dali: needs DALI's pipeline; left out where the vendor has none",
    "video: needs DALI's video reader; left out where the vendor's DALI has none",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--require-gpu", action="store_true", help="Fail skipped device tests.")


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_report_header() -> str:
    manifest = in_use().manifest
    return f"variant: {manifest.variant} ({why_no_device(manifest) or 'with a device'})"


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    """The test runs once with "cpu" and once with "gpu"."""
    return str(request.param)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    manifest = in_use().manifest
    lacking = lacking_features(manifest)
    items[:] = [item for item in items if not any(map(item.get_closest_marker, lacking))]
    if reason := why_no_device(manifest):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and item.get_closest_marker("gpu") and item.config.getoption("require_gpu"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"--require-gpu was given, but this device test did not run. {reason}"
    return report


def pytest_collection_finish(session: pytest.Session) -> None:
    has_device_test = any(item.get_closest_marker("gpu") for item in session.items)
    if session.config.getoption("require_gpu") and not (has_device_test or session.testsfailed):
        pytest.exit(
            "--require-gpu was given, but no test is marked `gpu` or takes `device`", returncode=1
        )
