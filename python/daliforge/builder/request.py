"""What one `daliforge build` was asked for, and the names that follow from it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

import daliforge
from daliforge.project.config import Project
from daliforge.project.variants import Variant
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import key_of
from daliforge.support.network import Network
from daliforge.toolchain.cuda_libraries import required_libraries


@dataclass(frozen=True)
class Request:
    project: Project
    out: Path
    dev: int | None = None
    build_number: int | None = None
    locked: bool = False
    network: Network = Network()  # noqa: RUF009 (frozen)
    # The build backend's options. A wheel that is built with them is only for this machine.
    editable: bool = False
    local_build_type: str | None = None
    sanitize: tuple[str, ...] = ()

    @property
    def build_type(self) -> str:
        declared = self.project.settings.cmake_defines.get("CMAKE_BUILD_TYPE", "Release")
        return self.local_build_type or str(declared)

    @property
    def strips(self) -> bool:
        return not self.editable and self.build_type.lower() not in ("debug", "relwithdebinfo")

    @property
    def for_debugging(self) -> bool:
        """Whether the sources keep their real paths, at which a debugger finds them."""
        return self.editable or (self.local_build_type is not None and not self.strips)

    @property
    def requires_python(self) -> str:
        """The same in all wheels of a version, as Poetry needs. Tags name the exact Python."""
        return f">={min(self.project.settings.python, key=Version)}"

    @property
    def shim_version(self) -> str:
        declared = self.project.metadata.version
        if self.dev is None:
            return declared
        return str(Version(f"{declared.partition('.dev')[0]}.dev{self.dev}"))

    def version(self, variant: Variant) -> str:
        """A native wheel's version. The DALI version is its local part, for pip to pair them."""
        suffix = f".override.{key_of(variant.overrides)[:8]}" if variant.overrides else ""
        return str(Version(f"{self.shim_version}+dali.{variant.dali.version}{suffix}"))

    def wheel_name(self, distribution: str, version: str, tag: str) -> str:
        number = "" if self.build_number is None else str(self.build_number)
        return str(WheelName(distribution, version, number, *tag.split("-")))

    def wheel_file(self, tag: str, *, pure: bool) -> str:
        """The text of `dist-info/WHEEL`."""
        lines = [
            "Wheel-Version: 1.0",
            f"Generator: daliforge {daliforge.__version__}",
            f"Root-Is-Purelib: {str(pure).lower()}",
            *([] if self.build_number is None else [f"Build: {self.build_number}"]),
            f"Tag: {tag}",
        ]
        return "\n".join(lines) + "\n"

    def license_files(self) -> list[Path]:
        root = self.project.root
        globs = self.project.metadata.license_files
        return sorted({path for glob in globs for path in root.glob(glob) if path.is_file()})

    def copy_licenses(self, dist_info: Path) -> None:
        for path in self.license_files():
            target = dist_info / "licenses" / path.relative_to(self.project.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)

    def native_needs(self, variant: Variant) -> list[str]:
        """What a variant's code requires: its DALI, and CUDA's libraries."""
        libraries = required_libraries(variant, self.project.settings.cuda_libraries)
        dali = f"{variant.dali.distribution}=={variant.dali.version}"
        # A requirement on a vendor's DALI would fetch NVIDIA's wheel of the same name.
        return [dali] * (variant.dali.source == "index") + [one.requirement for one in libraries]

    def project_table(self, variant: Variant) -> dict[str, Any]:
        """The `[project]` table of a native wheel."""
        metadata = self.project.metadata
        return {
            **metadata.descriptive,
            "name": variant.distribution(self.project),
            "version": self.version(variant),
            "description": f"Native code of {metadata.name} for {variant.platform}",
            "requires-python": self.requires_python,
            "dependencies": [*self.native_needs(variant), f"{metadata.name}=={self.shim_version}"],
        }
