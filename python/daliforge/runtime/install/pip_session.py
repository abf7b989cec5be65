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
from typing import Any

from ..contract.errors import DaliforgeError
from ..diagnose.fixes import has_pip

FROM_UV = {
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
    "retries": "UV_HTTP_RETRIES",
}


def pip_session(url: str) -> Any:
    """A `requests.Session` that reaches the index at `url` as `pip install` would."""
    with _using_pips_internals():
        command, options = _parse("--no-cache-dir", "--index-url", url, *_flags_from_uv())
        options.no_index, options.extra_index_urls = False, []
        options.cert = options.cert or _system_certificates()
        session = command._build_session(options)
    logging.getLogger("pip").setLevel(logging.ERROR)
    session.auth.prompting = False
    return session


def keyring_provider() -> str:
    """The provider that a pip which may not prompt must be given to still ask the keyring."""
    with _using_pips_internals():
        return str(_parse()[1].keyring_provider)


def _parse(*flags: str) -> tuple[Any, Any]:
    """pip's `install` command, and its options from `flags` and from the user's configuration."""
    command = importlib.import_module("pip._internal.commands").create_command("install")
    options, _ = command.parse_args(list(flags))
    options.keyring_provider = getattr(options, "keyring_provider", "auto")  # New in pip 23.1.
    # pip asks the keyring only if it may also prompt, or if a provider is named.
    if not options.no_input and options.keyring_provider == "auto":
        options.keyring_provider = "import" if importlib.util.find_spec("keyring") else "subprocess"
    return command, options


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
        raise DaliforgeError(
            f"This release of pip cannot be used to read the index ({error}).",
            "Install the requirement that `select` prints with pip itself.",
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
