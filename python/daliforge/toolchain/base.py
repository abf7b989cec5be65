"""What a build needs to know about its compilers."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from daliforge.runtime.contract.documents import encode
from daliforge.runtime.contract.manifest import ToolchainPackage, UsedToolchain
from daliforge.support.files import file_sha256, key_of
from daliforge.support.toml import read_toml


@dataclass(frozen=True)
class HostCompiler:
    path: Path
    description: str
    packages: tuple[ToolchainPackage, ...] = ()
    """Empty for a compiler that the user installed."""
    library_folders: tuple[Path, ...] = ()
    """Where a pinned compiler keeps its own shared libraries, such as libgomp."""

    @property
    def for_c(self) -> Path | None:
        """The C compiler that goes with it, for dependencies that are written in C."""
        name = re.sub(r"c\+\+", "cc", re.sub(r"(?<!clan)g\+\+", "gcc", self.path.name))
        path = self.path.with_name(name.replace("clang++", "clang"))
        return path if path != self.path and path.exists() else None


@dataclass(frozen=True)
class Toolchain:
    compiler: str
    """`nvcc`, `clang` or `hip`."""
    language: str
    """CMake's name for the language of `.cu` files: `CUDA` or `HIP`."""
    version: str
    root: Path
    device_compiler: Path
    host: HostCompiler
    packages: tuple[ToolchainPackage, ...] = ()
    device_flags: tuple[str, ...] = ()
    """Flags without which the device compiler does not work; CMake's own checks get them too."""
    defines: Mapping[str, str] = field(default_factory=dict)
    """CMake variables, which win over the build's own."""
    bundled: tuple[Path, ...] = ()
    """Shared libraries to ship beside the plugin."""

    def identity(self) -> str:
        """A key of the compilers. Unpinned ones are hashed, since a version can be reused."""
        programs = ((self.device_compiler, self.packages), (self.host.path, self.host.packages))
        hashes = [_program_sha256(path) for path, packages in programs if not packages]
        return key_of(encode(self.manifest()), hashes)

    def manifest(self) -> UsedToolchain:
        """The toolchain without this machine's paths."""
        packages = {(one.name, one.version): one for one in (*self.packages, *self.host.packages)}
        ordered = tuple(packages[key] for key in sorted(packages))
        return UsedToolchain(self.compiler, self.version, self.host.description, ordered)


_program_sha256 = functools.cache(file_sha256)


@functools.cache
def pins() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("pins.toml"))
