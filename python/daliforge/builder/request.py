"""What one `daliforge build` was asked for, and the names that follow from it."""

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

import daliforge
from daliforge.builder.sources import files_under
from daliforge.project.config import Project
from daliforge.project.variants import Variant
from daliforge.support.files import file_sha256, key_of
from daliforge.support.paths import toolkit_root


@dataclass(frozen=True)
class Request:
    project: Project
    out: Path
    dev: int | None = None
    build_number: int | None = None
    locked: bool = False

    @property
    def shim_version(self) -> str:
        declared = self.project.metadata.version
        if self.dev is None:
            return declared
        return str(Version(f"{declared.partition('.dev')[0]}.dev{self.dev}"))

    def version(self, variant: Variant) -> str:
        """A native wheel's version. The DALI version is its local part, for pip to pair them."""
        mark = f".override.{key_of(variant.overrides)[:8]}" if variant.overrides else ""
        return str(Version(f"{self.shim_version}+dali.{variant.dali.version}{mark}"))

    def wheel_name(self, distribution: str, version: str, tag: str) -> str:
        number = [] if self.build_number is None else [str(self.build_number)]
        return "-".join([distribution.replace("-", "_"), version, *number, tag]) + ".whl"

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

    def project_table(self, variant: Variant) -> dict[str, Any]:
        """The `[project]` table of a native wheel."""
        metadata = self.project.metadata
        needs = [f"{metadata.name}=={self.shim_version}"]
        # A requirement on a vendor's DALI would fetch NVIDIA's wheel of the same name.
        if variant.dali.source == "index":
            needs.insert(0, f"{variant.dali.distribution}=={variant.dali.version}")
        return {
            **metadata.descriptive,
            "name": variant.distribution(self.project),
            "version": self.version(variant),
            "description": f"Native code of {metadata.name} for {variant.platform}",
            "requires-python": f"=={variant.python}.*",
            "dependencies": needs,
        }


@functools.cache
def toolkit_fingerprint() -> str:
    """Changes whenever the toolkit's own way of making a native wheel may."""
    package = Path(daliforge.__file__).parent
    parts = [
        "__init__.py",
        "builder",
        "project",
        "runtime/contract",
        "support",
        "toolchain",
        "wheel",
    ]
    files = [
        package / name for name in files_under(package, map(package.joinpath, parts), ["*.pyc"])
    ]
    files += sorted((toolkit_root() / "cpp").rglob("*.*"))
    return key_of([file_sha256(path) for path in files])
