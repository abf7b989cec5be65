"""The formats and names that the toolkit and the shim share."""

import json
import pickle
import zipfile

import pytest
from support import ROOT

from daliforge import errors
from daliforge.builder.matrix import shim_matrix
from daliforge.builder.request import Request
from daliforge.project.choose import matching
from daliforge.project.config import load_project
from daliforge.project.variants import declared_variants
from daliforge.runtime import HostError
from daliforge.runtime.contract.documents import from_document, to_document
from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.matrix import Matrix
from daliforge.runtime.contract.report import DeviceReport
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.runtime.diagnose.environment import Dali, Environment
from daliforge.runtime.diagnose.faults import InstallState, host_faults
from daliforge.runtime.diagnose.selection import select
from daliforge.runtime.host import Host
from daliforge.runtime.host.file import parse_host

RELEASED = ROOT / "tests" / "released" / "389d501"


def released_member(project, name):
    (wheel,) = (RELEASED / "index" / "simple" / project).glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return json.loads(archive.read(name))


@pytest.fixture
def manifest():
    return released_member("old-ops-cuda13", "old_ops_cuda13/manifest.json")


def test_released_documents_are_written_back_as_they_were_read(manifest):
    assert Manifest.from_json(manifest).as_json().items() >= manifest.items()
    report = json.loads((RELEASED / "report.json").read_text())
    assert to_document(from_document(DeviceReport, report, 1), 1) == report | {"emulated": False}
    matrix = released_member("old-ops", "old_ops/_runtime/matrix.json")
    variants = [one | {"runtime_library": None} for one in matrix["variants"]]
    assert to_document(from_document(Matrix, matrix, 1), 1)["variants"] == variants


def test_the_shim_reads_the_matrix_that_the_toolkit_writes(matrix):
    assert from_document(Matrix, json.loads(json.dumps(to_document(matrix, 1))), 1) == matrix


def test_unknown_keys_pass_and_optional_ones_have_defaults(manifest):
    del manifest["plugin"]
    read = Manifest.from_json({**manifest, "added_later": [1]})
    assert (read.plugin, read.dali.version) == (None, "2.4.0")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"major": True}, "major is missing or has the wrong type"),
        ({"dali": {"distribution": "dali"}}, "dali.version is missing"),
        ({"architectures": {"cubins": [None], "ptx": []}}, "architectures.cubins"),
        ({"overrides": {"--arch": 80}}, "overrides.--arch"),
        ({"format": "1"}, "format is missing"),
        ({"format": 2}, "it has format 2, and this release reads up to 1"),
    ],
)
def test_a_wrong_key_is_named(manifest, change, message):
    with pytest.raises(ValueError, match=message):
        Manifest.from_json({**manifest, **change})


@pytest.mark.parametrize("glob", ["ppu", "cuda12", " cuda13-dali2.4.0", "*-cp312", "rocm?"])
def test_only_and_variant_take_the_same_globs(glob, matrix):
    built = matching(declared_variants(load_project(ROOT)), [glob])
    chosen = select(matrix, Host(), Environment("3.12", "x86_64", "2.35"), glob).ranked
    assert {one.id for one in chosen} == {one.id for one in built if one.python == "3.12"} != set()


def test_a_wheel_name_is_taken_apart_and_put_together():
    filename = "My_Ops-1.0+dali.2.4.0-7-cp310.cp312-none-linux_x86_64.whl"
    name = WheelName.parse(filename)
    assert (name.project, name.version, name.build) == ("my-ops", "1.0+dali.2.4.0", "7")
    assert name.is_for_python("3.12") and not name.is_for_python("3.11")
    assert str(name) == filename
    plain = WheelName("ops", "1.0", "", "py3", "none", "any")
    assert WheelName.parse("ops-1.0-py3-none-any.whl") == plain
    for variant in (plain._replace(label="cuda12"), plain._replace(build="2", label="cuda12")):
        assert WheelName.parse(str(variant)) == variant
    for other in ("ops-1.0.whl", "ops-1.0-py3-none-any.whl.metadata", "a-b-c-d-e-f-g.whl", ""):
        assert not WheelName.parse(other).version


def test_a_load_error_is_an_import_error_that_survives_a_worker_process():
    error = pickle.loads(pickle.dumps(HostError("The cause.", "The fix.", name="ops")))
    assert isinstance(error, ImportError) and isinstance(error, errors.DaliforgeError)
    assert (str(error), error.fix, error.name) == ("The cause.\nThe fix.", "The fix.", "ops")


ACME = """
title = "Acme"
releases = { cuda11 = ["1.34.0"], cuda12 = ["1.53.0"] }
detect = { tool = "acme-smi", marks = ['Rocket R\\d'], version-label = "ACRT (CUDA)" }
toolchain = { root = "/opt/acme", arch = [80], libraries = ["libacrt"] }
"""


def with_vendor(project, text):
    (project / "patches" / "acme").mkdir()
    (project / "patches" / "acme" / "vendor.toml").write_text(text)
    return shim_matrix(Request(load_project(project), project))


def test_a_vendors_facts_reach_the_shim_from_its_file(small_project, tmp_path):
    matrix = with_vendor(small_project, ACME)
    text = b"Driver Version: 600.1  ACRT (CUDA): 12.2\nGPU 0: Rocket R1"
    assert parse_host(text, matrix.vendors, "host.txt").host[:3] == ("acme", "600.1", "12.2")
    failed = parse_host(b"bash: acme-smi: command not found", matrix.vendors, "host.txt").host
    assert failed.trouble.kind == "no-driver"

    dali = Dali("nvidia-dali-cuda120", "1.53.0", "12.2", folder=tmp_path)
    state = InstallState(matrix, Environment("3.12", "x86_64", "2.35", dali), Host("acme"), None)
    for needed, kinds in ((b"libcudart.so.12", ["nvidia-dali"]), (b"libacrt.so.1", [])):
        (tmp_path / "libdali.so").write_bytes(needed)
        assert [problem.kind for problem in host_faults(state)] == kinds


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Rocket R", "Rocket (R", r"detect.marks\[0\]: it is not a valid regular expression"),
        ('"libacrt"', '"*"', r'toolchain.libraries\[0\]: .* like "libacme"'),
    ],
)
def test_a_wrong_vendor_fact_is_named(small_project, old, new, message):
    with pytest.raises(errors.UsageError, match=message):
        with_vendor(small_project, ACME.replace(old, new))
