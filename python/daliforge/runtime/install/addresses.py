"""An index's address, as users type it and as it may be shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..contract.errors import UsageError


def checked_url(given: str) -> str:
    """The index as a URL. Errors never quote `given`, which could have a password anywhere."""
    no_index = UsageError(
        "The index is neither a folder nor a URL.", "A URL starts with https:// or file:///."
    )
    if "://" not in given and not given.startswith("file:/"):
        folder = Path(os.path.expanduser(given))  # noqa: PTH111 (it keeps an unknown ~name)
        if re.match(r"[^/.][^/]*[.:@]", given) and not folder.exists():
            raise no_index
        return folder.absolute().as_uri()
    url = given.strip()
    malformed = UsageError(
        "The index's URL is malformed.",
        "Percent-encode special characters in a password, and any @ in the path.",
    )
    try:
        scheme, host, _ = origin(url)
    except ValueError:
        raise malformed from None
    if scheme not in ("http", "https", "file") or (scheme != "file") != bool(host):
        raise no_index
    # An unencoded / ? or # in a password makes the text before it look like the server's address.
    netloc = urlsplit(url).netloc
    address, rest = netloc.rpartition("@")[2], url.partition(netloc or url)[2]
    if " " in address or ("@" in rest and (":" in address or "." not in address)):
        raise malformed
    return url


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def is_same_server(url: str, home: str) -> bool:
    """A move from http to https on the usual ports stays on the server."""
    scheme, host, port = origin(url)
    upgraded = (scheme, port) == ("https", 443) and origin(home) == ("http", host, 80)
    return upgraded or origin(url) == origin(home)


def shown(url: str) -> str:
    """`url` without its password, and without its query, which may contain a signature."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def local_path(url: str) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
