"""The GPU programming interfaces that a variant can be built for, and their architectures."""

import re
from collections.abc import Iterable
from typing import NamedTuple

Arch = int | str
AMD_RUNTIME = "libamdhip64.so"
HIP_BY_ROCM = {"10": "7"}
"""The ROCm majors whose runtime has another number in its soname."""


class GpuApi(NamedTuple):
    name: str
    """As in a platform's name: `cuda` in `cuda12`."""
    title: str
    compilers: tuple[str, ...]
    arch_pattern: str
    """A regular expression for its architectures. The group is the number that orders them."""
    arch_base: int
    """The base in which that number is written."""
    arch_example: str
    torch_name: str
    """The variable in PyTorch's `version.py` that has its version."""
    arch_prefix: str = ""
    """What messages put before an architecture."""
    has_ptx: bool = False
    runtime_library: str | None = None
    """The runtime that a variant links to, unless its vendor names another."""


CUDA = GpuApi(
    name="cuda",
    title="CUDA",
    compilers=("nvcc", "clang"),
    arch_pattern=r"([0-9]+)[af]?",
    arch_base=10,
    arch_example="90",
    torch_name="cuda",
    arch_prefix="sm_",
    has_ptx=True,
)
ROCM = GpuApi(
    name="rocm",
    title="ROCm",
    compilers=("hip",),
    arch_pattern=r"gfx([0-9a-f]{3,4})",
    arch_base=16,
    arch_example="gfx90a",
    torch_name="hip",
    runtime_library=AMD_RUNTIME + ".{major}",
)
APIS = {api.name: api for api in (CUDA, ROCM)}


class GpuCode(NamedTuple):
    """The GPU code in a binary."""

    cubins: tuple[Arch, ...] = ()
    ptx: tuple[Arch, ...] = ()
    toolkit: str | None = None
    """The CUDA release that wrote the PTX."""


def amd_soname(release: str) -> str:
    """The soname of the runtime in a ROCm release, for when its file cannot be read."""
    major = release.partition(".")[0]
    return f"{AMD_RUNTIME}.{HIP_BY_ROCM.get(major, major)}"


def library_stem(name: str) -> str:
    """A library's name without its version: `libamdhip64.so` for `libamdhip64.so.7.1.70101`."""
    return "".join(name.partition(".so")[:2])


def api_of_arch(arch: Arch) -> GpuApi | None:
    return next((api for api in APIS.values() if re.fullmatch(api.arch_pattern, str(arch))), None)


def arch_order(arch: Arch) -> tuple[int, str]:
    """Sort key: oldest architecture first."""
    for api in APIS.values():
        if found := re.fullmatch(api.arch_pattern, str(arch)):
            return int(found[1], api.arch_base), str(arch)
    return 0, str(arch)


def runs_on(arch: Arch, sm: int, *, ptx: bool = False) -> bool:
    """A cubin runs on later minors of its major, PTX on all later GPUs. `a` and `f` limit that."""
    found = re.fullmatch(r"([0-9]{2,3})([af]?)", str(arch))
    if not found:
        return False
    built, suffix = int(found[1]), found[2]
    if suffix == "a":
        return built == sm
    return built <= sm and (built // 10 == sm // 10 or (ptx and not suffix))


def arch_names(archs: Iterable[Arch]) -> str:
    return ", ".join(f"{api.arch_prefix if (api := api_of_arch(a)) else ''}{a}" for a in archs)
