"""pip's own HTTP session, with its proxy, certificates, trusted hosts, keyring and retries.

pip's command line cannot list a project's files or refuse a redirect to another index, so the
session is borrowed, as pip-tools borrows it. No other module touches pip's internals.
"""

import importlib
import importlib.util
import logging
import os
import ssl
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..contract.errors import DaliforgeError
from ..diagnose.fixes import has_pip

FROM_UV = {
    "PIP_KEYRING_PROVIDER": "UV_KEYRING_PROVIDER",
    "PIP_TRUSTED_HOST": "UV_INSECURE_HOST",
    "PIP_CLIENT_CERT": "SSL_CLIENT_CERT",
    "PIP_RETRIES": "UV_HTTP_RETRIES",
}


def pip_session(url: str) -> Any:
    """A `requests.Session` that reaches the index at `url` as `pip install` would."""
    if not has_pip():
        for pips, uvs in FROM_UV.items():
            if value := os.environ.get(uvs):
                os.environ.setdefault(pips, value)
    try:
        command = importlib.import_module("pip._internal.commands").create_command("install")
        options, _ = command.parse_args(["--no-cache-dir", "--index-url", url])
        options.no_index, options.extra_index_urls = False, []
        options.cert = options.cert or _system_certificates()
        session = command._build_session(options)
    except (ImportError, AttributeError, TypeError) as error:
        raise DaliforgeError(
            f"This release of pip cannot be used to read the index ({error}).",
            "Install the requirement that `select` prints with pip itself.",
        ) from None
    logging.getLogger("pip").setLevel(logging.ERROR)
    # pip asks the keyring only if it may also prompt, or if a provider is named.
    if not options.no_input and getattr(options, "keyring_provider", None) == "auto":
        provider = "import" if importlib.util.find_spec("keyring") else "subprocess"
        session.auth.keyring_provider = os.environ["PIP_KEYRING_PROVIDER"] = provider
    session.auth.prompting = False
    return session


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
