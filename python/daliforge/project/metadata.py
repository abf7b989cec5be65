"""The operator distribution's name, version and requirements, from `[project]`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from daliforge.errors import UsageError
from daliforge.support.toml import nearest, suggestion

PASSED_ON = ("description", "license", "authors", "maintainers", "keywords", "classifiers", "urls")
SHIM_ONLY = ("readme", "scripts", "gui-scripts", "entry-points")
NEEDS = ("dependencies", "optional-dependencies")
KEYS = ("name", "version", "license-files", *NEEDS, *PASSED_ON, *SHIM_ONLY)
UNUSED = ("requires-python", "dynamic", "import-names", "import-namespaces")
LICENSE_FILES = ["LICEN[CS]E*", "COPYING*", "NOTICE*"]


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    dependencies: tuple[str, ...]
    extras: Mapping[str, tuple[str, ...]]
    license_files: tuple[str, ...]
    descriptive: Mapping[str, Any]
    """The keys of `[project]` that every wheel repeats as they are."""
    shim_only: Mapping[str, Any]
    """The keys that only the shim gets: the README, scripts and other entry points."""


def read_metadata(
    fields: Mapping[str, Any], overrides: Mapping[str, Any], tools: Mapping[str, Any], path: Path
) -> Metadata:
    for key in overrides.keys() - set(KEYS):
        raise UsageError(
            f"{path}: unknown setting tool.daliforge.metadata.{key}. {suggestion(key, KEYS)}"
        )
    # Refuse only likely misspellings, since [project] may gain keys that this release does not
    # know.
    for key in sorted(fields.keys() - {*KEYS, *UNUSED}):
        if near := nearest(key, (*KEYS, *UNUSED)):
            raise UsageError(f"{path}: unknown setting project.{key}. Did you mean {near!r}?")
    try:
        name = canonicalize_name(str(fields["name"]), validate=True)
    except InvalidName:
        raise UsageError(
            f"{path}: {fields['name']!r} is not a valid distribution name.",
            "Use ASCII letters, digits and dashes in project.name.",
        ) from None
    extras = fields.get("optional-dependencies", {})
    if not isinstance(extras, dict):
        raise UsageError(f"{path}: optional-dependencies must be a table of lists.")
    dynamic = set(fields.get("dynamic", ())) - fields.keys()
    # The build backend adds DALI to the dependencies, so a project declares them as dynamic. Only
    # another tool's table shows that it has some of its own that we would miss.
    elsewhere = "dynamic" in tools.get("setuptools", {}) or "metadata" in tools.get("hatch", {})
    for key in sorted(dynamic.intersection(NEEDS)) if elsewhere else ():
        raise UsageError(
            f"{path}: dynamic {key} from another tool's table are not supported.",
            "List them under [tool.daliforge.metadata].",
        )
    version = _version_from_git(tools, path) if "version" in dynamic else fields.get("version")
    descriptive = {key: fields[key] for key in PASSED_ON if key in fields}
    license_files = tuple(LICENSE_FILES)
    if "license-files" in fields:
        license_files = _license_files(fields["license-files"], path)
    if isinstance(descriptive.get("license"), dict) and "file" in descriptive["license"]:
        license_files += _license_files([descriptive.pop("license")["file"]], path)
    return Metadata(
        name=name,
        version=_version(version, path),
        dependencies=_requirements(fields.get("dependencies", []), path),
        extras={extra: _requirements(needs, path) for extra, needs in extras.items()},
        license_files=license_files,
        descriptive=descriptive,
        shim_only={key: fields[key] for key in SHIM_ONLY if key in fields},
    )


def _license_files(globs: object, path: Path) -> tuple[str, ...]:
    if not isinstance(globs, list) or not all(
        isinstance(glob, str) and Path(glob).parts[:1] not in ((), ("/",), ("..",))
        for glob in globs
    ):
        raise UsageError(f"{path}: license-files must be a list of globs within the project.")
    for glob in globs:
        try:
            found = any(file.is_file() for file in path.parent.glob(glob))
        except ValueError:
            found = False
        if not found:
            raise UsageError(
                f"{path}: no licence file matches {glob!r}.", "Add the file, or correct its name."
            )
    return tuple(globs)


def _version_from_git(tools: Mapping[str, Any], path: Path) -> str:
    """Ask setuptools-scm, which also reads an sdist's PKG-INFO and its environment variables."""
    import setuptools_scm

    from_hatch = tools.get("hatch", {}).get("version", {"source": "vcs"}).get("source")
    if from_hatch != "vcs" or "version" in tools.get("setuptools", {}).get("dynamic", {}):
        raise UsageError(
            f"{path}: a dynamic version comes from git's tags, not from another tool's table.",
            "Remove that table, or write the version under [project].",
        )
    options: dict[str, Any] = dict(tools.get("setuptools_scm", {}))
    for key in ("write_to", "version_file"):  # Reading the settings must change no file.
        options.pop(key, None)
    options |= {"root": str(path.parent / options.get("root", ".")), "fallback_root": path.parent}
    options["local_scheme"] = "no-local-version"  # That part is reserved for DALI's version.
    try:
        return str(setuptools_scm.get_version(**options))
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"{path}: the version is dynamic, but git reports none: {str(error).splitlines()[0]}",
            "Build from a git checkout that has its tags, or from an sdist, or set "
            "SETUPTOOLS_SCM_PRETEND_VERSION.",
        ) from None


def _version(text: object, path: Path) -> str:
    fix = 'Write a version such as version = "0.1.0" under [project].'
    if text is None:
        raise UsageError(f"{path} gives no version.", fix)
    if not isinstance(text, str):  # TOML reads 1.10 as the number 1.1
        raise UsageError(f"{path}: the version is not in quotes.", fix)
    try:
        version = Version(text)
    except InvalidVersion:
        raise UsageError(f"{path}: {text!r} is not a valid version.", fix) from None
    if version.local:
        raise UsageError(
            f"{path}: the local part of {version} is reserved for DALI's version.", fix
        )
    return str(version)


def _requirements(needs: object, path: Path) -> tuple[str, ...]:
    if not isinstance(needs, list):
        raise UsageError(f"{path}: requirements must be a list, in [ ] (found {needs!r}).")
    try:
        return tuple(str(Requirement(str(need))) for need in needs)
    except InvalidRequirement as error:
        raise UsageError(f"{path} has an invalid requirement: {error}") from None
