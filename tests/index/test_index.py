"""`daliforge index`."""

import hashlib
import json
import os
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stand_in_indexes import serving, small_native, small_wheel
from support import Env, daliforge, run

from daliforge.errors import DaliforgeError, UsageError
from daliforge.release import offline_deps
from daliforge.release.index import update
from daliforge.release.index.update import add_to_index
from daliforge.runtime.install.index_client import Index
from daliforge.support.files import file_sha256

DALI = "nvidia_dali_cuda120"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path / "cache"))


def snapshot(folder):
    return {path: path.read_bytes() for path in (folder / "simple").rglob("*") if path.is_file()}


def listed(out, project):
    return [link.filename for link in Index(str(out / "simple")).links(project) or ()]


def test_the_pages_have_hashes_requires_python_and_metadata(tmp_path):
    hostile = 'Requires-Python: >=3.8,<4"><script>\n'
    wheel = small_wheel(tmp_path / "in", "My_Ops", "1.0+dali.2.4.0", headers=hostile)
    report = json.loads(daliforge("index", "in", "--out", "out", "--json", cwd=tmp_path).stdout)
    assert report["added"] == [wheel.name]
    folder = tmp_path / "out/simple/my-ops"
    metadata = zipfile.ZipFile(wheel).read("My_Ops-1.0+dali.2.4.0.dist-info/METADATA")
    assert (folder / f"{wheel.name}.metadata").read_bytes() == metadata
    digest, url = hashlib.sha256(metadata).hexdigest(), wheel.name.replace("+", "%2B")
    page = json.loads((folder / "index.json").read_text())
    assert (page["name"], page["versions"]) == ("my-ops", ["1.0+dali.2.4.0"])
    assert page["files"] == [
        {
            "filename": wheel.name,
            "url": url,
            "hashes": {"sha256": file_sha256(wheel)},
            "size": wheel.stat().st_size,
            "requires-python": '>=3.8,<4"><script>',
            "core-metadata": {"sha256": digest},
        }
    ]
    assert (
        f'<a href="{url}#sha256={file_sha256(wheel)}" data-requires-python="&gt;=3.8,&lt;4&quot;'
        f'&gt;&lt;script&gt;" data-core-metadata="sha256={digest}"'
    ) in (folder / "index.html").read_text()
    assert json.loads((folder.parent / "index.json").read_text())["projects"] == [
        {"name": "my-ops"}
    ]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["file", "html", "json"])
def test_pip_and_uv_install_from_it(form, tmp_path):
    small_wheel(tmp_path / "in", "leaf_ops", "1.0+dali.2.4.0", "VALUE = 7")
    small_wheel(tmp_path / "in", "leaf_ops", "2.0", headers="Requires-Python: >=4\n")
    small_wheel(tmp_path / "in", "root_ops", headers="Requires-Dist: leaf-ops<2\n")
    out, requested = tmp_path / "索引 one", []
    add_to_index(sorted((tmp_path / "in").iterdir()), out)

    def answer(request):
        requested.append(request.path)
        if form == "json" and request.path.endswith("/"):
            request.path += "index.json"
            request.extensions_map = {".json": "application/vnd.pypi.simple.v1+json"}

    with serving(out, answer) as address:
        url = (out / "simple").as_uri() if form == "file" else f"{address}simple"
        env = Env.create(tmp_path / "env")
        env.install("--no-cache", "--default-index", url, "root-ops")
        run(sys.executable, "-m", "pip", "install", "-i", url, "-t", tmp_path / "pip", "root-ops")
        assert len(Index(url).links("leaf-ops")) == 2
    assert env.run("-c", "import leaf_ops; print(leaf_ops.VALUE)").stdout == "7\n"
    assert (tmp_path / "pip/leaf_ops/__init__.py").read_text() == "VALUE = 7"
    assert form == "file" or sum(path.endswith(".metadata") for path in requested) == 4


