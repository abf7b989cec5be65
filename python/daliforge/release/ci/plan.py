"""What a project's pipeline does, whichever service runs it.

The scripts are fixed text. All that a user named reaches them in variables, which they quote.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from daliforge import __version__
from daliforge.errors import UsageError
from daliforge.project.config import Project
from daliforge.project.variants import Variant, declared_variants
from daliforge.support.toml import suggestion

IMAGE = "python:3.12-bookworm"
"""For builds without a vendor's SDK. CUDA 11's nvcc comes from the mirror that its apt uses."""
CACHE = ".daliforge-cache"
DOWNLOADS = (f"{CACHE}/dali", f"{CACHE}/conda")
COMPILER_CACHE = f"{CACHE}/ccache"
# A name or token before the host, or a password with a slash in it. A port does not count.
CREDENTIALS = r"https?://(?:[^/]*@|[^/:\[]*:(?!\d+/)\S*@)"

SET_UP = (
    'root="$PWD" tools="$(mktemp -d)"',
    'python3 -m venv "$tools"',
    'export PATH="$tools/bin:$PATH"',
    'python3 -m pip install --quiet -- "$TOOLKIT"',
    'cd "./$PROJECT_DIR"',
)
USE_CACHE = f'export DALIFORGE_CACHE="$root/{CACHE}"'
BUILD = (USE_CACHE, 'daliforge build --locked --only "$VARIANT" --out "$root/wheelhouse"')
TEST = (
    'daliforge test "$root/wheelhouse" --only "$VARIANT" --require-gpu --reports "$root/reports"',
)
PUBLISH = (
    'daliforge publish "$root/wheelhouse" --repository-url "${REPOSITORY_URL:?is not set}" '
    '--require-report "$root/reports"',
)
BUILD_DALI = (
    'daliforge build-dali --vendor "$VENDOR" --dali "$DALI" --cuda "$CUDA" '
    '--out "$root/dali-wheels"',
)


@dataclass(frozen=True)
class Job:
    name: str
    variables: Mapping[str, str]
    labels: tuple[str, ...]
    """Of the runner. Without any, the service's own is used."""
    image: str | None = None
    target: str = ""


@dataclass(frozen=True)
class Plan:
    name: str
    variables: Mapping[str, str]
    builds: tuple[Job, ...]
    tests: tuple[Job, ...]
    dali_builds: tuple[Job, ...]
    publisher: Job


def make_plan(
    project: Project, toolkit: str | None, repository_url: str | None, runners: Sequence[str]
) -> Plan:
    """`runners` are `ROLE=LABEL[,LABEL]`; a role is `cpu`, a vendor, or `<vendor>-sdk`."""
    variants = declared_variants(project, "x86_64")
    labels = _labels(variants, runners)
    variables = {
        # Outside any project, the root is the toolkit's own copy, and the lock is where one works.
        "PROJECT_DIR": _folder_in_repository(project.lock_path.parent),
        "TOOLKIT": toolkit or f"daliforge=={__version__}",
    }
    if toolkit and re.search(CREDENTIALS, toolkit):
        raise UsageError(
            "--install has credentials, which would be committed with the pipeline.",
            "Give them to the runners, in ~/.netrc or in git's credential helper.",
        )
    if repository_url:
        if not repository_url.startswith(("http://", "https://")):
            raise UsageError("--repository-url must start with https:// or http://.")
        if re.search(CREDENTIALS, repository_url):
            raise UsageError(
                "--repository-url has credentials, which would be committed with the pipeline.",
                "Keep them in the secrets TWINE_USERNAME and TWINE_PASSWORD.",
            )
        variables["REPOSITORY_URL"] = repository_url

    def builder(name: str, one: Variant, values: Mapping[str, str]) -> Job:
        role = _build_role(one)
        return Job(name, values, labels[role], IMAGE if role == "cpu" else None, one.target)

    releases = {one.target: one for one in variants if one.has_pipeline}
    return Plan(
        name=project.metadata.name,
        variables=variables,
        builds=tuple(builder(one.id, one, {"VARIANT": one.id}) for one in variants),
        tests=tuple(Job(one.id, {"VARIANT": one.id}, labels[one.vendor.name]) for one in variants),
        dali_builds=tuple(
            builder(
                target,
                one,
                {"VENDOR": one.vendor.name, "DALI": one.dali.version, "CUDA": str(one.major)},
            )
            for target, one in releases.items()
        ),
        publisher=Job("publish", {}, labels["cpu"], IMAGE),
    )


def to_yaml(document: Mapping[str, Any], command: str) -> str:
    """`document` under a header, with a blank line between its top-level keys."""
    parts = (
        yaml.dump(
            {key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
        )
        for key, value in document.items()
    )
    return f"# Written by `{command}`. Run that again when the matrix changes.\n" + "\n".join(parts)


class _Dumper(yaml.SafeDumper):
    """Scripts as blocks, lists of words on one line, and no anchors."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def represent_words(self, words: tuple[str, ...]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", words, flow_style=True)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(tuple, _Dumper.represent_words)


def _build_role(variant: Variant) -> str:
    installed = variant.vendor.data.toolchain.root is not None
    return f"{variant.vendor.name}-sdk" if installed else "cpu"


def _labels(variants: Sequence[Variant], runners: Sequence[str]) -> dict[str, tuple[str, ...]]:
    roles = [role for one in variants for role in (one.vendor.name, _build_role(one))]
    labels: dict[str, tuple[str, ...]] = {**{role: (role,) for role in roles}, "cpu": ()}
    for runner in runners:
        role, _, text = runner.partition("=")
        if role not in labels:
            raise UsageError(f"--runner: no job has the role {role!r}.", suggestion(role, labels))
        labels[role] = tuple(label.strip() for label in text.split(","))
        if not all(labels[role]):
            raise UsageError(f"--runner {runner} lacks a label.", f"Write it as {role}=gpu,h100.")
    return labels


def _folder_in_repository(root: Path) -> str:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return root.relative_to(top).as_posix()
