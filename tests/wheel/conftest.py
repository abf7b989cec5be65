"""Really broken wheels: the template's wheel, with libraries from the pinned compilers."""

import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import run

from daliforge.project.choose import choose
from daliforge.project.config import load_project
from daliforge.source.fetch import DaliWheel
from daliforge.source.tree import pristine_tree
from daliforge.toolchain.resolve import resolve
from daliforge.wheel.archive import write_wheel

KERNEL = "__global__ void fill(int *out) { *out = 7; }\nvoid launch() { fill<<<1, 1>>>(0); }\n"


@dataclass
class Draft:
    """An unpacked wheel to spoil."""

    folder: Path
    name: str

    @property
    def package(self):
        return self.folder / "demo_ops_cuda13"

    @property
    def dist_info(self):
        return next(self.folder.glob("*.dist-info"))

    def edit(self, path, old, new):
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def edit_manifest(self, change):
        manifest = json.loads((self.package / "manifest.json").read_text())
        change(manifest)
        (self.package / "manifest.json").write_text(json.dumps(manifest))

    def retag(self, old, new):
        self.edit(self.dist_info / "WHEEL", old, new)
        self.name = self.name.replace(old, new)

    def pack(self):
        return write_wheel(self.folder, self.folder.parent / "out" / self.name)


@pytest.fixture(scope="session")
def sound_wheel(demo_wheelhouse):
    return next(demo_wheelhouse.glob("demo_ops_cuda13-*.whl"))


@pytest.fixture
def draft(sound_wheel, tmp_path):
    shutil.unpack_archive(sound_wheel, tmp_path / "draft", "zip")
    return Draft(tmp_path / "draft", sound_wheel.name)


@pytest.fixture(scope="session")
def toolchain(demo_wheelhouse):
    (variant,) = choose(load_project(demo_wheelhouse.parent), ["cuda13"])
    return resolve(variant)


@pytest.fixture(scope="session")
def dali_libs(dali_wheel):
    def find(platform="cuda13", version="2.4.0"):
        path = dali_wheel(platform, version)
        return pristine_tree(DaliWheel(path, sha256=path.parent.name)) / "lib"

    return find


@pytest.fixture(scope="session")
def compile_library(toolchain, tmp_path_factory):
    def make(target, source, *flags):
        file = tmp_path_factory.mktemp("source") / "library.cc"
        file.write_text(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        run(toolchain.host.path, "-shared", "-fPIC", file, "-o", target, *flags)
        return target

    return make


@pytest.fixture(scope="session")
def gpu_library(toolchain, tmp_path_factory):
    """A small library with cubins for 75, 80, 86, 90a and 100f, and PTX for 80."""
    folder = tmp_path_factory.mktemp("gpu")
    (folder / "kernel.cu").write_text(KERNEL)
    codes = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 80, 86, "90a", "100f")]
    run(
        *(toolchain.device_compiler, "-ccbin", toolchain.host.path, *toolchain.device_flags),
        *(
            *codes,
            "-gencode=arch=compute_80,code=compute_80",
            "-Xcompiler=-fPIC",
            "-c",
            "kernel.cu",
        ),
        cwd=folder,
    )
    link = ("-shared", "-Wl,--build-id", "kernel.o", "-o", "libkernel.so")
    run(toolchain.host.path, *link, cwd=folder)
    return folder / "libkernel.so"


@pytest.fixture
def make_wheel(tmp_path):
    """A wheel of anyone's, from a mapping of its files to their bytes."""

    def make(files, name="thing", version="1.0", tag="py3-none-linux_x86_64", requires=()):
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
        metadata += [f"Requires-Dist: {need}" for need in requires]
        files = {
            f"{stem}.dist-info/METADATA": "\n".join(
                [*metadata, "", "Version: 1 is fine."]
            ).encode(),
            f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n".encode(),
            **files,
        }
        for member, content in files.items():
            (tmp_path / stem / member).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / stem / member).write_bytes(content)
        return write_wheel(tmp_path / stem, tmp_path / f"{stem}-{tag}.whl")

    return make


@pytest.fixture(scope="session")
def rezip():
    """Copy a wheel with some members replaced (None: left out), and its RECORD as it was."""

    def copy(source, target, changes):
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
            for name, content in {**{n: old.read(n) for n in old.namelist()}, **changes}.items():
                if content is not None:
                    new.writestr(name, content)
        return target

    return copy