@pytest.mark.parametrize(("name", "version"), [("ops", "1.0"), ("Ops", "1.0.0")])
def test_other_bytes_under_a_published_name_change_nothing(name, version, tmp_path):
    out, first = tmp_path / "out", small_wheel(tmp_path / "in", "ops", text="a")
    add_to_index([first], out)
    before, times = snapshot(out), first.stat()
    assert add_to_index([first], out) == []
    rebuilt = small_wheel(tmp_path / "in", name, version, text="b")
    os.utime(rebuilt, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(DaliforgeError, match=r"different bytes.*\n.*--build-number"):
        add_to_index([small_wheel(tmp_path / "in", "innocent"), rebuilt], out)
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("first", "second", "mixes"),
    [
        ("1.53.0", "2.4.0", False),
        ("1.53.0", "1.53.0+ppu2.0.0", True),
        ("1.44.0+ppu2.0.0", "2.4.0", True),
        ("1.44.0+ppu1.5.0", "1.53.0+ppu2.0.0", False),
        ("1.53.0+ppu2.0.0", "1.53.0+ppu2.1.0", True),
        ("2.4.0", "2.4.0+slim.sm90", True),
        ("1.53.0+slim.sm90", "2.4.0+slim.sm90", False),
        ("1.53.0+slim.sm80", "2.4.0+slim.sm90", True),
    ],
)
def test_flavours_of_dali_are_not_mixed(first, second, mixes, tmp_path):
    wheels = [small_wheel(tmp_path / "in", DALI, version) for version in (first, second)]
    add_to_index(wheels[:1], tmp_path / "out")
    if mixes:
        with pytest.raises(DaliforgeError, match="would mix flavours of nvidia-dali-cuda120"):
            add_to_index(wheels[1:], tmp_path / "out")
    else:
        add_to_index(wheels[1:], tmp_path / "out")
    assert len(listed(tmp_path / "out", DALI)) == (1 if mixes else 2)


def test_a_vendors_dali_without_a_local_version_is_known_by_its_hash(tmp_path):
    dali = small_wheel(tmp_path, DALI, "1.44.0")
    native = small_native(tmp_path, "ops", "ppu-cuda12", source="vendor", sha256=file_sha256(dali))
    add_to_index([dali, native], tmp_path / "out")
    with pytest.raises(DaliforgeError, match="would mix flavours"):
        add_to_index([small_wheel(tmp_path, DALI, "2.4.0")], tmp_path / "out")


@pytest.mark.slow
def test_adding_one_wheel_to_a_thousand_opens_no_other(tmp_path):
    wheels = [small_wheel(tmp_path / "in", "ops", f"1.{number}") for number in range(1000)]
    add_to_index(wheels, tmp_path / "out")
    new = small_wheel(tmp_path / "in", "ops", "2.0")
    watched = """
import sys
from daliforge.cli.main import main
sys.addaudithook(lambda event, what: event == "open" and ".whl" in str(what[0]) and print(what[0]))
main()
"""
    lines = run(sys.executable, "-c", watched, "index", "in", "--out", "out", cwd=tmp_path).stdout
    assert {Path(line).name for line in lines.splitlines()[:-1]} == {new.name}
    assert len(listed(tmp_path / "out", "ops")) == 1001


def test_a_stop_at_any_write_leaves_a_sound_index_that_a_rerun_completes(tmp_path, monkeypatch):
    wheels = [small_wheel(tmp_path, "ops"), small_native(tmp_path, "ops")]
    rename = Path.replace
    for allowed in range(10):
        out, budget = tmp_path / f"out{allowed}", iter(range(allowed))

        def full_disk(draft, path, budget=budget):
            if next(budget, None) is None:
                raise OSError("No space left on device")
            return rename(draft, path)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(Path, "replace", full_disk)
            add_to_index(wheels, out)
        reader = Index(str(out / "simple"))
        links = [*(reader.links("ops") or ()), *(reader.links("ops-cuda12") or ())]
        assert [reader.fetch(link, tmp_path)[1] for link in links] == [one.sha256 for one in links]
        assert listed(out, "ops-cuda12") or not listed(out, "ops")
        add_to_index(wheels, out)
        assert listed(out, "ops") + listed(out, "ops-cuda12") == [wheel.name for wheel in wheels]


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    wheels = [small_wheel(tmp_path, "ops", f"1.{number}") for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda wheel: add_to_index([wheel], tmp_path / "out"), wheels))
    assert listed(tmp_path / "out", "ops") == [wheel.name for wheel in wheels]


