"""pip's own HTTP session, with its proxy, certificates, trusted hosts, keyring and retries.

pip's command line cannot list a project's files or refuse a redirect to another index, so the
session is borrowed, as pip-tools borrows it. No other module touches pip's internals.
"""

import contextlib
import importlib
import importlib.util
import logging
import os
import ssl
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ..contract.errors import DaliforgeError
from ..diagnose.fixes import has_pip

OLDEST_PIP, NEWEST_PIP = "21.3", "26.3.1"
"""The releases that are tested. Later ones are used for as long as they work."""
FROM_UV = {
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
    "retries": "UV_HTTP_RETRIES",
}


class NoLoginError(Exception):
    """A server wants a login that pip could get only by asking the user."""


def pip_session(url: str) -> Any:
    """A `requests.Session` that reaches the index at `url` as `pip install` would."""
    with _using_pips_internals():
        command = importlib.import_module("pip._internal.commands").create_command("install")
        flags = [flag for flag in _flags_from_uv() if command.parser.has_option(flag.split("=")[0])]
        options, _ = command.parse_args(["--no-cache-dir", "--index-url", url, *flags])
        options.no_index, options.extra_index_urls = False, []
        options.cert = options.cert or _system_certificates()
        session = command._build_session(options)
        # pip asks the keyring only if it may also prompt, so the prompt itself is taken away.
        session.auth._prompt_for_password = _no_login
    logging.getLogger("pip").setLevel(logging.ERROR)
    return session


def _no_login(*_: object) -> NoReturn:
    raise NoLoginError


def _flags_from_uv() -> Iterator[str]:
    for flag, variable in FROM_UV.items():
        pips = f"PIP_{flag.upper().replace('-', '_')}"
        if not has_pip() and pips not in os.environ and (value := os.environ.get(variable)):
            values = value.split() if flag == "trusted-host" else [value]
            yield from (f"--{flag}={one}" for one in values)


@contextlib.contextmanager
def _using_pips_internals() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        version = getattr(sys.modules.get("pip"), "__version__", "")
        raise DaliforgeError(
            f"pip {version} lacks the HTTP session through which an index is read ({error}).",
            f"Use a pip from {OLDEST_PIP} to {NEWEST_PIP}, or a folder of wheels as the index, or "
            "give pip the requirement that `select` prints.",
        ) from None


def provide_pip(fetch: Callable[[], Path]) -> None:
    """Make pip importable in this process: Python's bundled copy, or else the one from `fetch`."""
    if has_pip() or importlib.util.find_spec("pip"):
        return
    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR")]
    folders.append(Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"))
    wheels = (wheel for one in folders if one for wheel in Path(one).glob("pip-*.whl"))
    sys.path.append(str(next(wheels, None) or fetch()))


def _system_certificates() -> str | None:
    """Before 24.2, pip trusts only the authorities that it ships with."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return named or ssl.get_default_verify_paths().cafile
