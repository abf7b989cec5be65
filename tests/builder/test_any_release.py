"""A DALI release needs no pin: what a pin would say is read from its wheel, and locked."""

import json

import pytest
from support import ROOT
from tiny import DALI
from tiny import dali_wheel as tiny_dali

from daliforge.project.config import load_project
from daliforge.project.values import processor
from daliforge.project.variants import dali_release
from daliforge.source.fetch import DaliWheel
from daliforge.source.unpinned import facts_of


@pytest.mark.parametrize(("platform", "version"), [("cuda11", "1.34.0"), ("cuda13", "2.4.0")])
def test_a_real_wheel_says_what_its_pin_does(dali_wheel, platform, version):
    pin = dali_release(load_project(ROOT), platform, version).pin
    facts = facts_of(DaliWheel(dali_wheel(platform, version), pin.sha256[processor()]))
    assert facts == {
        "cxx11-abi": pin.cxx11_abi,
        "python": list(pin.python),
        "arch": list(pin.arch[processor()]),
        "glibc": pin.glibc,
    }


def test_a_release_without_a_pin_is_locked_and_a_missing_one_is_explained(tiny, tmp_path):
    wheels = tiny_dali(tmp_path / "index", pythons=("3.11", "3.12")).parent
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}
    tiny.configure(pins=[])
    assert "--locked forbids" in tiny.run("build", "--locked", status=1).stderr
    variants = json.loads(tiny.run("matrix", "--json", env=index).stdout)
    assert [variant["python"] for variant in variants] == ["3.11", "3.12"]
    assert tiny.value(tiny.build("--locked", "--offline", "--python=3.12")[0]) == 0

    tiny.configure(platforms={"cuda13": {"dali": ["2.8.0"]}})
    said = tiny.run("build", env=index, status=1).stderr
    assert "There is no wheel of nvidia-dali-cuda130==2.8.0" in said and f"It has {DALI}" in said
    assert "`file` in [[tool.daliforge.pins]]" in said and "daliforge build-dali" in said


def test_every_release_of_dali_2_is_pinned():
    project = load_project(ROOT)
    for platform in ("cuda12", "cuda13"):
        for version in ("2.0.0", "2.1.0", "2.1.1", "2.2.0", "2.3.0", "2.4.0"):
            pin = dali_release(project, platform, version).pin
            assert pin.sha256.keys() == pin.arch.keys() == {"x86_64", "aarch64"}
            assert "3.12" in pin.python