def test_a_wheel_that_changes_while_it_is_copied_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setattr(update.shutil, "copyfile", lambda _, draft: draft.write_bytes(b"other"))
    with pytest.raises(DaliforgeError, match="changed while"):
        add_to_index([small_wheel(tmp_path, "ops")], tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.whl"))


def test_lost_parts_are_restored_and_foreign_pages_are_left_alone(tmp_path):
    out, wheels = tmp_path / "out", [small_wheel(tmp_path, "ops", version) for version in "12"]
    add_to_index(wheels, out)
    whole, folder = snapshot(out), out / "simple/ops"
    for lost in ("index.json", "index.html", wheels[1].name):
        (folder / lost).unlink()
        add_to_index(wheels[1:], out)
        assert snapshot(out) == whole
    os.truncate(folder / wheels[1].name, 10)
    add_to_index(wheels[1:], out)
    assert snapshot(out) == whole
    for name, text, message in [
        ("index.json", '{"meta": {"_format": 2}}', "has format 2"),
        ("index.json", "{", "is damaged"),
        ("index.html", "<a href='https://elsewhere.invalid/ops.whl'>", "did not write"),
    ]:
        (folder / name).write_text(text)
        with pytest.raises(UsageError, match=message):
            add_to_index(wheels, out)


def test_bad_input_is_named(tmp_path):
    def refusal(status):
        return daliforge("index", "in", "--out", "out", cwd=tmp_path, status=status).stderr

    assert "in does not exist" in refusal(2)
    wheel = small_wheel(tmp_path / "in", "ops")
    shutil.move(wheel, wheel.with_name("other-1.0-py3-none-any.whl"))
    assert "its METADATA describes 'ops'" in refusal(1)
    wheel.with_name("other-1.0-py3-none-any.whl").write_bytes(b"PK")
    assert "cut off or damaged" in refusal(1)


def test_a_wheel_renamed_to_another_version_is_refused(tmp_path):
    renamed = small_wheel(tmp_path, "ops").rename(tmp_path / "ops-1.1-py3-none-any.whl")
    with pytest.raises(DaliforgeError, match=r"METADATA describes 'ops', version '1\.0'"):
        add_to_index([renamed], tmp_path / "out")


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("out/simple", "Name the folder above simple/"),
        ("out/simple/ops", "Name the folder above simple/"),
        ("https://index.invalid/ops", "--out is a URL"),
        ("file:///srv/index", "--out is a URL"),
        ("ops-1.0-py3-none-any.whl/index", "any.whl is not a folder"),
    ],
)
def test_a_mistaken_out_writes_nothing(out, message, tmp_path):
    wheel = small_wheel(tmp_path, "ops")
    add_to_index([wheel], tmp_path / "out")
    before = set(tmp_path.rglob("*"))
    assert message in daliforge("index", wheel, "--out", out, cwd=tmp_path, status=2).stderr
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_dependencies_are_carried_for_the_wheels_python_not_for_this_one(tmp_path):
    needs = (
        "Requires-Dist: old; python_version < '3.9'\nRequires-Dist: new; python_version >= '3.9'\n"
    )
    small_wheel(tmp_path / "in", "top", headers="Requires-Dist: middle[all]\n")
    extra = "Provides-Extra: all\nRequires-Dist: optional; extra == 'all'\n"
    small_wheel(tmp_path / "in", "middle", headers=needs + extra)
    for name in ("old", "new", "optional", "unrelated"):
        small_wheel(tmp_path / "in", name)
    add_to_index(sorted((tmp_path / "in").iterdir()), tmp_path / "out")
    target = offline_deps.Target("3.8", "x86_64", "2.28", (tmp_path / "out/simple").as_uri())
    wheels = offline_deps.download_all([offline_deps.Requirement("top")], target)
    names = {wheel.name.partition("-")[0] for wheel in wheels}
    assert names - {"new"} == {"top", "middle", "optional", "old"}
