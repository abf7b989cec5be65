"""Which DALI `--with-dali` carries for each native wheel."""

import json
import zipfile

import pytest
from stand_in_indexes import small_native, small_wheel
from support import ROOT

from daliforge.errors import DaliforgeError
from daliforge.project.config import load_project
from daliforge.release import offline_deps
from daliforge.release.index.update import add_to_index
from daliforge.source.fetch import DaliWheel
from daliforge.support.files import file_sha256

DALI = "nvidia_dali_cuda120"


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """NVIDIA's and a vendor's DALI under one file name, in place of those that are downloaded."""
    wheels = {
        name: small_wheel(tmp_path / name, DALI, "1.53.0", name)
        for name in ("cuda12", "ppu-cuda12")
    }
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        offline_deps, "linked_dali", lambda _, its: DaliWheel(wheels[its.platform], its.dali.sha256)
    )
    return wheels


def native(folder, platform, dali):
    source = "index" if platform == "cuda12" else "vendor"
    return small_native(
        folder, "ops", platform, version="1.53.0", source=source, sha256=file_sha256(dali)
    )


def slimmed(folder, dali, python_tag):
    wheel = small_wheel(folder, DALI, "1.53.0+slim.sm90")
    marker = {"source": {"file": dali.name, "sha256": file_sha256(dali)}}
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(
            f"{DALI}-1.53.0+slim.sm90.dist-info/daliforge-slim.json", json.dumps(marker)
        )
    return wheel.rename(folder / wheel.name.replace("py3", python_tag))


def carried(*wheels):
    return offline_deps.offline_wheels(wheels, load_project(ROOT))


def test_a_vendors_dali_does_not_take_the_place_of_its_namesake(pinned, tmp_path):
    natives = [native(tmp_path, platform, dali) for platform, dali in pinned.items()]
    assert carried(*natives) == list(pinned.values())
    assert carried(natives[0], pinned["ppu-cuda12"]) == [pinned["cuda12"]]
    with pytest.raises(
        DaliforgeError, match=r"the same name but different bytes.\n.*index of its own"
    ):
        add_to_index([*natives, *carried(*natives)], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_slimmed_dali_stands_in_only_for_its_source_and_its_pythons(pinned, tmp_path):
    dali = pinned["cuda12"]
    ours, other_python = native(tmp_path, "cuda12", dali), slimmed(tmp_path, dali, "cp311")
    assert carried(ours, other_python, slimmed(tmp_path, dali, "cp312")) == []
    assert carried(ours, slimmed(tmp_path, pinned["ppu-cuda12"], "cp312")) == [dali]
    with pytest.raises(DaliforgeError, match=r"not for Python 3\.12.*\n.*--python 3\.12"):
        carried(ours, other_python)
