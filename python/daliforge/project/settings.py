"""The model of `[tool.daliforge]`. The settings reference is generated from it."""

from typing import Any, Literal

from pydantic import Field

from daliforge.project.pins import Pin
from daliforge.project.values import (
    Arch,
    CmakeValue,
    CondaSpec,
    CudaLibraryName,
    DaliVersion,
    ImportName,
    Processor,
    ShimPython,
)
from daliforge.project.vendors import Compiler
from daliforge.support.toml import Table

FORMAT = 1


class PlatformSettings(Table):
    """One entry of `[tool.daliforge.platforms]`."""

    dali: tuple[DaliVersion, ...] = Field(
        min_length=1, description="The DALI releases to build for."
    )
    arch: tuple[Arch, ...] | None = Field(
        default=None,
        min_length=1,
        description="GPU architectures. Default: the DALI wheel's, or else the vendor's.",
    )
    compiler: Compiler | None = Field(
        default=None, description="`nvcc`, `clang` or `hip`. Default: the vendor's."
    )
    toolkit: str | None = Field(
        default=None, description="An installed toolkit to use instead of the pinned toolchain."
    )
    host_compiler: str | None = Field(
        default=None, description="An installed C++ compiler to use instead of the pinned one."
    )


class Settings(Table):
    """`[tool.daliforge]`."""

    format: Literal[1] = Field(default=1, description="The version of this table's format.")
    package: str = Field(description="The folder of the Python package that becomes the shim.")
    import_name: ImportName | None = Field(
        default=None,
        description="The package's full name, such as `acme.ops` in a namespace package. Default: "
        "its folder's name.",
    )
    python: tuple[ShimPython, ...] = Field(
        default=("3.10", "3.11", "3.12", "3.13", "3.14"),
        min_length=1,
        description="The Pythons to build for, less those that a DALI release lacks.",
    )
    platforms: dict[str, PlatformSettings] = Field(
        min_length=1, description="The platforms to build for."
    )
    processors: tuple[Processor, ...] | None = Field(
        default=None,
        min_length=1,
        description="The processors to build for: `x86_64` and `aarch64`. Default: the build "
        "machine's own.",
    )
    cuda_libraries: tuple[CudaLibraryName, ...] = Field(
        default=(),
        description="CUDA's libraries to link to: `cublas`, `cufft`, `curand`, `npp`, `nvjpeg` or "
        "`nvrtc`.",
    )
    libraries: tuple[CondaSpec, ...] = Field(
        default=(), description="conda-forge packages for `find_package()`, such as `libtiff`."
    )
    sources: tuple[str, ...] | None = Field(
        default=None,
        description="Has no effect. Every operator that is compiled gets a wrapper.",
    )
    cxx_flags: tuple[str, ...] = Field(default=(), description="Extra flags for C++ sources.")
    device_flags: tuple[str, ...] = Field(default=(), description="Extra flags for `.cu` sources.")
    cmake_defines: dict[str, CmakeValue] = Field(default={}, description="Extra CMake variables.")
    pins: tuple[Pin, ...] = Field(
        default=(), description="Hashes or local wheels of DALI releases."
    )
    metadata: dict[str, Any] = Field(
        default={}, description="Keys of `[project]` that differ for the operator wheels."
    )
