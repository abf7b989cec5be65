import shutil

import pytest
from vendor_support import cutlass_headers

from daliforge.patching.series import load_series
from daliforge.source.fetch import DaliWheel
from daliforge.source.tree import pristine_tree

FLAGS = (
    'set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --compiler-options %s '
    '--Wno-deprecated-gpu-targets -Xfatbin -compress-all")\n'
)


@pytest.fixture
def tree(tmp_path):
    """A header tree with one numbered file."""
    folder = tmp_path / "tree"
    (folder / "dali" / "core").mkdir(parents=True)
    (folder / "dali" / "core" / "a.h").write_text("".join(f"line {n}\n" for n in range(1, 21)))
    return folder


@pytest.fixture
def series(tmp_path):
    """Load a series of `[[patch]]` bodies (text) and diffs (bytes)."""

    def load(*patches):
        folder = tmp_path / "patches" / "mine"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        text = ""
        for number, patch in enumerate(patches):
            if isinstance(patch, bytes):
                (folder / f"{number}.patch").write_bytes(patch)
            body = f'diff = "{number}.patch"' if isinstance(patch, bytes) else patch
            text += f'[[patch]]\nwhy = "a test"\n{body}\n'
        (folder / "series.toml").write_text(text, encoding="utf-8")
        return load_series([folder])

    return load


@pytest.fixture
def checkout(tmp_path):
    """Make a tree with real CUTLASS, and DALI's line of flags with these compiler options."""

    def make(cutlass="3.5.1.0", options=r"\"-fvisibility=hidden -Wno-free-nonheap-object\""):
        folder = tmp_path / "DALI"
        shutil.copytree(cutlass_headers(cutlass), folder / "third_party" / "cutlass" / "include")
        other = 'set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --compress-mode=size")\n'
        (folder / "CMakeLists.txt").write_text(f"project(DALI)\n{other}{FLAGS % options}{other}")
        return folder

    return make


@pytest.fixture(scope="session")
def real_headers(dali_wheel):
    """The include folders of three releases, which tests only read."""
    platforms = {"1.34.0": "cuda11", "1.53.0": "cuda12", "2.4.0": "cuda13"}
    wheels = {version: dali_wheel(platform, version) for version, platform in platforms.items()}
    return {
        version: pristine_tree(DaliWheel(wheel, wheel.parent.name)) / "include"
        for version, wheel in wheels.items()
    }
