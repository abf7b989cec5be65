"""What one `daliforge build-dali` was asked for."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daliforge.errors import UsageError
from daliforge.patching.dry_run import History
from daliforge.patching.series import Patch, load_series, named_series
from daliforge.project.choose import Overrides, choose, running_python
from daliforge.project.config import Project
from daliforge.project.lock import Lock
from daliforge.project.variants import Variant, declared_variants
from daliforge.support.files import key_of
from daliforge.support.paths import cache_root, user_path
from daliforge.support.toml import read_toml

CMAKE_FALSE = ("", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND")


@functools.cache
def upstream() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("upstream.toml"))


@dataclass(frozen=True)
class Options:
    """The command line."""

    vendor: str
    dali: str
    cuda: int
    out: Path
    source: str | None = None
    deps_source: str | None = None
    deps_prefix: Path | None = None
    pythons: Sequence[str] = ()
    overrides: Overrides = Overrides()  # noqa: RUF009 (it is frozen)
    cmake_options: Sequence[str] = ()
    work: Path | None = None
    jobs: int | None = None
    locked: bool = False


@dataclass(frozen=True)
class Job:
    project: Project
    options: Options
    variant: Variant
    """The variant for the first Python."""
    pythons: tuple[str, ...]
    source: str | Path
    """A git URL, or a folder that is taken as it is."""
    deps_source: str | Path
    work: Path

    @property
    def lock(self) -> Lock:
        return Lock(self.project.lock_path, self.options.locked)

    @property
    def prefix(self) -> Path:
        """Where DALI's dependencies are."""
        return self.options.deps_prefix or self.work / "prefix"

    @property
    def version(self) -> str:
        """The wheel's version, whose local part distinguishes it from NVIDIA's."""
        return f"{self.variant.dali.version}+{self.variant.vendor.name.replace('-', '.')}"

    @property
    def is_provisioned(self) -> bool:
        """Whether the toolkit is the pinned one, and neither the user's nor a vendor's SDK."""
        return not (self.variant.toolkit or self.variant.vendor.data.toolchain.root)

    @property
    def cmake_options(self) -> tuple[str, ...]:
        ours = upstream()["provisioned-options"] if self.is_provisioned else ()
        return (*ours, *self.variant.vendor.data.dali.cmake_options, *self.options.cmake_options)

    def is_on(self, name: str, default: bool = True) -> bool:
        """The value that CMake gives one of DALI's switches. The last `-D` wins."""
        found = (re.fullmatch(rf"-D *{name}(?::\w+)?=(.*)", one) for one in self.cmake_options)
        values = [one[1].upper() for one in found if one]
        return values[-1] not in CMAKE_FALSE if values else default

    @property
    def history(self) -> History:
        """Whether the source may be patched. NVIDIA's is not, but a fork or a folder may be."""
        return "pristine" if self.source == upstream()["repository"] else "unknown"

    @property
    def series_names(self) -> list[str]:
        """The vendor's series, and gcc's if this release needs it, since g++ compiles DALI."""
        release = self.variant.dali.version
        needs_gcc = any(patch.covers(release) for patch in named_series(self.project, "gcc"))
        return [self.variant.vendor.name, *["gcc"] * needs_gcc]

    @property
    def series(self) -> tuple[Patch, ...]:
        return load_series(self.project.patch_folders(*self.series_names))


def make_job(project: Project, options: Options) -> Job:
    # An unset shell variable must not send the build to upstream's repository.
    for flag, value in (("--source", options.source), ("--deps-source", options.deps_source)):
        if value == "":
            raise UsageError(f"{flag} is empty.", "Name a checkout or its URL, or remove the flag.")
    for option in options.cmake_options:
        if not option.startswith("-"):
            raise UsageError(
                f"--cmake-option {option!r} is not an option, and CMake would ignore it.",
                "Write it as --cmake-option=-DNAME=VALUE.",
            )
    variants = _variants(project, options)
    origin = variants[0].vendor.data.dali
    source = _origin(options.source, origin.repository or upstream()["repository"], project)
    deps = options.deps_source or _sibling_deps(source)
    if options.deps_prefix and not options.deps_prefix.is_dir():
        raise UsageError(f"--deps-prefix {options.deps_prefix} is not a folder.")
    name = f"{variants[0].target}-{key_of(project.lock_path, source)[:8]}"
    return Job(
        project=project,
        options=options,
        variant=variants[0],
        pythons=tuple(variant.python for variant in variants),
        source=source,
        deps_source=_origin(deps, origin.deps_repository or upstream()["deps-repository"], project),
        work=options.work or cache_root() / "dali-source" / name,
    )


def _variants(project: Project, options: Options) -> list[Variant]:
    """The variants as `build` would choose them, whether or not the project declares them."""
    vendor = project.vendor(options.vendor)
    platforms = {key: platform for platform, key in vendor.platforms.items()}
    if vendor.data.dali.source == "headers":
        raise UsageError(
            f"DALI's pipeline does not exist on {vendor.title}, so there is no DALI to build.",
            "`daliforge build` makes its wheel of kernels from DALI's headers alone.",
        )
    if f"cuda{options.cuda}" not in platforms:
        raise UsageError(
            f"{vendor.title} has no DALI for CUDA {options.cuda}.",
            f"Its platforms are for {', '.join(platforms)}.",
        )
    if not re.fullmatch(r"\d+\.\d+\.\d+", options.dali, re.ASCII):
        raise UsageError(
            f"--dali {options.dali!r} is not a DALI release.", "Write one like 1.44.0."
        )
    project = project.with_releases({platforms[f"cuda{options.cuda}"]: [options.dali]})
    possible = [variant.python for variant in declared_variants(project)]
    default = [] if running_python() in possible else possible[-1:]
    return choose(project, (), options.pythons or default, options.overrides)


def _origin(flag: str | None, declared: str, project: Project) -> str | Path:
    """A flag's path is relative to the current folder, and a vendor's to the project."""
    text = flag or declared
    path = user_path(text) if flag else project.root / user_path(text)
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises for a name that is too long)
        is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
        return path.resolve().as_uri() if is_bare else path.resolve()
    if re.match(r"[a-z+]+://|[\w.-]+@[\w.-]+:", text):
        return text
    raise UsageError(f"{text} is neither a folder nor a git URL.", "Name a checkout, or its URL.")


def _sibling_deps(source: str | Path) -> str | None:
    """A local DALI_deps next to a local DALI."""
    folder = source.parent / "DALI_deps" if isinstance(source, Path) else None
    return str(folder) if folder and folder.is_dir() else None
