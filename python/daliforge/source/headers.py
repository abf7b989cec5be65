"""NVIDIA's headers of a DALI release, whichever platform's wheel has them."""

from contextlib import suppress
from pathlib import Path

from daliforge.errors import UsageError
from daliforge.project.choose import running_python
from daliforge.project.config import Project
from daliforge.project.lock import Lock
from daliforge.project.variants import dali_release
from daliforge.source.fetch import fetch_dali
from daliforge.source.tree import pristine_tree


def released_headers(project: Project, version: str) -> Path:
    """A read-only include folder. The project's own platforms are tried first."""
    releases = []
    for platform in [*project.settings.platforms, *reversed(project.vendor("nvidia").platforms)]:
        with suppress(UsageError):
            releases.append(dali_release(project, platform, version))
    for release in (one for one in releases if one.source != "vendor" and not one.file):
        python = release.pin.python[-1] if release.pin.python else running_python()
        return pristine_tree(fetch_dali(release, Lock(project.lock_path), python)) / "include"
    raise UsageError(
        f"No wheel of DALI {version} is pinned.",
        "Pin one in [[tool.daliforge.pins]], or name trees of both releases as TREE and "
        "--from-tree.",
    )
