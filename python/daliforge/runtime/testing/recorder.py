"""Count, for the report, what became of each test."""

from collections import Counter
from collections.abc import Sequence

import pytest

from ..contract.report import Counts, DeviceReport

# pytest's options that keep tests from being collected, so that no count would show them.
HIDING_OPTIONS = ("ignore", "ignore_glob", "override_ini", "noconftest")


class Recorder:
    """A pytest plugin."""

    def __init__(self) -> None:
        self._results: dict[str, str] = {}
        self._on_device: set[str] = set()
        self._hidden = False

    def pytest_configure(self, config: pytest.Config) -> None:
        self._hidden = any(config.getoption(name, None) for name in HIDING_OPTIONS)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._results[report.nodeid] = report.outcome

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._expect(items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expect(session.items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        decides = report.when == "call" or not report.passed
        if decides and self._results.get(report.nodeid) != "failed":
            expected = report.skipped and hasattr(report, "wasxfail")
            self._results[report.nodeid] = "xfailed" if expected else report.outcome

    def finish(self, report: DeviceReport, status: int, arguments: Sequence[str]) -> DeviceReport:
        everywhere = Counter(self._results.values())
        on_device = Counter(self._results[test] for test in self._on_device)
        return report._replace(
            passed=status == 0,
            complete=not self._hidden and not everywhere["not_run"],
            tests=Counts._make(everywhere[result] for result in Counts._fields),
            gpu_tests=Counts._make(on_device[result] for result in Counts._fields),
            failures=tuple(test for test, result in self._results.items() if result == "failed"),
            pytest_arguments=tuple(arguments),
        )

    def _expect(self, items: Sequence[pytest.Item]) -> None:
        for item in items:
            self._results[item.nodeid] = "not_run"
            if item.get_closest_marker("gpu"):
                self._on_device.add(item.nodeid)
