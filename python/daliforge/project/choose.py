"""Choose the variants to build, from the declared matrix and the command line."""

import os
import re
import sys
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daliforge.errors import UsageError
from daliforge.project.config import Project
from daliforge.project.values import PROCESSORS, parse_arch, processor, shim_python
from daliforge.project.variants import Variant, declared_variants
from daliforge.project.vendors import Compiler
from daliforge.runtime.contract.gpu_apis import APIS, api_of_arch, arch_order
from daliforge.runtime.contract.variant_glob import matches
from daliforge.support.toml import suggestion


@dataclass(frozen=True)
class Overrides:
    """Flags that change a declared variant."""

    arch: str | None = None
    compiler: str | None = None
    toolkit: Path | None = None
    host_compiler: str | None = None


def running_python() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def matching(variants: Sequence[Variant], only: Sequence[str]) -> list[Variant]:
    """The variants that any glob matches, for any Python. A glob without a match is an error."""
    for pattern in only:
        if not any(matches(variant.id, pattern) for variant in variants):
            ids = [variant.id for variant in variants]
            names = ids if "-cp" in pattern else {variant.target for variant in variants}
            raise UsageError(
                f"{pattern!r} matches no variant of [tool.daliforge.platforms].",
                suggestion(pattern, names),
            )
    return [v for v in variants if not only or any(matches(v.id, pattern) for pattern in only)]


def choose(
    project: Project,
    only: Sequence[str] = (),
    pythons: Sequence[str] = (),
    overrides: Overrides | None = None,
    cpu: str | None = None,
) -> list[Variant]:
    """The running Python's variants, unless `pythons` or a glob with `-cp` names others."""
    wanted = [_python(text, project) for item in pythons for text in item.split(",")]
    wanted = wanted or [running_python()]
    variants = matching(declared_variants(project, cpu), only)
    chosen: set[str] = set()
    for pattern in only or ["*"]:
        found = [variant for variant in variants if matches(variant.id, pattern)]
        fitting = [variant for variant in found if variant.python in wanted]
        if "-cp" in pattern and not (pythons and fitting):
            fitting = found
        if not fitting:
            declared = ", ".join(dict.fromkeys(variant.python for variant in found)) or "none"
            raise UsageError(
                f"No variant{f' matching {pattern!r}' if only else ''} is for Python "
                f"{', '.join(wanted)}; the project and its DALI releases allow {declared}.",
                "Name one of those with --python, or change tool.daliforge.python.",
            )
        chosen.update(variant.id for variant in fitting)
    return _overridden([v for v in variants if v.id in chosen], overrides or Overrides())


def processors_of(named: Sequence[str], default: Sequence[str] | None = None) -> list[str]:
    """The processors that `--processor` names, else `default`, else this machine's."""
    names = [name for item in named for name in item.split(",")]
    for name in names:
        if name not in PROCESSORS:
            raise UsageError(f"There is no processor {name!r}.", suggestion(name, PROCESSORS))
    return list(dict.fromkeys(names or default or [processor()]))


def choose_for_processors(
    project: Project,
    only: Sequence[str],
    pythons: Sequence[str],
    overrides: Overrides,
    named: Sequence[str],
    say: Callable[[str], None],
) -> list[Variant]:
    """What `choose` gives for each processor, less the variants that cannot be built here."""
    cpus = processors_of(named, project.settings.processors)
    variants = [one for cpu in cpus for one in choose(project, only, pythons, overrides, cpu)]
    return buildable(variants, processor(), only, say)


def buildable(
    variants: Sequence[Variant], machine: str, only: Sequence[str], say: Callable[[str], None]
) -> list[Variant]:
    """Those that `machine` can build. It is an error if that leaves a glob without any."""
    kept = [one for one in variants if not one.why_not_built_on(machine)]
    left_out = [one for one in variants if one.why_not_built_on(machine)]
    for pattern in only or ["*"]:
        if not any(matches(one.id, pattern) for one in kept):
            for one in (one for one in left_out if matches(one.id, pattern)):
                raise UsageError(
                    f"{one.target} cannot be built for {one.processor} here: "
                    f"{one.why_not_built_on(machine)}.",
                    f"Build it on an {one.processor} machine, or leave it out with --only.",
                )
    for one in {(one.target, one.processor): one for one in left_out}.values():
        say(f"[{one.target}] is left out for {one.processor}: {one.why_not_built_on(machine)}.")
    return kept


