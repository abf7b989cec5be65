"""From an empty folder to an operator that runs."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, daliforge, run

from daliforge.errors import UsageError
from daliforge.project.config import load_project
from daliforge.project.variants import declared_variants
from daliforge.scaffold.new import create_project
from daliforge.support.files import file_sha256
from daliforge.toolchain.cuda import pinned_toolkit

BOTH_IN_ONE_PIPELINE = """
import numpy as np
from nvidia import dali
import daliforge_ops.fn, demo_ops.fn

image = np.arange(12, dtype=np.uint8).reshape(1, 4, 3)
pipeline = dali.Pipeline(batch_size=1, num_threads=1, device_id=None)
with pipeline:
    images = dali.fn.external_source(lambda: [image], layout="HWC")
    images = demo_ops.fn.brighten(images, amount=250)
    uint8 = dali.types.UINT8
    pipeline.set_outputs(daliforge_ops.fn.augment(images, hflip=1.0, dtype=uint8, layout="HWC"))
pipeline.build()
print(np.array(pipeline.run()[0][0]).ravel().tolist())
"""
TUTORIAL_PLUGIN = """
import numpy as np
from nvidia import dali
import demo_ops

demo_ops.load()
pipeline = dali.Pipeline(batch_size=1, num_threads=1, device_id=None)
with pipeline:
    pipeline.set_outputs(dali.fn.demo_ops.copy(dali.fn.external_source(lambda: [np.arange(3)])))
pipeline.build()
print(np.array(pipeline.run()[0][0]).tolist())
"""


def test_a_new_project_installs_with_pip_and_runs_beside_ours(
    demo_wheelhouse, native_wheel, tested, make_pip_env, tmp_path
):
    assert tested["status"] == "passed"
    daliforge("index", demo_wheelhouse, "--out", tmp_path / "index")
    env = make_pip_env("daliforge-ops[cuda13,test]")
    index = (tmp_path / "index" / "simple").as_uri()
    env.run("-m", "pip", "install", "--index-url", index, "demo-ops[cuda13]")
    result = json.loads(env.run("-c", BOTH_IN_ONE_PIPELINE).stdout)
    assert result == [255] * 6 + [253, 254, 255, 250, 251, 252]

    # pip records no hash for a wheel from an index, and the report is bound all the same.
    env.run("-m", "demo_ops", "test", "--report", "report.json")
    wheel = json.loads((env.root / "report.json").read_text())["wheel"]
    assert (wheel["file"], wheel["sha256"]) == (native_wheel.name, file_sha256(native_wheel))


def test_a_plugin_in_the_tutorials_style_moves_over(small_project, dali_wheel, demo_env):
    """The recipe in docs/new-project.md."""
    shutil.rmtree(small_project / "cpp")
    shutil.copytree(Path(__file__).parent / "tutorial_plugin", small_project / "cpp")
    cmake = small_project / "CMakeLists.txt"
    kept = [line for line in cmake.read_text().splitlines() if not line.startswith("daliforge_")]
    kept += [f"set(CMAKE_{one}_FLAGS_RELEASE -DNDEBUG)" for one in ("CXX", "CUDA")]  # Quicker.
    cmake.write_text("\n".join([*kept, "daliforge_add_plugin(cpp/copy.cc cpp/copy.cu)\n"]))
    for module in (small_project / "demo_ops" / name for name in ("__init__.py", "fn.py")):
        module.write_text(re.sub("from ._operators.*", "", module.read_text()))
    daliforge("build", "--only=cuda13", "--arch=90", cwd=small_project)
    for wheel in small_project.glob("wheelhouse/*.whl"):
        shutil.unpack_archive(wheel, small_project / "site", "zip")
    done = demo_env.run("-c", TUTORIAL_PLUGIN, env={"PYTHONPATH": small_project / "site"})
    assert done.stdout == "[0, 1, 2]\n"


@pytest.mark.parametrize(
    ("folder", "name", "package"),
    [("My Ops.v2", None, "my_ops_v2"), ("算子", "suan-zi", "suan_zi"), ("a__b", None, "a_b")],
)
def test_names_come_from_the_folder(tmp_path, folder, name, package):
    create_project(tmp_path / folder, name)
    project = load_project(tmp_path / folder)
    assert (project.package, project.metadata.name) == (package, package.replace("_", "-"))
    assert f"import {package}\n" in (project.package_dir / "tests/test_brighten.py").read_text()
    assert len((project.root / "CMakeLists.txt").read_text().splitlines()) <= 10


@pytest.mark.parametrize("name", ["算子", "3d", "it's", "class", "random", "test", "index", ""])
def test_a_name_that_cannot_work_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match="--name"):
        create_project(tmp_path / "project", name)
    assert not list(tmp_path.iterdir())


def test_a_new_project_declares_every_python_of_its_dali(tmp_path):
    create_project(tmp_path, "demo-ops")
    project = load_project(tmp_path)
    # DALI's wheel has 3.15, but the nvImageCodec that it requires does not.
    wanted = (*project.settings.python, "3.15")
    assert {one.dali.pin.python for one in declared_variants(project)} == {wanted}


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    (tmp_path / "pyproject.toml").write_text("mine")
    assert "pyproject.toml exists" in daliforge("new", tmp_path, "--name=x", status=2).stderr
    assert len(list(tmp_path.iterdir())) == 2
    (tmp_path / "pyproject.toml").unlink()
    daliforge("new", ".", "--name=x", cwd=tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"
    assert load_project(tmp_path).package == "x"


def test_no_name_of_dalis_own_is_accepted(demo_env, tmp_path):
    """DALI raises when a plugin's module has the name of one of its operators."""
    listing = "from nvidia.dali import fn, ops; print(*dir(fn), *dir(ops))"
    names = [name for name in demo_env.run("-c", listing).stdout.split() if name[0].islower()]
    assert "rotate" in names
    for name in names:
        with pytest.raises(UsageError, match=f"'{name}' is taken"):
            create_project(tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gamma", "register"])
def test_a_name_that_c_uses_compiles(tmp_path, name):
    create_project(tmp_path / name)
    (cuda,) = pinned_toolkit(13).root.glob("targets/*/include")
    options = [f"-I{ROOT / 'cpp/include'}", f"-I{cuda}", f'-DDALIFORGE_PACKAGE="{name}"', "-xc++"]
    source = tmp_path / name / "cpp" / "brighten.cu"
    assert run("g++", "-fsyntax-only", "-include", "cmath", *options, source).stderr == ""


def test_importing_the_source_in_place_of_the_package_says_so(small_project):
    done = run(sys.executable, "-c", "import demo_ops", cwd=small_project, status=1)
    assert "is the source of demo_ops" in done.stderr
    assert "run Python from another folder" in done.stderr
