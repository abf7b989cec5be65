"""This repository's own wheels, for each CUDA major: what they hold, and that they run."""

import re
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from builds import BY_CLANG, TARGETS, borrowing_cache, copy_project
from support import PYTHON_TAG, ROOT, Env, daliforge, run
from tiny import Tiny, manifest_of, sha256
from vendor_support import commit_all, differences, snapshot

from daliforge import __version__
from daliforge.project.config import load_project
from daliforge.project.values import processor
from daliforge.project.variants import dali_release
from daliforge.support.paths import cache_root
from daliforge.wheel.audit import audit
from daliforge.wheel.elf import read_elf
from daliforge.wheel.fatbin import nvidia_code

PHOTO = ROOT / "python" / "daliforge_ops" / "tests" / "data" / "photo.jpg"
MAJORS = {"cuda11": "1.34.0", "cuda12": "2.4.0", "cuda13": "2.4.0"}
# With its assertions, this header puts its own path into the code, which the build must map.
USE_OF_DALI = """#undef NDEBUG
#include "dali/core/tensor_layout.h"
int First(dali::TensorLayout &layout) { return layout.sample_layout().ndim(); }
extern "C" __attribute__((visibility("default"))) auto *first = &First;
#define FROM_DALI 0"""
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
    (wheel,) = wheelhouse.glob(f"*_{platform}-{__version__}+dali.{version}-{PYTHON_TAG}-*")
    return wheel


def hashes(folder):
    return {wheel.name: sha256(wheel) for wheel in folder.glob("*.whl")}


def requirements(wheel):
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/METADATA"))
        return message_from_bytes(archive.read(name)).get_all("Requires-Dist")


def pinned_architectures(platform, version):
    return list(dali_release(load_project(ROOT), platform, version).pin.arch[processor()])


def test_each_cuda_major_runs_on_a_photograph_with_the_same_draws(ops_env):
    digests = {ops_env(target).run("-c", AUGMENT, PHOTO).stdout for target in TARGETS}
    assert len(digests) == 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_native_wheel_fits_its_dali(target, wheelhouse, dali_wheel, tmp_path):
    platform, version = target.split("-dali")
    wheel = native_wheel(wheelhouse, target)
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 28
    shim = f"daliforge-ops=={__version__}"
    assert requirements(wheel) == [f"nvidia-dali-{platform}0=={version}", shim]

    manifest, report = manifest_of(wheel), audit(wheel)
    assert manifest["variant"] == f"{target}-{PYTHON_TAG}"
    assert manifest["dali"]["cxx11_abi"] == (platform != "cuda11")
    assert manifest["toolchain"]["version"].startswith(
        "22." if target == BY_CLANG else platform[4:]
    )
    with zipfile.ZipFile(dali_wheel(platform, version)) as archive:
        library = Path(archive.extract("nvidia/dali/libdali.so", tmp_path))
    (code,) = (section for section in read_elf(library).sections if section.name == ".nv_fatbin")
    theirs = nvidia_code(library.read_bytes(), code.start, code.end)
    assert sorted(theirs.cubins) == pinned_architectures(platform, version)
    assert list(report.cubins) == manifest["architectures"]["cubins"]
    with_ptx = list(report.cubins) if target == BY_CLANG else [max(report.cubins)]
    assert list(report.ptx) == with_ptx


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
    assert f'daliforge-ops-cuda12=={__version__}; extra == "cuda12"' in needs


def test_the_installed_toolkit_builds_the_same_wheels(builds, demo_wheelhouse, tmp_path):
    """It also builds the ROCm wheel of daliforge-ops, from the sources that it carries."""
    command = (builds.toolkit().root / "bin/daliforge", "build", "--only=cuda13", "--out", tmp_path)
    run(*command, cwd=demo_wheelhouse.parent)
    assert len(hashes(tmp_path)) == 2
    assert hashes(tmp_path) == hashes(demo_wheelhouse)


def test_a_wheel_and_git_install_the_same_toolkit_with_the_whole_project(builds, tmp_path):
    def files(folder):
        found = snapshot(folder).items()
        return {name: file[0] for name, file in found if file and "__pycache__" not in name}

    checkout = copy_project(ROOT, tmp_path / "checkout")
    commit_all(checkout)
    from_git = Env.create(tmp_path / "env")
    from_git.install("--no-deps", f"git+{checkout.as_uri()}")
    first, second = (
        next(env.root.glob("lib/*/*/daliforge")) for env in (builds.toolkit(), from_git)
    )
    assert differences(files(first), files(second)) == []
    for name in ("cpp", "patches", "python/daliforge_ops"):
        assert differences(files(checkout / name), files(first / "_project" / name)) == []


@pytest.fixture(scope="module")
def each_major(compilers, tmp_path_factory):
    """A small project that uses a header of DALI's, built for each CUDA major as by default."""
    tiny = Tiny.create(tmp_path_factory.mktemp("majors"), cache_root()).with_kernel()
    tiny.configure(platforms={name: {"dali": [dali]} for name, dali in MAJORS.items()}, pins=[])
    tiny.edit("src/module.cc", '#include "dali/term.h"', USE_OF_DALI)
    tiny.build("--python=3.12")
    return tiny


@pytest.mark.parametrize("platform", MAJORS)
def test_by_default_a_wheel_has_the_architectures_of_its_dali(each_major, platform):
    report = audit(next(each_major.out.glob(f"*_{platform}-*.whl")))
    assert list(report.cubins) == pinned_architectures(platform, MAJORS[platform])
    assert list(report.ptx) == [max(report.cubins)]


def test_cold_builds_elsewhere_give_the_same_bytes(each_major, demo_wheelhouse, tmp_path):
    """Another folder, cache and time, with spaces and Chinese characters in both paths."""
    # Only downloads are taken over. The compilers are installed anew, and everything is compiled.
    cache = borrowing_cache(
        tmp_path / "缓存 dir", "conda", "dali/*", "trees/*", "*/cuda-11-headers-*"
    )
    env = {"DALIFORGE_CACHE": cache, "PYTHONHASHSEED": "1"}
    builds = {each_major.out: ("--python=3.12", 4), demo_wheelhouse: ("--only=cuda13", 2)}
    for out, (option, count) in builds.items():
        elsewhere = copy_project(out.parent, tmp_path / f"我的 项目 {count}")
        daliforge("build", option, cwd=elsewhere, env=env)
        assert len(hashes(out)) == count
        assert hashes(elsewhere / "wheelhouse") == hashes(out)


def test_the_shim_exports_no_internal_operator(ops_env):
    script = "import daliforge_ops as ops; print(*vars(ops), *vars(ops.fn))"
    names = ops_env(TARGETS[-1]).run("-c", script).stdout.split()
    assert "augment" in names and not {"prepare"} & set(names)
