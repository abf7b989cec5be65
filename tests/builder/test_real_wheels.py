"""This repository's own wheels, for each CUDA major: what they hold, and that they run."""

import json
import re
import shutil
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from support import PYTHON_TAG, ROOT, Env, daliforge, run, uv
from tiny import manifest_of, sha256

from daliforge.builder.sources import project_files
from daliforge.wheel.audit import audit
from daliforge.wheel.elf import read_elf
from daliforge.wheel.fatbin import nvidia_code

PHOTO = ROOT / "python" / "daliforge_ops" / "tests" / "data" / "photo.jpg"
TARGETS = ["cuda11-dali1.34.0", "cuda12-dali1.53.0", "cuda12-dali2.4.0", "cuda13-dali2.4.0"]
AUGMENT = """
import hashlib, sys
import numpy as np
from nvidia import dali
from daliforge_ops import fn

@dali.pipeline_def(batch_size=4, num_threads=2, device_id=None)
def pipeline():
    image = dali.fn.decoders.image(dali.fn.readers.file(files=[sys.argv[1]] * 4)[0])
    plain = fn.augment(image, hflip=1.0, mean=(0.5,) * 3, std=(0.25,) * 3, layout="HWC")
    ramp = np.arange(48 * 64 * 3).reshape(48, 64, 3).astype(np.uint8)
    fixed = dali.types.Constant(ramp, layout="HWC", device="cpu")
    drawn = fn.augment(fixed, hflip=0.5, color_jitter=(0.4, 0.4, 0.4, 0.1), erase_prob=0.9, seed=7)
    return image, plain, drawn

built = pipeline()
built.build()
image, plain, drawn = (np.array(batch.as_tensor()) for batch in built.run())
np.testing.assert_allclose(plain, (image[:, :, ::-1] / 255 - 0.5) / 0.25, atol=1e-5)
assert len({sample.tobytes() for sample in drawn}) == 4
print(hashlib.sha256(drawn.tobytes()).hexdigest())
"""


def native_wheel(wheelhouse, target):
    platform, version = target.split("-dali")
    (wheel,) = wheelhouse.glob(f"*_{platform}-0.1.0+dali.{version}-{PYTHON_TAG}-{PYTHON_TAG}-*")
    return wheel


def requirements(wheel):
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/METADATA"))
        return message_from_bytes(archive.read(name)).get_all("Requires-Dist")


def test_each_cuda_major_runs_on_a_photograph_with_the_same_draws(ops_env):
    digests = {ops_env(target).run("-c", AUGMENT, PHOTO).stdout for target in TARGETS}
    assert len(digests) == 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_native_wheel_fits_its_dali(target, wheelhouse, dali_wheel, tmp_path):
    platform, version = target.split("-dali")
    wheel = native_wheel(wheelhouse, target)
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 28
    assert requirements(wheel) == [f"nvidia-dali-{platform}0=={version}", "daliforge-ops==0.1.0"]

    manifest, report = manifest_of(wheel), audit(wheel)
    assert manifest["variant"] == f"{target}-{PYTHON_TAG}"
    assert manifest["dali"]["cxx11_abi"] == (platform != "cuda11")
    assert manifest["toolchain"]["version"].startswith(platform[4:])
    with zipfile.ZipFile(dali_wheel(platform, version)) as archive:
        library = Path(archive.extract("nvidia/dali/libdali.so", tmp_path))
    (code,) = (section for section in read_elf(library).sections if section.name == ".nv_fatbin")
    theirs = nvidia_code(library.read_bytes(), code.start, code.end)
    assert list(report.cubins) == sorted(theirs.cubins) == manifest["architectures"]["cubins"]
    assert list(report.ptx) == [max(report.cubins)]


def test_no_two_distributions_share_a_file(wheelhouse):
    owners = {}
    for wheel in wheelhouse.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                owners.setdefault(name, set()).add(wheel.name.partition("-")[0])
    assert max(map(len, owners.values())) == 1


def test_the_shim_requires_nothing_but_through_extras(wheelhouse):
    needs = requirements(next(wheelhouse.glob("daliforge_ops-*")))
    assert all("extra ==" in need for need in needs)
    assert 'daliforge-ops-cuda12==0.1.0; extra == "cuda12"' in needs


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_toolkit_builds_the_same_wheels(origin, wheelhouse, shared, tmp_path):
    checkout = tmp_path / "checkout"
    for name in project_files(ROOT, ROOT):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    if origin == "wheel":
        uv("build", "-q", "--out-dir", tmp_path / "dist", checkout)  # through an sdist
        requirement = next((tmp_path / "dist").glob("*.whl"))
    else:
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        for command in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "All")):
            run("git", *command, cwd=checkout)
        requirement = f"git+{checkout.as_uri()}"
    # Both origins are installed in one place, so that the second build finds its objects in ccache.
    shutil.rmtree(shared / "installed-toolkit", ignore_errors=True)
    env = Env.create(shared / "installed-toolkit")
    env.install(requirement)
    shutil.rmtree(checkout)

    empty = tmp_path / "empty"
    empty.mkdir()
    run(env.root / "bin" / "daliforge", "build", "--only", "cuda13-dali2.4.0", cwd=empty)
    built = {wheel.name: sha256(wheel) for wheel in (empty / "wheelhouse").iterdir()}
    assert len(built) == 2
    assert built == {name: sha256(wheelhouse / name) for name in built}


# Its own cache takes 4 GB. The largest groups start first, while the shared cache is still small.
@pytest.mark.xdist_group("runtime")
def test_cold_builds_elsewhere_give_the_same_bytes(small_project, dali_wheel, tmp_path):
    """Another folder, cache and time, with spaces and Chinese characters in both paths."""
    pyproject = small_project / "pyproject.toml"
    text = pyproject.read_text().replace("# cuda11", "cuda11")
    for platform, version in (("cuda11", "1.34.0"), ("cuda12", "2.4.0"), ("cuda13", "2.4.0")):
        text += f'[[tool.daliforge.pins]]\nplatform = "{platform}"\ndali = "{version}"\n'
        text += f"file = {json.dumps(str(dali_wheel(platform, version)))}\n"
    pyproject.write_text(text)
    elsewhere = tmp_path / "我的 项目"
    shutil.copytree(small_project, elsewhere, copy_function=shutil.copyfile)

    arguments = ("build", "--python", "3.12", "--arch", "90")
    daliforge(*arguments, cwd=small_project)
    cache = {"DALIFORGE_CACHE": tmp_path / "缓存 dir"}
    for platforms in ("cuda11", "cuda1[23]"):  # They share no compiler, and are large together.
        daliforge(*arguments, f"--only={platforms}", cwd=elsewhere, env=cache)
        shutil.rmtree(tmp_path / "缓存 dir")
    here, there = (
        {wheel.name: sha256(wheel) for wheel in (project / "wheelhouse").iterdir()}
        for project in (small_project, elsewhere)
    )
    assert len(here) == 4
    assert here == there


def test_the_shim_exports_no_internal_operator(ops_env):
    script = "import daliforge_ops as ops; print(*vars(ops), *vars(ops.fn))"
    names = ops_env(TARGETS[-1]).run("-c", script).stdout.split()
    assert "augment" in names and not {"draw_crop", "unstuff"} & set(names)
