"""What the user has told pip and uv about indexes. The toolkit reads it in the same way."""

import ast
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from urllib.parse import quote

Settings = dict[str, str]
"""Environment variables, which unlike arguments keep a password off the process list."""


def pip_install_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    """What `pip install` takes from pip's files, as variables, which pip's other commands read.

    Those that `environment` sets are left out.
    """
    env = {**environment, "PIP_QUIET": "0", "PIP_LOG": os.devnull}  # The values have passwords.
    command = [sys.executable, "-m", "pip", "config", "list"]
    listed = subprocess.run(command, env=env, capture_output=True, text=True).stdout
    settings = {
        f"PIP_{key.upper().replace('-', '_')}": ast.literal_eval(value)
        for section in ("global", "install")
        for key, value in re.findall(rf"(?m)^{section}\.([\w-]+)=(.+)", listed)
    }
    return {name: value for name, value in settings.items() if value and not environment.get(name)}


def uv_default_index() -> str | None:
    given = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    return with_uv_login(given) if given else None


def uv_first_indexes() -> list[str]:
    """The indexes that uv searches before its default one."""
    return [with_uv_login(given) for given in os.environ.get("UV_INDEX", "").split()]


def with_uv_login(given: str) -> str:
    """The URL of `name=URL`, or of an index that uv has a name for, with that name's login."""
    name, url = _named(given)
    known = (os.environ.get(variable, "") for variable in ("UV_INDEX", "UV_DEFAULT_INDEX"))
    names = {its.rstrip("/"): one for one, its in map(_named, " ".join(known).split())}
    name = name or names.get(url.rstrip("/"), "")
    variable = f"UV_INDEX_{re.sub(r'[.-]', '_', name).upper()}"
    user, password = (os.environ.get(f"{variable}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (user or password):
        return url
    login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    return re.sub(r"^(https?://)([^/]*@)?", rf"\g<1>{login}@", url)


def _named(given: str) -> tuple[str, str]:
    found = re.fullmatch(r"([\w.-]+)=(.+)", given.strip())
    return (found[1], found[2]) if found and not os.access(given, os.F_OK) else ("", given)
