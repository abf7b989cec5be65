"""What users stored with a released version still opens whole."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from stand_in_hosts import build_driver, driver_settings
from support import ROOT, Env, daliforge

from daliforge.errors import DaliforgeError
from daliforge.project.config import load_project
from daliforge.project.lock import Lock
from daliforge.release.verify.reports import require_reports

HERE = Path(__file__).parent


def stored(path):
    return json.loads(path.read_text())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def assert_holds(now, then):
    """A later release may add keys to a document, but changes none."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


def test_settings_and_a_vendor_give_the_same_matrix(released):
    printed = daliforge("matrix", "--json", cwd=released / "project").stdout
    assert_holds(json.loads(printed), stored(released / "matrix-command.json"))
    settings = load_project(released / "project").settings
    assert (settings.cxx_flags, settings.device_flags) == (("-DHOST=1",), ("-DDEVICE=1",))
    assert settings.cmake_defines == {"FAST": True, "LEVEL": 3, "NAME": "a b"}


@pytest.mark.slow
def test_a_project_from_new_builds_unchanged_and_its_test_environment_is_reused(released):
    project = released / "new"
    before = contents(project)
    daliforge("build", "--only=cuda13", "--arch=90", cwd=project)
    assert before.items() <= contents(project).items()

    def tested(*arguments):
        (row,) = json.loads(
            daliforge("test", "wheelhouse", "--json", *arguments, cwd=project).stdout
        )
        return row["passed"], "Reusing" in Path(row["report"]).with_suffix(".log").read_text()

    assert tested("--fresh") == (5, False)
    # The next run takes the new shim, in the old environment.
    (project / "demo_ops/tests/test_new.py").write_text("def test_new(): pass\n")
    daliforge("build", "--only=cuda13", "--arch=90", cwd=project)
    assert tested("--", "-k", "test_new") == (1, True)


@pytest.mark.slow
def test_a_project_from_the_second_releases_new_builds_unchanged_and_passes(tmp_path):
    project = shutil.copytree(HERE / "cd9f277" / "new", tmp_path / "new")
    before = contents(project)
    daliforge("build", "--only=cuda13", "--arch=90", cwd=project)
    assert before.items() <= contents(project).items()
    (row,) = json.loads(daliforge("test", "wheelhouse", "--json", cwd=project).stdout)
    assert row["passed"] >= 2


def test_a_lock_keeps_its_entries_when_it_gains_one(released):
    lock = Lock(released / "project" / "daliforge.lock")
    lock.record(("dali", "acme-cuda12", "1.53.0", "aarch64"), "c" * 64)
    assert lock.get(("dali", "acme-cuda12", "1.53.0", "x86_64")) == "a" * 64
    assert lock.get(("dali-source", "acme", "1.53.0")) == "b" * 40


@pytest.mark.parametrize(
    ("command", "before", "after"),
    [("apply", "tree", "patched-tree"), ("revert", "patched-tree", "tree")],
)
def test_a_series_applies_alike_and_its_tree_reverts(released, command, before, after):
    flags = ("--vendor", "acme", "--dali", "1.53.0")
    daliforge("patch", command, released / before, *flags, cwd=released / "project")
    assert contents(released / before / "dali") == contents(released / after / "dali")


def test_an_index_keeps_its_files_when_it_is_written_again(released):
    pages = sorted((released / "index").glob("simple/*/index.json"))
    before = list(map(stored, pages))
    for page in pages:
        wheels = shutil.copytree(page.parent, released / page.parent.name)
        daliforge("index", wheels, "--out", released / "index")
    assert len(before) == 2
    assert_holds(list(map(stored, pages)), before)


def test_a_wheel_passes_the_audit_and_its_report_opens_the_publish_gate(released):
    wheels = sorted((released / "index").rglob("*.whl"))
    reports = json.loads(daliforge("audit", "--json", *wheels).stdout)
    assert [report["problems"] for report in reports] == [[], []]
    require_reports(wheels, [released / "report.json"])
    with pytest.raises(DaliforgeError, match="no passing device report"):
        require_reports(wheels, [])


@pytest.fixture
def node(released, tmp_path):
    """The released wheels' files, with today's runtime in place of the shim's own."""
    env = Env.create(tmp_path / "env")
    (site,) = env.root.glob("lib/*/site-packages")
    for wheel in (released / "index").rglob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    runtime = site / "old_ops" / "_runtime"
    matrix = (runtime / "matrix.json").read_bytes()
    shutil.rmtree(runtime)
    shutil.copytree(ROOT / "python" / "daliforge" / "runtime", runtime)
    (runtime / "matrix.json").write_bytes(matrix)
    return env


def test_a_matrix_and_a_doctor_report_give_the_same_choice(node, released):
    done = node.run("-m", "old_ops", "select", "--json", "--host", released / "doctor.json")
    now, then = json.loads(done.stdout), stored(released / "select.json")
    assert now.keys() >= then.keys()
    assert (now["variant"], now["requirement"]) == (then["variant"], then["requirement"])
    assert [one["variant"] for one in now["rejected"]] == [o["variant"] for o in then["rejected"]]
    assert_holds(now["host"], {**then["host"], "source": now["host"]["source"]})


@pytest.mark.slow
def test_a_manifest_is_read_whole_and_doctor_keeps_its_keys(node, released, tmp_path):
    ask = "import json; from old_ops._runtime import loader, contract as c; "
    ask += "print(json.dumps(c.documents.to_document(loader.in_use().manifest, 1)))"
    (manifest,) = node.root.glob("lib/*/site-packages/old_ops_cuda13/manifest.json")
    assert_holds(json.loads(node.run("-c", ask).stdout), stored(manifest))

    driver = driver_settings(build_driver(tmp_path))
    now = json.loads(node.run("-m", "old_ops", "doctor", "--json", env=driver, status=None).stdout)
    then = stored(released / "doctor.json")
    assert now.keys() >= then.keys()
    for key in ("format", "shim", "variant", "installed"):
        assert_holds(now[key], then[key])
    assert_holds(now["host"]["gpus"], then["host"]["gpus"])


def test_loader_states_shard_indexes_and_seeds_give_the_same_batches(tmp_path, torch_env):
    folders = [tmp_path / release for release in ("389d501", "cd9f277", "b50f5ab")]
    for folder in folders:
        for release in ("389d501", folder.name):  # Only the first has the images.
            shutil.copytree(HERE / release / "loaders", folder, dirs_exist_ok=True)
    lines = torch_env.run(HERE / "loaders.py", *folders).stdout.splitlines()
    assert list(map(json.loads, lines)) == [stored(one / "batches.json") for one in folders]
