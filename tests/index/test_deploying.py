"""Wheel variants, lock files, and the commands of docs/deploying.md."""

import json
import re
import shutil
import sys

import pytest
from stand_in_hosts import nvidia_smi
from stand_in_indexes import serving, small_wheel
from stand_in_vendor import OPERATOR, replace_file, site_packages
from support import PYTHON_TAG, ROOT, Env, daliforge, run, uv

from daliforge import __version__
from daliforge.release.index.update import add_to_index
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.wheel.archive import write_wheel
from daliforge.wheel.variants import write_variant_wheels

LIKE_TRITON = """
import sys, numpy
from nvidia import dali
from nvidia.dali import plugin_manager
plugin_manager.load_library(sys.argv[1])
model = dali.Pipeline.deserialize(filename="models/preprocess/1/model.dali", batch_size=1)
model.feed_input("DALI_INPUT_0", [numpy.fromfile(sys.argv[2], numpy.uint8)])
assert "daliforge_ops" not in sys.modules
print(min(model.run()[0].shape()[0][:2]))
"""


@pytest.fixture(scope="module")
def with_variants(wheelhouse, tmp_path_factory):
    """The URL of an index that has the real wheels and their variants."""
    folder = shutil.copytree(wheelhouse, tmp_path_factory.mktemp("variants") / "wheels")
    write_variant_wheels(next(folder.glob("*-none-any.whl")), {"cuda12", "cuda13", "rocm6"})
    for _ in range(2):
        daliforge("index", folder, "--out", folder / "site")
    with serving(folder / "site") as url:
        yield f"{url}simple"


@pytest.mark.parametrize(
    ("driver", "gpu", "platform"),
    [("12.8", "8.0", "cuda12"), ("13.0", "7.5", "cuda13"), ("13.0", "7.0", "cuda12")],
)
def test_uv_picks_the_cuda_major(
    driver, gpu, platform, with_variants, links, monkeypatch, tmp_path
):
    monkeypatch.setenv("NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION", driver)
    monkeypatch.setenv("NV_VARIANT_PROVIDER_FORCE_SM_ARCH", gpu)
    env = Env.create(tmp_path / "env", links[1:])
    options = ("--preview-features=wheel-variants", "--index", with_variants)
    env.install(*options, "daliforge-ops", "numpy")
    env.run("-c", OPERATOR)
    report = json.loads(env.run("-m", "daliforge_ops", "doctor", "--json").stdout)
    assert report["installed"] == [f"daliforge-ops-{platform}=={__version__}+dali.2.4.0"]


def test_other_installers_still_get_the_shim(with_variants, tmp_path):
    options = ("--no-compile", "--index-url", with_variants, "daliforge-ops")
    run(sys.executable, "-m", "pip", "install", "--target", tmp_path / "pip", *options)
    uv("pip", "install", "--target", tmp_path / "uv", *options)
    for folder in (tmp_path / "pip", tmp_path / "uv"):
        (dist_info,) = folder.glob("*.dist-info")
        assert not (dist_info / "variant.json").exists()


def test_build_writes_the_variants_of_what_it_built(demo_wheelhouse, tmp_path):
    flags = ("--only=cuda13", "--wheel-variants", "--out", tmp_path)
    daliforge("build", *flags, cwd=demo_wheelhouse.parent)
    assert sorted(path.name for path in (tmp_path / "variants").iterdir()) == [
        "demo_ops-0.1.0-py3-none-any-cuda13.whl",
        "demo_ops-0.1.0-variants.json",
    ]


def test_poetry_and_uv_lock_an_application_over_three_pythons(demo_wheelhouse, tmp_path):
    """The real native wheel stands in for those of the other Pythons, under their tags."""
    (native,), tags = (
        demo_wheelhouse.glob("*_cuda13-*.whl"),
        {"cp310", "cp311", "cp312", PYTHON_TAG},
    )
    shim = shutil.copy(next(demo_wheelhouse.glob("*-none-any.whl")), tmp_path)
    wheels = [tmp_path / shim, *write_variant_wheels(tmp_path / shim, {"cuda13"})]
    for tag in tags:
        shutil.unpack_archive(native, tmp_path / tag, "zip")
        replace_file(next(tmp_path.glob(f"{tag}/*/WHEEL")), PYTHON_TAG.encode(), tag.encode())
        wheels.append(write_wheel(tmp_path / tag, tmp_path / native.name.replace(PYTHON_TAG, tag)))
    wheels.append(small_wheel(tmp_path, "nvidia_dali_cuda130", "2.4.0"))
    add_to_index(wheels, tmp_path / "site")
    poetry = Env.create(tmp_path / "poetry")
    poetry.install("poetry>=2.2,<3")
    (app := tmp_path / "app").mkdir()
    with serving(tmp_path / "site") as url:
        (app / "pyproject.toml").write_text(
            '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10,<3.14"\n'
            'dependencies = ["demo-ops[cuda13]"]\n'
            f'[[tool.poetry.source]]\nname = "ours"\nurl = "{url}simple"\n'
        )
        settings = {"POETRY_CACHE_DIR": tmp_path / "cache", "VIRTUAL_ENV": poetry.root}
        poetry.run("-m", "poetry", "lock", cwd=app, env=settings)
        uv("lock", "--python", sys.executable, "--default-index", f"{url}simple", cwd=app)
    for lock in ("poetry.lock", "uv.lock"):
        text = (app / lock).read_text()
        names = re.findall(r"demo_ops_cuda13-[^\"/]+\.whl", text)
        assert {WheelName.parse(name).python for name in names} == tags, lock
        assert "nvidia-dali-cuda130" in text


def test_the_manuals_dockerfiles(with_variants, make_pip_env, compiled_pip, tmp_path):
    """DALI is installed beforehand, by uv, because pip takes long to unpack it."""
    page = (ROOT / "docs/deploying.md").read_text()
    env = make_pip_env("nvidia-dali-cuda130==2.4.0")
    shutil.rmtree(site_packages(env) / "pip")
    (site_packages(env) / "pip").symlink_to(compiled_pip / "pip")
    (tmp_path / "node.txt").write_text(nvidia_smi("580.65.06", "13.0", "NVIDIA H100 PCIe"))
    (tmp_path / "pipeline.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    arguments = {"INDEX_URL": with_variants, "VARIANT": "cuda13-dali2.4.0"}
    commands = re.findall(r"(?m)^RUN (.*)", page)
    assert len(commands) == 7
    for command in commands:
        run("sh", "-ec", f'PATH="{env.root}/bin:$PATH"; {command}', cwd=tmp_path, env=arguments)
    plugin = tmp_path / re.search(r'plugin_libs=/opt/([^"]+)', page)[1]
    photo = ROOT / "python/daliforge_ops/tests/data/photo.jpg"
    assert env.run("-c", LIKE_TRITON, plugin, photo, cwd=tmp_path).stdout == "224\n"
