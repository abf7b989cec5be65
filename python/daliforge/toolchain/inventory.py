"""The pinned toolchains: which there are, and which are in the cache."""

from dataclasses import dataclass
from pathlib import Path

from daliforge.support.files import is_complete
from daliforge.toolchain import conda, rocm
from daliforge.toolchain.base import pins
from daliforge.toolchain.cuda import pinned_root


@dataclass(frozen=True)
class PinnedToolchain:
    name: str
    source: str
    installed: bool
    path: Path


def inventory() -> list[PinnedToolchain]:
    places = {
        f"cuda-{pin['release']}": ("debian", pinned_root(int(major)))
        for major, pin in pins()["nvcc"].items()
    }
    places |= {f"rocm-{one}": ("pypi", rocm.pinned_root(one)) for one in rocm.pinned_majors()}
    places |= {name: ("conda-forge", conda.prefix_of(name)) for name in pins()["conda"]}
    return [
        PinnedToolchain(name, source, is_complete(path), path)
        for name, (source, path) in places.items()
    ]
