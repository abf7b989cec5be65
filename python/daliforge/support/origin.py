"""Where the running toolkit was installed from, as a requirement that installs it again."""

import json
from importlib import metadata

from daliforge import __version__
from daliforge.support.paths import toolkit_root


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
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"daliforge @ {url}"
