"""Run pip against the package index that the user configured."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from daliforge.runtime.install.settings import (
    pip_install_settings,
    uv_default_index,
    uv_first_indexes,
)
from daliforge.support.network import network_for
from daliforge.support.paths import cache_root, user_path
from daliforge.support.process import run

OLDEST_PYTHON = "3.10"
NEWEST_GLIBC_MINOR = 43
ROUTES = {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_PROXY"}
ROUTES |= {"PIP_TRUSTED_HOST", "PIP_CERT", "PIP_CLIENT_CERT", "PIP_KEYRING_PROVIDER"}
ROUTES |= {"PIP_RETRIES", "PIP_TIMEOUT"}
"""pip's settings that say where its indexes are, and how to reach them."""


def pip(
    arguments: Sequence[str | Path],
    log: TextIO | None = None,
    *,
    index: str | None = None,
    what: str = "a Python package",
) -> str:
    """Run pip for wheels only. With `index`, that index is the only place where pip looks."""
    network_for(what)
    env = dict(os.environ)
    if not user_path("~").is_absolute():  # pip cannot start, as under `docker run --user 1234`.
        env["HOME"] = str(cache_root())
    if from_uv := uv_default_index():
        env.setdefault("PIP_INDEX_URL", from_uv)
    # `pip download` does not read the [install] section of pip's files.
    env |= {name: value for name, value in pip_install_settings(env).items() if name in ROUTES}
    if first := uv_first_indexes():
        env["PIP_EXTRA_INDEX_URL"] = " ".join([*first, env.get("PIP_EXTRA_INDEX_URL", "")])
    if index:
        # In the environment, a password in the URL stays out of the log and the process list.
        # pip ignores empty variables, so a blank overrides the lists in its configuration files.
        env |= {"PIP_INDEX_URL": index, "PIP_EXTRA_INDEX_URL": " ", "PIP_FIND_LINKS": " "}
        env["PIP_NO_INDEX"] = "0"
    env |= {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_CONSTRAINT": " "}
    options = ["--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
    return run([sys.executable, "-m", "pip", *arguments, *options], log=log, env=env)


def platform_options(
    processor: str, glibc_minor: int = NEWEST_GLIBC_MINOR, *, manylinux_only: bool = False
) -> list[str]:
    """pip's options for the wheels that run on `processor` with that version of glibc."""
    systems = [*(f"manylinux_2_{minor}" for minor in range(glibc_minor, 4, -1)), "manylinux2014"]
    systems += [] if manylinux_only else ["linux"]
    return [f"--platform={system}_{processor}" for system in systems]


def unpack_wheels(requirements: Sequence[str], folder: Path, log: TextIO | None = None) -> None:
    """Install into a plain folder that serves every supported Python.

    pip reads markers for the running Python alone, so the backports that older ones need are named
    by the caller.
    """
    arguments = ["install", "--no-compile", "--no-warn-conflicts", "--root-user-action=ignore"]
    options: list[str | Path] = ["--python-version", OLDEST_PYTHON, "--target", folder]
    pip([*arguments, *options, *requirements], log, what=", ".join(requirements))
