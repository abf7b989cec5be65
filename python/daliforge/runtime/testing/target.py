"""The devices and features that the installed variant can be tested with."""

import functools
import sys
from pathlib import Path

from ..contract.manifest import Manifest
from ..contract.matrix import read_matrix
from ..contract.versions import numbers
from ..host import Host, detect

# In an editable install, this is the source folder, and `_runtime` lies elsewhere.
PACKAGE_FOLDER = Path(sys.modules[__name__.rsplit(".", 3)[0]].__path__[0])


@functools.cache
def this_host() -> Host:
    return detect(read_matrix().vendors)


def why_no_device(manifest: Manifest) -> str | None:
    """None if this host has a device of the variant's vendor."""
    host = this_host()
    if host.cpu_only or not host.gpus:
        return f"no GPU is visible{f': {host.trouble.cause}' if host.trouble else ''}"
    if host.vendor != manifest.vendor:
        return f"the variant is for {manifest.vendor}, and the device is {host.vendor}'s"
    return None


def lacking_features(manifest: Manifest) -> set[str]:
    """The markers of tests that do not apply to the variant."""
    dali = manifest.dali
    if dali.source == "headers":
        return {"dali", "video"}
    vendor = read_matrix().vendors.get(manifest.vendor)
    since = vendor and vendor.video_since
    has_video = numbers(dali.version) >= numbers(since) if since else dali.source == "index"
    return set() if has_video else {"video"}
