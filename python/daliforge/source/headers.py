"""NVIDIA's headers of a DALI release, whichever platform's wheel has them."""

import re
from pathlib import Path

from daliforge.errors import UsageError
from daliforge.project.choose import running_python
from daliforge.project.config import Project
from daliforge.project.lock import Lock
from daliforge.project.variants import dali_release
from daliforge.source.fetch import fetch_dali
from daliforge.source.tree import pristine_tree


def released_headers(project: Project, version: str) -> Path:
    """A read-only include folder, preferably from a platform that is known to have the release."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", version, re.ASCII):
        raise UsageError(f"{version!r} is not a DALI release.", "Write one like 1.53.0.")
    nvidia, declared = project.vendor("nvidia"), project.settings.platforms

    def likelihood(platform: str) -> tuple[bool, bool, bool]:
        is_built = platform in declared and version in declared[platform].dali
        return (
            is_built,
            version in nvidia.data.releases[nvidia.platforms[platform]],
            platform in declared,
        )

    release = dali_release(project, max(reversed(list(nvidia.platforms)), key=likelihood), version)
    python = release.pin.python[-1] if release.pin.python else running_python()
    return pristine_tree(fetch_dali(release, Lock(project.lock_path), python)) / "include"
