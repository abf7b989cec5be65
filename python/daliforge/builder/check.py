"""Compile a project against releases of DALI, without linking or packaging."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from daliforge.builder.first_error import compile_errors_explained
from daliforge.builder.inputs import gather
from daliforge.builder.local.hook.headers import compile_steps
from daliforge.builder.request import Request
from daliforge.builder.scikit_build import (
    build_environment,
    configure,
    ninja_command,
    run_build,
    work_folder,
    workspace,
)
from daliforge.errors import DaliforgeError, MissingSdkError, UsageError
from daliforge.project.choose import matching, running_python
from daliforge.project.config import Project
from daliforge.project.variants import Variant, declared_variants


@dataclass(frozen=True)
class Outcome:
    platform: str
    dali: str
    status: Literal["passed", "failed", "skipped"]
    error: DaliforgeError | None = None


def variants_to_check(project: Project, releases: str | None, only: Sequence[str]) -> list[Variant]:
    """One variant for each platform and release, with one architecture and one Python."""
    if releases is not None:
        project = _declaring_range(project, releases)
    by_target: dict[str, Variant] = {}
    for variant in matching(declared_variants(project), only):
        if variant.target not in by_target or variant.python == running_python():
            by_target[variant.target] = variant
    return [
        replace(variant, arch=variant.arch[-1:], overrides=(("check", ""),))
        for variant in sorted(by_target.values(), key=lambda one: Version(one.dali.version))
    ]


def check_variant(request: Request, variant: Variant, *, named: bool) -> Outcome:
    """Compile one variant. A missing SDK is a failure only if the variant was asked for by name."""
    try:
        _compile(request, variant)
    except DaliforgeError as error:
        skipped = isinstance(error, MissingSdkError) and not named
        return Outcome(
            variant.platform, variant.dali.version, "skipped" if skipped else "failed", error
        )
    return Outcome(variant.platform, variant.dali.version, "passed")


def _compile(request: Request, variant: Variant) -> None:
    log = io.StringIO()
    inputs = gather(request, variant, lambda _: None, log)
    with workspace(work_folder(inputs)) as work, compile_errors_explained(inputs, work.folder):
        configure(inputs, work, log)
        steps = compile_steps(inputs.tools.ninja, work.build)
        if objects := [work.build / step["output"] for step in steps]:
            command = ninja_command(inputs, work.build, objects)
            run_build(inputs, command, work, build_environment(inputs), log)


def _declaring_range(project: Project, text: str) -> Project:
    """The project with every known release in the range, in place of those that it declares."""
    try:
        wanted = SpecifierSet(f"=={text}" if text[:1].isdigit() else text)
    except InvalidSpecifier:
        raise UsageError(
            f"--dali {text!r} is not a range of versions.",
            'Write one such as ">=1.34,<3" or 2.4.0.',
        ) from None
    known, declared = list(_known_releases(project)), project.settings.platforms
    chosen: dict[str, list[str]] = {}
    for version in wanted.filter(sorted({version for _, version in known}, key=Version)):
        platforms = [platform for platform, one in known if one == version]
        # If no declared platform has the release, use another platform of the same vendor.
        for platform in [one for one in platforms if one in declared] or platforms[-1:]:
            chosen.setdefault(platform, []).append(version)
    if not chosen:
        versions = ", ".join(sorted({version for _, version in known}, key=Version))
        raise UsageError(
            f"--dali {text} matches none of the known releases: {versions}.",
            "To check another release, declare it in tool.daliforge.platforms.",
        )
    return project.with_releases(chosen)


def _known_releases(project: Project) -> Iterator[tuple[str, str]]:
    """(platform, version) for all that the project declares or that its vendors list."""
    declared = project.settings.platforms
    for vendor in project.vendors.values():
        if not declared.keys().isdisjoint(vendor.platforms):
            for platform, key in vendor.platforms.items():
                own = declared[platform].dali if platform in declared else ()
                for version in dict.fromkeys([*vendor.data.releases[key], *own]):
                    yield platform, version
