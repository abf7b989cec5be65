"""For a DALI release without a pin, read the pin's facts from its wheel and lock them."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from packaging.specifiers import SpecifierSet

from daliforge.project.choose import running_python
from daliforge.project.config import Project
from daliforge.project.lock import Lock
from daliforge.project.values import processor
from daliforge.project.variants import DaliRelease, dali_release
from daliforge.source.fetch import DaliWheel, fetch_dali
from daliforge.source.tree import dali_facts, pristine_tree

PYTHONS = [f"3.{minor}" for minor in range(6, 30)]


def lock_unpinned_releases(project: Project, lock: Lock, say: Callable[[str], None]) -> None:
    """Lock every declared release, not only those being built, since the shim describes all."""

    def read(release: DaliRelease) -> dict[str, Any]:
        say(f"Reading {release.distribution} {release.version}, which has no pin.")
        return facts_of(fetch_dali(release, lock, running_python()))

    cpus = dict.fromkeys([processor(), *(project.settings.processors or ())])
    for platform, settings in project.settings.platforms.items():
        for version, cpu in itertools.product(settings.dali, cpus):
            release = dali_release(project, platform, version, cpu)
            # Only NVIDIA publishes each release for both processors.
            exists = cpu == processor() or (release.source == "index" and not release.file)
            if exists and not release.is_pinned:
                lock.table(release.facts_keys, functools.partial(read, release))


def facts_of(wheel: DaliWheel) -> dict[str, Any]:
    """The keys of a pin. Those that the wheel does not show are left out."""
    # These are slow to import, and most commands never get here.
    from daliforge.wheel import fatbin
    from daliforge.wheel.elf import mapped, read_elf
    from daliforge.wheel.manylinux import glibc_of
    from daliforge.wheel.reader import Wheel

    tree = pristine_tree(wheel)
    with Wheel(wheel.path) as opened:
        allowed = SpecifierSet(opened.headers("METADATA").get("Requires-Python", ""))
        modules = (re.search(r"/backend_impl\.cpython-3(\d+)m?-", name) for name in opened.members)
        built = {f"3.{found[1]}" for found in modules if found}
        glibcs = sorted(filter(None, (glibc_of(tag.platform) for tag in opened.tags)))
    library = tree / "lib" / "libdali.so"
    with mapped(library) as data:
        sections = (one for one in read_elf(library).sections if one.name == ".nv_fatbin")
        try:
            code = [fatbin.nvidia_code(data, section.start, section.end) for section in sections]
        except fatbin.UnknownFormatError:  # Another vendor's, whose vendor.toml names its GPUs.
            code = []
    lists = {
        "python": [one for one in PYTHONS if one in built and allowed.contains(one)],
        "arch": list(fatbin.in_order({arch for one in code for arch in one.cubins})),
        "glibc": "{}.{}".format(*glibcs[0]) if glibcs else "",
    }
    return {"cxx11-abi": dali_facts(tree)["cxx11_abi"], **{k: v for k, v in lists.items() if v}}