def declaring(project: Project, platforms: Sequence[str]) -> Project:
    """The project with any undeclared `platforms` added, each with all its vendor's releases."""
    known = {
        platform: vendor.data.releases[key]
        for vendor in project.vendors.values()
        for platform, key in vendor.platforms.items()
        if platform in platforms and vendor.data.releases[key]
    }
    declared = {name: one.dali for name, one in project.settings.platforms.items()}
    return project.with_releases(known | declared)


def _python(text: str, project: Project) -> str:
    try:
        version = shim_python(re.sub(r"^(?:cp|python)?3\.?(\d+)(?:\.\d+)?", r"3.\1", text.strip()))
    except ValueError as error:
        raise UsageError(f"--python {text}: {error}.") from None
    if version not in project.settings.python:
        raise UsageError(
            f"--python {text} is not one of the project's Python versions: "
            f"{', '.join(project.settings.python)}.",
            "Add it to tool.daliforge.python.",
        )
    return version


def _overridden(variants: list[Variant], overrides: Overrides) -> list[Variant]:
    arch = _architectures(overrides.arch)
    apis = {APIS[variant.api] for variant in variants}
    for one in arch:
        if api_of_arch(one) not in apis:
            raise UsageError(
                f"--arch {one} applies to none of the chosen variants.", "Change --only."
            )
    compilers = typing.get_args(Compiler)
    if overrides.compiler and overrides.compiler not in compilers:
        raise UsageError(
            f"There is no compiler {overrides.compiler!r}.",
            suggestion(overrides.compiler, compilers),
        )
    if overrides.compiler and not any(overrides.compiler in api.compilers for api in apis):
        raise UsageError(f"--compiler {overrides.compiler} applies to none of the chosen variants.")
    if overrides.toolkit and len({variant.platform for variant in variants}) > 1:
        raise UsageError(
            "--toolkit names one toolkit, but several platforms are chosen.",
            "Add --only, or set DALIFORGE_<PLATFORM>_TOOLKIT for each.",
        )
    return [_override(variant, arch, overrides) for variant in variants]


def _override(variant: Variant, arch: Sequence[int | str], overrides: Overrides) -> Variant:
    changes: dict[str, Any] = {}
    marks: dict[str, str] = {}
    api = APIS[variant.api]
    own_arch = tuple(one for one in arch if api_of_arch(one) is api)
    if own_arch and own_arch != variant.arch:
        changes["arch"], marks["--arch"] = own_arch, ",".join(map(str, own_arch))
    compiler = overrides.compiler
    if compiler and compiler != variant.compiler and compiler in api.compilers:
        changes["compiler"] = marks["--compiler"] = compiler
    # Only replacing a pinned toolkit or compiler is an override. Relocating a declared one is not.
    variable = f"DALIFORGE_{variant.platform.upper().replace('-', '_')}_TOOLKIT"
    if toolkit := overrides.toolkit or os.environ.get(variable):
        changes["toolkit"] = Path(toolkit).absolute()
        if not variant.toolkit and not variant.vendor.data.toolchain.root:
            marks["--toolkit"] = "installed"
    if host := overrides.host_compiler or os.environ.get("DALIFORGE_HOST_COMPILER"):
        changes["host_compiler"] = host
        if not variant.host_compiler:
            marks["--host-compiler"] = "installed"
    return replace(variant, overrides=tuple(marks.items()), **changes)


def _architectures(text: str | None) -> list[int | str]:
    try:
        arch = {parse_arch(word) for word in re.split(r"[,;\s]+", text or "") if word}
    except ValueError as error:
        raise UsageError(f"--arch {text}: {error}.") from None
    return sorted(arch, key=arch_order)
