"""The oldest manylinux that a wheel's libraries meet, by auditwheel's policies.

auditwheel's own analysis changes the current folder and searches this machine for libraries. Giving
its policies what `contents` has read is safe in threads, and gives the same answer on any machine.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from auditwheel.architecture import Architecture
from auditwheel.libc import Libc
from auditwheel.policy import WheelPolicies
from packaging.utils import canonicalize_name

from daliforge.project.values import CUDA_LIBRARIES
from daliforge.project.vendors import load_vendors
from daliforge.support.paths import toolkit_root
from daliforge.wheel.contents import Contents, Library
from daliforge.wheel.elf import PROCESSORS

# What DALI or NVIDIA's driver brings on the training node.
PROVIDED = (
    "ld-linux*",
    "libdali*.so",
    "libcuda.so.1",
    "libnvidia-*",
    "libnvcuvid.so*",
)
# What other distributions ship for the wheels that require them. {} is the name's group.
SHIPPED_BY = {
    r"torch": r"lib(torch\w*|c10\w*|cudart)",
    r"tensorflow(?:-cpu)?": r"libtensorflow\w*",
    r"nvidia-cuda-runtime(?:-cu\d+)?": r"libcudart",
    r"nvidia-(?:cuda-)?([a-z0-9]+)(?:-cu\d+)?": r"lib{}\w*",
}
NVIDIA_FOLDER = re.compile(r"\$ORIGIN/\.\./nvidia/\w+/lib")
LEGACY_TAGS = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}


def level(contents: Contents) -> str | None:
    """The widest platform tag: `linux_*` if no manylinux fits, or None without known libraries."""
    processor = _processor(contents)
    if processor is None:
        return None
    policies = _policies(processor)
    by_symbols = _by_symbols(contents.libraries, contents)
    outside = set(_needed_from_system(contents))
    for policy in reversed(list(policies)):
        banned = any(
            library.elf.imports & policy.blacklist.get(name, frozenset())
            for library in contents.libraries
            for name in library.elf.needed
        )
        if policy.priority <= by_symbols.priority and outside <= policy.whitelist and not banned:
            return str(policy.name)
    return f"linux_{processor}"


def needing_more_than(glibc: str, contents: Contents) -> list[str]:
    """The libraries whose symbol versions keep the wheel off systems with that glibc."""
    limit = glibc_of(f"manylinux_{glibc.replace('.', '_')}_") or (0, 0)
    known = contents.libraries if _processor(contents) else ()
    levels = {one.file_name: glibc_of(_by_symbols([one], contents).name) for one in known}
    return [name for name, needed in levels.items() if needed is None or needed > limit]


def newest(processor: str) -> str:
    """The tag of the most permissive manylinux."""
    return str(_policies(processor).lowest.name)


def system_libraries(processor: str) -> frozenset[str]:
    """The libraries that a wheel may expect of the system."""
    return frozenset(_policies(processor).lowest.whitelist)


def problems(contents: Contents) -> Iterator[str]:
    platforms = sorted({tag.platform for tag in contents.tags})
    for library in contents.libraries:
        processor = library.elf.processor
        known = processor in PROCESSORS.values() or platforms == ["any"]
        if known and not all(platform.endswith(processor) for platform in platforms):
            yield f"{library.name} is for {processor}, but the wheel is tagged {platforms[0]}."
    reached = level(contents)
    if reached is None:
        return
    allowed = system_libraries(contents.libraries[0].elf.processor)
    lacking = {
        name: user for name, user in _needed_from_system(contents).items() if name not in allowed
    }
    for name, user in lacking.items():
        yield (
            f"{user} needs {name}, which is neither in the wheel nor part of manylinux. "
            "Link it statically, or ship it."
        )
    for platform in platforms:
        claimed, needed = glibc_of(platform), glibc_of(reached)
        if claimed and not lacking and (needed is None or claimed < needed):
            yield (
                f"The wheel is tagged {platform}, but its libraries only meet {reached}. "
                "Build against an older glibc, and link libstdc++ statically."
            )


def notes(contents: Contents) -> Iterator[str]:
    if not contents.is_for_glibc:
        platform = min(tag.platform for tag in contents.tags)
        yield f"The wheel is for {platform}, so the libraries that it needs were not checked."
    for distribution, names in _from_requirements(contents).items():
        yield (
            f"It is assumed, and was not checked, that {distribution} provides "
            f"{', '.join(sorted(names))}."
        )


@functools.cache
def _policies(processor: str) -> WheelPolicies:
    return WheelPolicies(libc=Libc.GLIBC, arch=Architecture(processor))


def _by_symbols(libraries: Sequence[Library], contents: Contents) -> Any:
    """The policy that allows the symbol versions which `libraries` need of the system."""
    inside = {one.elf.soname for one in contents.libraries}
    versions: dict[str, set[str]] = defaultdict(set)
    for library in libraries:
        for name, needed in library.elf.versions_needed.items():
            if not name.startswith("ld-linux") and name not in inside:
                versions[name] |= needed
    return _policies(libraries[0].elf.processor).versioned_symbols_policy(versions)


def _processor(contents: Contents) -> str | None:
    first = contents.libraries[0].elf.processor if contents.libraries else None
    return first if first in PROCESSORS.values() and contents.is_for_glibc else None


def _needed_from_system(contents: Contents) -> dict[str, str]:
    """Each library that the system would have to provide, with a file that needs it."""
    required = set().union(*_from_requirements(contents).values())
    return {name: user for name, user in _unshipped(contents).items() if name not in required}


def _from_requirements(contents: Contents) -> dict[str, set[str]]:
    """The needed libraries that each required distribution ships."""
    found, needed = {}, _unshipped(contents)
    # The shim loads no other package's libraries first, so one of our wheels needs an RPATH.
    rpaths = (folder for one in contents.libraries for folder in one.elf.rpaths)
    if contents.manifest and not any(map(NVIDIA_FOLDER.fullmatch, rpaths)):
        return {}
    for distribution in (canonicalize_name(need.name) for need in contents.requirements):
        for pattern, libraries in SHIPPED_BY.items():
            if named := re.fullmatch(pattern, distribution):
                shipped = re.compile(rf"{libraries.format(*named.groups())}\.so", re.IGNORECASE)
                if names := set(filter(shipped.match, needed)):
                    found[str(distribution)] = names
    return found


def _unshipped(contents: Contents) -> dict[str, str]:
    inside = {name for one in contents.libraries for name in (one.file_name, one.elf.soname)}
    from_sdk = _shipped_vendors_libraries()
    if contents.manifest and contents.manifest.vendor != "nvidia":
        # Another vendor's CUDA runtime and libraries are part of its SDK.
        from_sdk += (*contents.manifest.sdk_libraries, "libcudart.so")
        from_sdk += tuple(f"lib{name}" for name in CUDA_LIBRARIES)
    provided = (*PROVIDED, *(f"{start}*" for start in from_sdk))
    return {
        name: library.name
        for library in contents.libraries
        for name in library.elf.needed
        if name not in inside and not any(fnmatchcase(name, pattern) for pattern in provided)
    }


@functools.cache
def _shipped_vendors_libraries() -> tuple[str, ...]:
    """The SDK libraries of all shipped vendors. A vendor's DALI has no manifest that lists them."""
    vendors = load_vendors([toolkit_root() / "patches"]).values()
    return tuple(start for vendor in vendors for start in vendor.data.toolchain.libraries)


def glibc_of(platform: str) -> tuple[int, int] | None:
    if found := re.match(r"manylinux_(\d+)_(\d+)_", platform):
        return int(found[1]), int(found[2])
    return LEGACY_TAGS.get(platform.partition("_")[0])
