"""What can be wrong with an installed DALI. Each check returns the cause, or None."""

import importlib.machinery
import os
import re
import site
from collections.abc import Iterable
from pathlib import Path

from ..contract.manifest import Manifest
from ..contract.matrix import Matrix
from ..contract.versions import vendor_mark
from ..contract.wheel_name import WheelName
from .environment import Dali, Distribution

VITAL = ("__init__.py", "libdali.so", "libdali_core.so", "libdali_operators.so")
# Images are often trimmed of headers, stubs, byte code and other Pythons' modules.
DISPENSABLE = r"/include/|\.py[ci]$|\.cpython-\d+t?-|/$"


def shared_files(dali: Dali) -> str | None:
    if len(dali.owners) < 2:
        return None
    names = " and ".join(f"{owner.name} {owner.version}" for owner in dali.owners)
    return f"{names} are installed together. They share the same files, and overwrite each other."


def missing_files(dali: Dali, *, thorough: bool) -> str | None:
    """`thorough` looks for every file in RECORD, rather than for the vital ones."""
    if thorough and is_half_installed(dali):
        return (
            f"{dali.folder} has files of DALI {dali.version}, but no installed distribution owns "
            "them. An interrupted install can cause this."
        )
    if dali.folder is None or not dali.owners or dali.is_condas:
        return None
    missing = [name for name in VITAL if not os.access(dali.folder / name, os.F_OK)]
    if thorough and len(dali.owners) == 1:
        missing += _missing_from_record(dali.folder, dali.owners[0])
    if not missing:
        return None
    files = list(dict.fromkeys(missing))
    more = f" and {len(files) - 2} more" if len(files) > 2 else ""
    return (
        f"{dali.distribution} {dali.version} is missing files: {dali.folder} lacks "
        f"{', '.join(files[:2])}{more}. Uninstalling a second DALI distribution can cause this."
    )


def is_half_installed(dali: Dali) -> bool:
    """Installers write the metadata last. A DALI built by hand has none, but is elsewhere."""
    if dali.folder is None or dali.owners:
        return any(owner.is_unfinished for owner in dali.owners)
    home = dali.folder.parents[1]
    installers = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    return home in installers and not any(home.glob("nvidia_dali*.egg-info"))


def other_build(dali: Dali, manifest: Manifest) -> str | None:
    """Check that a DALI of the right version and CUDA major is the one that was linked to."""
    if dali.is_condas:
        return (
            f"The installed {dali.distribution} {dali.version} is conda's build, not the one "
            f"that {manifest.variant} was linked to, {manifest.dali.file}."
        )
    for key, label in (("build_id", "build id of libdali.so"), ("git_sha", "commit")):
        found, linked = getattr(dali, key), getattr(manifest.dali, key)
        # A libdali.so whose build id cannot be read is damaged, or is another build.
        if linked and found != linked and (found or key == "build_id"):
            return (
                f"The installed {dali.distribution} {dali.version} is not the build that "
                f"{manifest.variant} was linked to, {manifest.dali.file}: the "
                f"{label} is {found or 'unreadable'}, not {linked}."
            )
    return None


def is_nvidias(dali: Dali, vendor: str, matrix: Matrix, manifests: Iterable[Manifest]) -> bool:
    """Whether `dali` seems to be NVIDIA's build. `vendor` may publish under the same names.

    A vendor's build has a local version, or is what one of its variants was linked to, or names
    one of the vendor's runtime libraries.
    """
    if dali.mark or dali.folder is None:
        return False
    for manifest in manifests:
        linked = manifest.dali
        is_marked = vendor_mark(WheelName.parse(linked.file).version)
        if manifest.vendor == vendor and linked.build_id == dali.build_id and not is_marked:
            return False
    libraries = matrix.vendors[vendor].libraries if vendor in matrix.vendors else ()
    try:
        return not any(
            one.encode() in (dali.folder / "libdali.so").read_bytes() for one in libraries
        )
    except OSError:
        return False


def _missing_from_record(folder: Path, owner: Distribution) -> list[str]:
    own_modules = importlib.machinery.EXTENSION_SUFFIXES[0]
    needed = (
        path.removeprefix("nvidia/dali/")
        for path in owner.files()
        if path.startswith("nvidia/dali/")
        and (path.endswith(own_modules) or not re.search(DISPENSABLE, path))
    )
    return [name for name in needed if not os.access(f"{folder}/{name}", os.F_OK)]
