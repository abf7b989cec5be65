"""`python -m <package> test`, `daliforge test` and bundles."""

import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import Env, daliforge, run

from daliforge.release.verify.bundle import PARTS
from daliforge.release.verify.reports import require_reports
from daliforge.support.files import file_sha256

NO_DEVICE = {"CUDA_VISIBLE_DEVICES": ""}
# A stand-in for the driver's tool. With it, tests that never touch the device count as run on one.
NVIDIA_SMI = """#!/bin/sh
case "$*" in
  *query*) echo "name, compute_cap, uuid"; echo "NVIDIA Stand-in, 9.0, GPU-0" ;;
  *) echo "| NVIDIA-SMI 580.65.06   Driver Version: 580.65.06   CUDA Version: 13.0 |" ;;
esac
"""


@pytest.fixture
def node(demo_wheelhouse, demo_env, tmp_path):
    """Runs a test file of our choice in a copy of the template's wheels."""

    class Node:
        site = tmp_path / "site"
        report = tmp_path / "out" / "report.json"

        def test(self, source, *arguments, gpu=False, status=0):
            (self.site / "demo_ops/tests/test_brighten.py").write_text(f"import pytest\n{source}")
            path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
            env = {"PYTHONPATH": self.site, "PYTHONDONTWRITEBYTECODE": "1"}
            env |= {"PATH": path} if gpu else NO_DEVICE
            command = ("-m", "demo_ops", "test", "--report", self.report, *arguments)
            self.done = demo_env.run(*command, env=env, status=status)
            return json.loads(self.report.read_text()) if self.report.exists() else None

        def edit(self, name, change):
            document = json.loads((self.site / name).read_text())
            change(document)
            (self.site / name).write_text(json.dumps(document))

    for wheel in demo_wheelhouse.glob("*.whl"):
        run(sys.executable, "-m", "uv", "pip", "install", "-q", "--python", demo_env.python,
            "--no-deps", "--link-mode=copy", "--target", Node.site, wheel)  # fmt: skip
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    return Node()


def test_daliforge_test_writes_bound_reports(tested, native_wheel):
    assert (tested["passed"], tested["failed"], tested["skipped"]) == (5, 0, 4)
    report = json.loads(Path(tested["report"]).read_text())
    assert report["wheel"]["sha256"] == file_sha256(native_wheel)
    assert report["passed"] and report["complete"] and report["devices"] == []
    junit = ElementTree.parse(Path(tested["report"]).with_suffix(".xml"))
    assert len(junit.findall(".//testcase")) == 9


def test_daliforge_test_names_what_is_missing(demo_wheelhouse, native_wheel, tmp_path):
    assert "matches no wheel" in daliforge("test", demo_wheelhouse, "--only=ppu*", status=2).stderr
    shutil.copy(native_wheel, tmp_path)
    assert "lacks the shim demo-ops 0.1.0" in daliforge("test", ".", cwd=tmp_path, status=1).stderr


def test_a_run_with_a_device_opens_the_gate(node, native_wheel):
    report = node.test("def test_a(device): assert device", "--require-gpu", gpu=True)
    assert report["devices"] and report["driver"] and report["gpu_tests"]["passed"] == 1
    require_reports([native_wheel], [node.report])


@pytest.mark.parametrize(
    ("source", "gpu"),
    [
        ("def test_a(device): assert device", False),
        ("@pytest.mark.gpu\ndef test_a(): pytest.skip('no reason')", True),
        ("@pytest.mark.gpu\n@pytest.mark.skipif(True, reason='none')\ndef test_a(): ...", True),
    ],
)
def test_require_gpu_fails_a_skipped_device_test(node, source, gpu):
    assert node.test(source, gpu=gpu)["gpu_tests"]["skipped"] == 1
    report = node.test(source, "--require-gpu", gpu=gpu, status=1)
    assert not report["passed"] and report["gpu_tests"]["failed"] == 1


def test_require_gpu_fails_a_project_without_device_tests(node):
    assert not node.test("def test_a(): ...", "--require-gpu", gpu=True, status=1)["passed"]


def test_failures_and_crashes_replace_an_earlier_pass(node):
    assert node.test("def test_a(): ...")["passed"]
    assert not node.test("import os\ndef test_a(): os._exit(9)", status=9)["passed"]
    failed = node.test("def test_a(): assert 1 == 2", status=1)
    assert failed["failures"] == ["test_brighten.py::test_a"]
    assert node.test("import no_such_module", status=1)["tests"]["failed"] == 1


def test_a_link_for_the_report_stays_and_a_folder_is_refused(node, tmp_path):
    node.report.parent.mkdir()
    node.report.symlink_to(tmp_path / "elsewhere.json")
    assert node.test("def test_a(): ...")["passed"]
    assert node.report.readlink() == tmp_path / "elsewhere.json"
    node.report.unlink()
    node.test("def test_a(): ...", "--junit", tmp_path, status=2)
    assert "is a folder" in node.done.stderr


