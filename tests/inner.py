"""Report the tests that need another environment, such as PyTorch's, each under its own name.

They are in `check_*.py` files, which this environment cannot import. Importing PyTorch takes longer
than most of them do, so all that are selected run in one inner pytest, whose report is then read.
"""

import ast
from collections import defaultdict
from xml.etree import ElementTree

import pytest


def checks_in(*files):
    """The id of each test function in `files`, such as `check_files.py::test_a_cut_file`."""
    return [
        f"{file.name}::{node.name}"
        for file in files
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    ]


class InnerRuns:
    """The inner runs of one session: one for each outer test function and environment."""

    def __init__(self, tmp_path_factory):
        self._folders = tmp_path_factory
        self._runs = {}

    def verify(self, item, env, folder, *options):
        """Pass, fail or skip the outer `item` as its `check` parameter did in `env`."""
        batch = _batch_of(item)
        if batch not in self._runs:
            alike = [one for one in item.session.items if _batch_of(one) == batch]
            checks = [folder / one.callspec.params["check"] for one in alike]
            self._runs[batch] = self._run(env, folder, [*options, *checks])
        cases, output = self._runs[batch]
        own = cases[item.callspec.params["check"]]
        if not own:
            pytest.fail(f"The inner run did not run this test.\n{output}", pytrace=False)
        failures = [
            f"{case.get('name')}\n{problem.text}"
            for case in own
            for problem in (*case.iter("failure"), *case.iter("error"))
        ]
        if failures:
            pytest.fail("\n\n".join(failures), pytrace=False)
        skips = [one for case in own for one in case.iter("skipped")]
        if len(skips) == len(own):  # A test for each device has run if it ran on the CPU.
            pytest.skip(skips[0].get("message"))

    def _run(self, env, folder, arguments):
        scratch = self._folders.mktemp("inner")
        report = scratch / "report.xml"
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-c", folder / "pytest.ini"]
        options += [f"--confcutdir={folder}", f"--basetemp={scratch}/tmp", f"--junitxml={report}"]
        done = env.run("-m", "pytest", *options, *arguments, status=None)
        cases = defaultdict(list)
        # Any other status means a crash or an interruption, which no single test accounts for.
        if done.returncode in (0, 1) and report.exists():
            for case in ElementTree.parse(report).iter("testcase"):
                name = case.get("name").partition("[")[0]
                cases[f"{case.get('classname')}.py::{name}"].append(case)
        return cases, f"{done.stdout[-4000:]}\n{done.stderr[-4000:]}"


def _batch_of(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    others = tuple(str(value) for name, value in parameters.items() if name != "check")
    return item.path, item.originalname, others
