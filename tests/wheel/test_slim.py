import json
import shutil
import sys
import zipfile

import pytest
from support import PYTHON_TAG, Env, daliforge

from daliforge.errors import DaliforgeError
from daliforge.project.config import load_project
from daliforge.release.verify.test_wheels import find_natives, wheels_to_install
from daliforge.runtime.contract.elf import build_id
from daliforge.support.files import file_sha256
from daliforge.wheel.audit import audit
from daliforge.wheel.elf import read_elf
from daliforge.wheel.fatbin import containers
from daliforge.wheel.reader import Wheel
from daliforge.wheel.slim import slim, source_of

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
LIBRARY = "nvidia/dali/libdali_kernels.so"


@pytest.fixture
def small_dali(make_wheel, gpu_library):
    def make(version="2.4.0"):
        library = gpu_library.read_bytes()
        modules = [f"backend.cpython-{abi}-x86_64-linux-gnu.so" for abi in (311, 312, "314t")]
        files = {LIBRARY: library, **{f"nvidia/dali/{name}": library for name in modules}}
        files[f"nvidia_dali_cuda130-{version}.data/scripts/tool"] = b"#!python"
        return make_wheel(files, "nvidia-dali-cuda130", version)

    return make


def payloads(library):
    """The bytes of each fatbin entry, by kind and architecture."""
    data = library.read_bytes()
    section = next(one for one in read_elf(library).sections if one.name == ".nv_fatbin")
    found = containers(data, section.start, section.end)
    return {(e.kind, e.arch): data[e.start : e.end] for one in found for e in one.entries}


def test_nvidias_wheel_shrinks_and_still_takes_our_plugin(dali_wheel, demo_wheelhouse, tmp_path):
    original, out = dali_wheel("cuda13", "2.4.0"), tmp_path / "slim"
    daliforge("slim", original, "--arch", "90", "--python", PYTHON, "--out", out)
    (wheel,) = out.iterdir()
    assert wheel.name.startswith(f"nvidia_dali_cuda130-2.4.0+slim.sm90-{PYTHON_TAG}-{PYTHON_TAG}-")
    assert wheel.stat().st_size <= 0.55 * original.stat().st_size
    report = audit(wheel)
    assert (report.cubins, report.ptx, report.problems) == ((90,), (), ())
    with zipfile.ZipFile(original) as before, zipfile.ZipFile(wheel) as after:
        for name in ("LICENSE", "COPYRIGHT", "Acknowledgements.txt"):
            assert after.read(f"nvidia/dali/{name}") == before.read(f"nvidia/dali/{name}")

    # In a wheelhouse, it takes the pinned DALI's place for `daliforge test` and `bundle`.
    shutil.copytree(demo_wheelhouse, out, dirs_exist_ok=True)
    wheels = wheels_to_install(*find_natives(out, ()), load_project(demo_wheelhouse.parent))
    assert [one for one in wheels if one.name.startswith("nvidia_dali")] == [wheel]

    env = Env.create(tmp_path / "env", (out,))
    env.install("--no-cache", "demo-ops[cuda13,test]")
    env.run("-m", "demo_ops", "test", "--report", "report.json")
    tested = json.loads((env.root / "report.json").read_text())
    assert tested["dali"]["version"] == "2.4.0+slim.sm90" and tested["tests"]["passed"]
    assert "slimmed to code for sm_90\n" in env.run("-m", "demo_ops", "doctor", status=None).stdout


@pytest.mark.parametrize(
    ("arch", "cubins"),
    [([80], [80]), ([89], [86]), ([75, 87], [75, 86]), ([90], ["90a"]), ([103], ["100f"])],
)
def test_each_gpu_keeps_the_cubin_that_the_driver_would_choose(
    small_dali, gpu_library, tmp_path, arch, cubins
):
    with zipfile.ZipFile(slim(small_dali(), arch, [], tmp_path / "out")) as wheel:
        library = tmp_path / wheel.extract(LIBRARY, tmp_path)
        (marker,) = (name for name in wheel.namelist() if name.endswith("daliforge-slim.json"))
        left = json.loads(wheel.read(marker))
    assert payloads(library) == {(2, sm): payloads(gpu_library)[2, sm] for sm in cubins}
    assert build_id(library) == build_id(gpu_library)
    assert (left["cubins"], left["ptx"], left["python"]) == (cubins, [], ["3.11", "3.12", "3.14t"])


@pytest.mark.parametrize("arch", [70, 91, 120])
def test_an_architecture_without_code_is_refused(small_dali, tmp_path, arch):
    with pytest.raises(DaliforgeError, match=f"no code for sm_{arch}.*75, 80, 86, 90a, 100f"):
        slim(small_dali(), [80, arch], [], tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("version", "pythons", "name"),
    [
        ("2.4.0", [], "2.4.0+slim.sm80-py3-none"),
        ("2.4.0", ["3.14t"], "2.4.0+slim.sm80-cp314-cp314t"),
        ("2.4.0", ["cp312"], "2.4.0+slim.sm80-cp312-cp312"),
        ("2.4.0", ["3.11.7"], "2.4.0+slim.sm80-cp311-cp311"),
        ("2.4.0+ppu2.0", ["3.12", "3.11"], "2.4.0+ppu2.0.slim.sm80-cp311.cp312-none"),
        ("2.4.0+slim.sm75.sm80", ["3.12"], "2.4.0+slim.sm80-cp312-cp312"),
    ],
)
def test_name_metadata_and_record_agree(small_dali, tmp_path, version, pythons, name):
    wheel = slim(small_dali(version), [80], pythons, tmp_path / "out")
    assert wheel.name == f"nvidia_dali_cuda130-{name}-linux_x86_64.whl"
    assert not audit(wheel).problems
    names = zipfile.ZipFile(wheel).namelist()
    assert sum(".cpython-" in member for member in names) == (len(pythons) or 3)
    assert f"nvidia_dali_cuda130-{name.partition('-')[0]}.data/scripts/tool" in names


def test_slimming_in_two_steps_gives_the_same_wheel_as_in_one(small_dali, tmp_path):
    """`install` knows a slimmed DALI by the hash of the wheel that the plugin was linked to."""
    original = small_dali()
    halfway = slim(original, [75, 80], [], tmp_path / "halfway")
    twice = slim(halfway, [80], ["3.12"], tmp_path / "twice")
    with Wheel(twice) as wheel:
        assert source_of(wheel) == {"file": original.name, "sha256": file_sha256(original)}
    assert twice.read_bytes() == slim(original, [80], ["3.12"], tmp_path / "once").read_bytes()


def test_what_cannot_be_slimmed_is_named(small_dali, sound_wheel, rezip, tmp_path):
    def refusal(wheel, *options, status):
        return daliforge("slim", wheel, *options, "--out", tmp_path / "out", status=status).stderr

    wheel = small_dali()
    assert "3.11, 3.12, 3.14t" in refusal(wheel, "--arch=80", "--python=3.9", status=1)
    assert "looks like 80" in refusal(wheel, "--arch=hopper", status=2)
    assert "names no architecture" in refusal(wheel, "--arch=", status=2)
    assert "not a DALI wheel" in refusal(sound_wheel, "--arch=80", status=2)
    (tmp_path / "changed").mkdir()
    changed = rezip(wheel, tmp_path / "changed" / wheel.name, {LIBRARY: b"other"})
    assert "differs from RECORD" in refusal(changed, "--arch=80", status=1)