@pytest.mark.parametrize("narrowing", [("-k", "test_a"), ("--collect-only",), ("--ignore=x.py",)])
def test_a_narrowed_run_is_not_complete(node, narrowing):
    assert not node.test("def test_a(): ...\ndef test_b(): ...", "--", *narrowing)["complete"]


@pytest.mark.parametrize(
    ("source", "since", "ran"),
    [("index", None, 3), ("vendor", "2.4.0", 3), ("vendor", "2.10.0", 2), ("headers", None, 1)],
)
def test_tests_that_do_not_apply_are_left_out(node, demo_env, source, since, ran):
    def set_since(matrix):
        matrix["vendors"]["nvidia"]["video_since"] = since

    node.edit("demo_ops/_runtime/matrix.json", set_since)
    node.edit("demo_ops_cuda13/manifest.json", lambda one: one["dali"].update(source=source))
    tests = [f"@pytest.mark.{marker}\ndef test_{marker}(): ..." for marker in ("dali", "video")]
    tests = "\n".join(["import pytest", "def test_plain(): ...", *tests])
    (node.site / "demo_ops/tests/test_brighten.py").write_text(tests)
    done = demo_env.run("-m", "demo_ops", "test", env={"PYTHONPATH": node.site})
    assert f"= {ran} passed in" in done.stdout


def test_a_report_is_never_bound_to_other_bytes(node, native_wheel, demo_wheelhouse):
    (shim,) = demo_wheelhouse.glob("*any.whl")
    assert node.test("def test_a(): ...", "--wheel", shim, status=1) is None
    assert "is not the native wheel that is installed" in node.done.stderr
    with next(node.site.glob("demo_ops_cuda13/*plugin.so")).open("ab") as plugin:
        plugin.write(b"\0")
    for arguments in [(), ("--wheel", native_wheel)]:
        assert node.test("def test_a(): ...", *arguments, status=1) is None
        assert "plugin.so has changed since it was installed" in node.done.stderr


def test_a_bundle_installs_and_tests_with_no_index(demo_wheelhouse, native_wheel, tmp_path):
    (tmp_path / "made/.daliforge-draft/wheels").mkdir(parents=True)  # Left by a killed run.
    daliforge("bundle", demo_wheelhouse, "--only", "cuda13-*", "--out", tmp_path / "made")
    assert {path.name for path in (tmp_path / "made").iterdir()} == set(PARTS)
    bundle = (tmp_path / "made").rename(tmp_path / "moved 包")
    bare = Env.create(tmp_path / "bare")  # It has no pip.
    offline = {"PIP_INDEX_URL": (tmp_path / "none").as_uri(), "PIP_FIND_LINKS": "", **NO_DEVICE}
    offline["PATH"] = f"{bare.python.parent}:/usr/bin:/bin"
    offline["DEMO_OPS_VARIANT"] = "cuda12"
    refusal = run(bundle / "run", "--only=cuda13", "--only=cuda12", env=offline, status=2).stderr
    assert "'cuda12' matches none of cuda13-" in refusal
    run(bundle / "run", env=offline)
    (path,) = bundle.glob("reports/*.json")
    report = json.loads(path.read_text())
    assert report["tests"]["passed"] == 5
    assert report["wheel"]["sha256"] == file_sha256(native_wheel)

    with next(bundle.glob("wheels/demo_ops-*.whl")).open("ab") as shim:
        shim.write(b"\0")
    assert "is damaged" in run(bundle / "run", env=offline, status=1).stdout
    assert not path.exists()
    next(bundle.glob("wheels/pip-*.whl")).unlink()
    assert "is missing. Copy" in run(bundle / "run", env=offline, status=1).stdout

    document = json.loads((bundle / "bundle.json").read_text())
    document["variants"][0]["python"] = "3.99"
    (bundle / "bundle.json").write_text(json.dumps(document))
    (bare.python.parent / "python3.99").symlink_to(shutil.which("false"))
    assert "Python 3.99 was not found" in run(bundle / "run", env=offline, status=1).stdout
    os.truncate(bundle / "bundle.json", 100)
    assert "missing or damaged. Copy" in run(bundle / "run", env=offline, status=1).stderr
    shutil.rmtree(bundle)


@pytest.mark.parametrize("name", ["notes.txt", "bundle.json"])
def test_a_bundle_replaces_no_other_folder(demo_wheelhouse, tmp_path, name):
    (tmp_path / name).write_text('{"name": "mine"}')
    assert (
        "not a bundle" in daliforge("bundle", demo_wheelhouse, "--out", tmp_path, status=2).stderr
    )
