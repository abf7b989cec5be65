"""Where the running toolkit was installed from, as a requirement that installs it again."""

import json
import re
from importlib import metadata
from urllib.parse import quote, urlsplit

from daliforge import __version__
from daliforge.errors import UsageError
from daliforge.support.paths import toolkit_root

SECRET_PARAMETER = re.compile(r"[^=]*(auth|credential|key|pass|secret|sig|token)", re.I)


def toolkit_requirement() -> str:
    """A URL by PEP 610, or a bare name if the toolkit came from an index.

    Anyone could register our name on the public index, so the bare name is never the fallback.
    """
    try:
        origin = json.loads(metadata.distribution("daliforge").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:  # It runs from a checkout, through PYTHONPATH.
        return f"daliforge @ {toolkit_root().as_uri()}"
    if not origin:
        return f"daliforge>={__version__}"
    vcs, subdirectory = origin.get("vcs_info"), origin.get("subdirectory")
    url = _written(origin["url"], is_repository=bool(vcs))
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory and re.search(r"\s", subdirectory):  # Neither pip nor uv decodes a %20 there.
        raise UsageError(
            f"daliforge was installed from the subdirectory {subdirectory!r}, which a requirement "
            "cannot name because of its space.",
            "Install daliforge from a checkout of that folder.",
        )
    return f"daliforge @ {url}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def _written(url: str, is_repository: bool) -> str:
    """`url` without its secrets, in a form that every pip and uv accept."""
    scheme, location, path, query, _ = urlsplit(url)
    login, _, host = location.rpartition("@")
    if scheme == "ssh" and login:  # Elsewhere, the user's name may be a token.
        host = f"{login.partition(':')[0]}@{host}"
    elif scheme == "file" and is_repository:
        host = host or "localhost"  # Before 24.1, pip refuses git+file: without a host.
    query = "&".join(one for one in query.split("&") if not SECRET_PARAMETER.match(one))
    # pip records a local repository's path without escapes.
    return f"{scheme}://{host}{quote(path, safe='/%+:')}" + (f"?{query}" if query else "")
