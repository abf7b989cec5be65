"""`index` and `publish` compare a release with the variants that its shim declares."""

import json
import zipfile

import pytest
from stand_in_indexes import PASSWORD, USER, small_native, small_wheel
from support import daliforge

from daliforge.errors import DaliforgeError
from daliforge.release.index.update import add_to_index
from daliforge.release.index.yank import yank


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path / "cache"))


def shim(folder, name="ops", version="1.0"):
    variants = [
        {
            "id": f"cuda{major}-dali{dali}-cp312",
            "platform": f"cuda{major}",
            "major": major,
            "vendor": "nvidia",
            "api": "cuda",
            "python": "3.12",
            "distribution": f"{name}-cuda{major}",
            "version": f"{version}+dali.{dali}",
            "dali": {"distribution": "nvidia-dali-cuda120", "version": dali, "source": "index"},
            "processors": {"x86_64": {"cubins": [90], "ptx": [90]}},
        }
        for major, dali in ((12, "1.53.0"), (12, "2.4.0"), (13, "2.4.0"))
    ]
    matrix = {"format": 1, "name": name, "package": name, "version": version, "vendors": {}}
    with zipfile.ZipFile(wheel := small_wheel(folder, name, version), "a") as archive:
        archive.writestr(
            f"{name}/_runtime/matrix.json", json.dumps(matrix | {"variants": variants})
        )
    return wheel


def test_index_refuses_a_shim_without_a_native_wheel_of_its_version(tmp_path):
    small_native(tmp_path / "in", "ops")
    shim(tmp_path / "in", version="1.1")
    refusal = daliforge("index", "in", "--out", "out", cwd=tmp_path, status=1).stderr
    assert "ops 1.1 has no native wheel" in refusal and "cuda13-dali2.4.0-cp312" in refusal
    assert not list((tmp_path / "out").rglob("*.whl"))


def test_index_counts_what_it_has_and_lists_what_a_release_lacks(tmp_path):
    out, said = tmp_path / "out", []
    add_to_index([small_native(tmp_path, "ops")], out, said.append)
    add_to_index([shim(tmp_path)], out, said.append)
    add_to_index([small_native(tmp_path, "ops", "cuda13")], out, said.append)
    assert [
        line.partition("ops 1.0 lacks the declared ")[2] for line in said if "ops 1.0" in line
    ] == [
        "cuda12-dali1.53.0-cp312, cuda13-dali2.4.0-cp312.",
        "cuda12-dali1.53.0-cp312.",
    ]


def test_a_yanked_native_wheel_does_not_count(tmp_path):
    (native,) = add_to_index([small_native(tmp_path, "ops")], tmp_path / "out")
    yank(str(tmp_path / "out"), native.filename, "Broken")
    with pytest.raises(DaliforgeError, match="has no native wheel"):
        add_to_index([shim(tmp_path)], tmp_path / "out")


def test_publish_does_the_same(servers, tmp_path):
    def publish(wheel, status=0):
        login = {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}
        url = servers["pypiserver"].upload
        return daliforge("publish", wheel, "--repository-url", url, env=login, status=status).stderr

    assert "lonely 1.0 has no native wheel" in publish(shim(tmp_path, "lonely"), status=1)
    assert servers["pypiserver"].filenames("lonely") == []
    publish(small_native(tmp_path, "lonely"))
    said = publish(shim(tmp_path, "lonely"))
    assert "lacks the declared cuda12-dali1.53.0-cp312, cuda13-dali2.4.0-cp312." in said
