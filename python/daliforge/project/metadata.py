"""The operator distribution's name, version and requirements, from `[project]`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from daliforge.errors import UsageError
from daliforge.project.tables import suggestion

PASSED_ON = ("description", "license", "authors", "maintainers", "keywords", "classifiers", "urls")
KEYS = ("name", "version", "dependencies", "optional-dependencies", "license-files", *PASSED_ON)


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    dependencies: tuple[str, ...]
    extras: Mapping[str, tuple[str, ...]]
    license_files: tuple[str, ...]
    descriptive: Mapping[str, Any]
    """The keys of `[project]` that every wheel repeats as they are."""


def read_metadata(fields: Mapping[str, Any], overrides: Mapping[str, Any], path: Path) -> Metadata:
    for key in overrides.keys() - set(KEYS):
        raise UsageError(
            f"{path}: unknown setting tool.daliforge.metadata.{key}. {suggestion(key, KEYS)}"
        )
    try:
        name = canonicalize_name(str(fields["name"]), validate=True)
    except InvalidName:
        raise UsageError(
            f"{path}: {fields['name']!r} cannot name a distribution.",
            "Use ASCII letters, digits and dashes in project.name.",
        ) from None
    extras = fields.get("optional-dependencies", {})
    if not isinstance(extras, dict):
        raise UsageError(f"{path}: optional-dependencies must be a table of lists.")
    return Metadata(
        name=name,
        version=_version(fields.get("version"), path),
        dependencies=_requirements(fields.get("dependencies", []), path),
        extras={extra: _requirements(needs, path) for extra, needs in extras.items()},
        license_files=tuple(fields.get("license-files", ["LICEN[CS]E*", "COPYING*", "NOTICE*"])),
        descriptive={key: fields[key] for key in PASSED_ON if key in fields},
    )


def _version(text: object, path: Path) -> str:
    cure = 'Write a version such as version = "0.1.0" under [project].'
    if text is None:
        raise UsageError(f"{path} gives no version; a dynamic one is not supported.", cure)
    try:
        version = Version(str(text))
    except InvalidVersion:
        raise UsageError(f"{path}: {text!r} is not a valid version.", cure) from None
    if version.local:
        raise UsageError(f"{path}: the local part of {version} is kept for DALI's version.", cure)
    return str(version)


def _requirements(needs: object, path: Path) -> tuple[str, ...]:
    if not isinstance(needs, list):
        raise UsageError(f"{path}: requirements must be a list, in [ ] (found {needs!r}).")
    try:
        return tuple(str(Requirement(str(need))) for need in needs)
    except InvalidRequirement as error:
        raise UsageError(f"{path} has an invalid requirement: {error}") from None
