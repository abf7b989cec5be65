"""The stages of `build-dali` after the compiler, on the contents of NVIDIA's own wheels.

Each release takes minutes, so the suite runs one. DALIFORGE_TEST_DALI names others, as in
"1.53.0 2.4.0".
"""

import os
import re
import shutil
import zipfile
from email import message_from_bytes
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import PYTHON_TAG, Env, daliforge, run, uv

from daliforge.support.files import ensure_folder
from daliforge.support.paths import cache_root
from daliforge.support.pip import unpack_wheels
from daliforge.toolchain.cuda import pinned_toolkit
from daliforge.wheel.audit import audit

RELEASES = os.environ.get("DALIFORGE_TEST_DALI", "2.4.0").split()
PLATFORMS = {"1.53.0": "cuda12", "2.4.0": "cuda13"}  # The operators' wheelhouse has these.
GENERATED = r"^nvidia/dali/(fn|ops|experimental/dynamic)/(?!_operators/).*\.pyi$"
SETUP = """\
from setuptools import find_namespace_packages, setup

setup(
    name={name!r},
    version="@DALI_VERSION@",
    packages=find_namespace_packages(include=["nvidia.dali*"]),
    include_package_data=True,
    py_modules=["rec2idx", "wds2idx"],
    scripts=["tfrecord2idx"],
    entry_points={{"console_scripts": ["wds2idx = wds2idx:main"]}},
    install_requires=[{requirements} @DALI_INSTALL_REQUIRES_NVIMGCODEC@],
)
"""

pytestmark = pytest.mark.slow


def unhashed(name):
    return re.sub(r"-[0-9a-f]{8}(?=\.so)", "", name)


def unbundle(wheel, compiled, prefix):
    """Undo NVIDIA's last steps: no stubs, and the libraries in a prefix under their own names."""
    with zipfile.ZipFile(wheel) as archive:
        others = rf"{GENERATED}|\.dist-info/|\.cpython-(?!{PYTHON_TAG[2:]}-)"
        archive.extractall(compiled, [x for x in archive.namelist() if not re.search(others, x)])
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    next(compiled.glob("*.data/scripts/tfrecord2idx")).rename(compiled / "tfrecord2idx")
    (compiled / "MANIFEST.in").write_text("graft nvidia\n")
    os.renames(compiled / "nvidia/dali/.libs", prefix / "lib")

    tools = cache_root() / "test-data" / "patchelf"
    ensure_folder(tools, lambda folder: unpack_wheels(["patchelf==0.17.2.4"], folder))
    (patchelf,) = (path for path in tools.rglob("patchelf") if path.is_file())
    patchelf.chmod(0o755)
    for path in [*compiled.glob("nvidia/dali/*.so"), *prefix.glob("lib/*")]:
        needed = run(patchelf, "--print-needed", path).stdout.split()
        pairs = [(name, unhashed(name)) for name in needed if name != unhashed(name)]
        edits = [word for pair in pairs for word in ("--replace-needed", *pair)]
        if path.is_relative_to(prefix):
            path = path.rename(path.with_name(unhashed(path.name)))
            edits += ["--set-soname", path.name]
        if edits:
            run(patchelf, *edits, path)
    return message_from_bytes(metadata), set(names)


@pytest.fixture(scope="module", params=RELEASES)
def rebuilt(request, dali_wheel, tmp_path_factory):
    version, platform = request.param, PLATFORMS[request.param]
    root = tmp_path_factory.mktemp("real-dali")
    metadata, names = unbundle(dali_wheel(platform, version), root / "compiled", root / "prefix")
    source = shutil.copytree(Path(__file__).parent / "mini" / "prebuilt", root / "DALI")
    (source / "VERSION").write_text(f"{version}\n")
    plain = [one for one in metadata.get_all("Requires-Dist") if not one.startswith("nvidia-")]
    codecs = next(one for one in metadata.get_all("Requires-Dist") if "nvimgcodec" in one)
    setup = SETUP.format(name=metadata["Name"], requirements="".join(f"{x!r}, " for x in plain))
    (source / "dali/python").mkdir(parents=True)
    (source / "dali/python/setup.py.in").write_text(setup)

    major = int(platform.removeprefix("cuda"))
    arguments = ["--vendor=nvidia", f"--dali={version}", f"--cuda={major}", "--arch=90"]
    arguments += ["--source", source, "--deps-prefix", root / "prefix", "--work", root / "work"]
    arguments += ["--toolkit", pinned_toolkit(major).root]
    arguments += [f"--cmake-option=-DCOMPILED={root / 'compiled'}"]
    arguments += [f"--cmake-option=-DDALI_INSTALL_REQUIRES_NVIMGCODEC={codecs!r},"]
    wheel = root / daliforge("build-dali", *arguments, cwd=root).stdout.strip()
    for folder in ("compiled", "prefix", "work"):
        shutil.rmtree(root / folder)
    yield SimpleNamespace(
        wheel=wheel, version=version, platform=platform, nvidias_names=names, codecs=codecs
    )
    shutil.rmtree(root)


def test_the_wheel_has_nvidias_stubs_and_libraries_and_passes_the_audit(rebuilt):
    def kept(names):
        wanted = (name for name in names if re.search(r"\.pyi$|/\.libs/.|/include/.*[^/]$", name))
        return {unhashed(name) for name in wanted}

    with zipfile.ZipFile(rebuilt.wheel) as archive:
        ours, theirs = kept(archive.namelist()), kept(rebuilt.nvidias_names)
    assert {"nvidia/dali/fn/__init__.pyi", "nvidia/dali/.libs/libz.so.1"} <= ours <= theirs
    # NVIDIA ships these two under a second name, which nothing links to.
    assert all(re.search(r"libaws-c-(common|s3)\.so\.1\.0\.0", name) for name in theirs - ours)
    report = audit(rebuilt.wheel)
    assert report.problems == ()
    assert rebuilt.wheel.name.endswith(f"+nvidia-{PYTHON_TAG}-none-{report.manylinux}.whl")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_installs_with_its_scripts_and_runs_the_operators(
    rebuilt, wheelhouse, tmp_path, installer
):
    env = Env.create(tmp_path / "env", pip=installer == "pip")
    env.install(rebuilt.codecs)  # From uv's cache, which the rebuilt wheel stays out of.
    pattern = f"*_{rebuilt.platform}-*+dali.{rebuilt.version}-{PYTHON_TAG}-*.whl"
    ops = [*wheelhouse.glob(pattern), f"{next(wheelhouse.glob('daliforge_ops-*.whl'))}[test]"]
    if installer == "pip":
        env.run("-m", "pip", "install", "-q", "--no-compile", rebuilt.wheel)
        env.run("-c", "import nvidia.dali")
    else:
        uv("pip", "install", "-q", "--no-cache", "--python", env.python, rebuilt.wheel, *ops)
        env.run("-m", "daliforge_ops", "test", "--", "-m", "dali and not gpu")
    for script in ("tfrecord2idx", "wds2idx"):
        done = run(env.root / "bin" / script, status=None)
        assert "usage" in (done.stdout + done.stderr).lower()
    shutil.rmtree(env.root)
