"""Find this machine's HIP runtimes: the loaded ones, PyTorch's and the system's. None is loaded.

A runtime is known by its soname, since that is what the dynamic linker matches.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..contract.elf import dynamic
from ..contract.gpu_apis import AMD_RUNTIME, library_stem
from ..contract.matrix import Vendor
from ..contract.text import read_text
from ..contract.versions import numbers
from .known import hip_vendors
from .model import LOADED, PYTORCH, Host, Runtime
from .sysfs import SDK_FOLDERS, library_path, sdk_places

WHEEL_FOLDER = "_rocm_sdk_core/lib"
"""Where AMD's `rocm-sdk-core` wheel has the runtime."""
SYSTEM_FOLDERS = (f"usr/lib/{os.uname().machine}-linux-gnu", "usr/lib64", "usr/lib")
RELEASE_FILES = (".info/version", ".info/rocm_version", "core/.info/version")
TORCH_LIBRARIES = ("libc10_hip.so", "libtorch_hip.so", "libtorch_global_deps.so")


def with_runtimes(host: Host, vendors: Mapping[str, Vendor], root: Path = Path("/")) -> Host:
    """`host` with the runtime of each soname that a variant would get, the preferred one first."""
    if host.searched:
        return host
    stems = _stems(vendors)
    hip = hip_vendors(vendors)
    own = [hip[host.vendor]] if host.vendor in hip else hip.values()
    variables = dict.fromkeys(name for vendor in own for name in vendor.detect.sdk_env)
    sdks = dict.fromkeys(place for vendor in own for place in sdk_places(vendor, root))
    places = {
        "LD_LIBRARY_PATH": library_path(),
        "the rocm-sdk-core wheel": [Path(site, WHEEL_FOLDER) for site in map(str, sys.path)],
        **{str(folder): [folder] for folder in _conda_folders()},
        **{str(sdk): [sdk / folder for folder in SDK_FOLDERS] for sdk in sdks},
        "ld.so.cache": _cached_folders(stems, root),
        "the system's library folders": [root / folder for folder in SYSTEM_FOLDERS],
    }
    first: dict[str, Runtime] = {}
    for origin, folders in places.items():
        for runtime in _in_folders(folders, stems, origin):
            first.setdefault(runtime.soname, runtime)
    unset = (f"{name} (not set)" for name in variables if not os.environ.get(name))
    runtimes = tuple(_loaded(stems) or first.values())
    return host._replace(runtimes=runtimes, searched=(*places, *unset))


def torch_runtime(
    torch: Path, release: str, sites: Iterable[Path], vendors: Mapping[str, Vendor]
) -> Runtime | None:
    """The runtime that importing the PyTorch in the folder `torch` loads, if its files tell."""
    stems, wheels = _stems(vendors), [site / WHEEL_FOLDER for site in sites]
    links = filter(None, (dynamic(torch / "lib" / name) for name in TORCH_LIBRARIES))
    needs = ((link, name) for link in links for name in link.needed if library_stem(name) in stems)
    link, name = next(needs, (None, ""))
    if link:
        folders = [*wheels, *map(Path, link.rpath), *library_path(), *map(Path, link.runpath)]
        folders += [torch / "lib", *_cached_folders(stems, Path("/"))]
        folders += [Path("/", folder) for folder in SYSTEM_FOLDERS]
        found = next(filter(None, (_runtime(folder / name, PYTORCH) for folder in folders)), None)
        found = found or (None if name in stems else Runtime(name, PYTORCH))
    else:
        found = next(_in_folders([torch / "lib", *wheels], stems, PYTORCH), None)
    # The linker gives PyTorch a loaded library of the soname that it asks for. But PyTorch's own
    # copy is asked for as `libamdhip64.so`, and `_rocm_init.py` loads the wheel's by its path.
    shares = not (torch / "_rocm_init.py").exists()
    loaded = _loaded(stems)
    if not any(one.is_same_file(found) for one in loaded):
        taken = (r for r in loaded if "torch._C" in sys.modules or (shares and r.soname == name))
        found = next(taken, found)
    if found and not found.release and found.is_amds:
        found = found._replace(release=release)
    return found and found._replace(origin=PYTORCH)


def sdk_release(sdk: Path) -> str | None:
    """An SDK's own release. ROCm 10 has HIP 7, so neither HIP's version nor the soname tells."""
    releases = (re.match(r"\d+\.\d+", read_text(sdk / file)) for file in RELEASE_FILES)
    return next((found[0] for found in releases if found), None)


def _stems(vendors: Mapping[str, Vendor]) -> set[str]:
    """Every vendor's, because any of them would be a second runtime in the process."""
    names = (vendor.runtime_library for vendor in vendors.values())
    return {AMD_RUNTIME, *map(library_stem, filter(None, names))}


def _conda_folders() -> list[Path]:
    """conda's Python searches its environment's `lib`."""
    return [Path(sys.base_prefix, "lib")] if Path(sys.base_prefix, "conda-meta").is_dir() else []


def _runtime(file: Path, origin: str) -> Runtime | None:
    if not (facts := dynamic(file)):
        return None
    file = file.parent.resolve() / file.name  # A link stays, as `$ORIGIN` is the link's folder.
    sdks = (file.resolve().parent.parent, file.parent.parent)
    release = next(filter(None, map(sdk_release, sdks)), None)
    headers = "".join(read_text(sdk / "include/hip/hip_version.h") for sdk in sdks)
    hip = re.search(r"#define HIP_VERSION_MAJOR +([0-9]{1,3})\b", headers)
    soname = facts.soname or file.name
    return Runtime(soname, origin, release, str(file), int(hip[1]) if hip else None)


def _in_folders(folders: Iterable[Path], stems: set[str], origin: str) -> Iterator[Runtime]:
    """In each folder, the names that have a soname's form come first, and the highest leads."""
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, stems))})(?:\.([0-9]+))?")
    for folder in folders:
        try:
            names = filter(None, map(pattern.fullmatch, os.listdir(folder)))  # noqa: PTH208
        except OSError:
            continue
        for name in sorted(names, key=lambda name: (numbers(name[1] or ""), name[0]), reverse=True):
            if runtime := _runtime(folder / name[0], origin):
                yield runtime


def _loaded(stems: set[str]) -> list[Runtime]:
    rows = (line.split(maxsplit=5) for line in read_text(Path("/proc/self/maps")).splitlines())
    files = dict.fromkeys(row[5] for row in rows if row[5:] and "x" in row[1])
    found = []
    for file in files:
        path = Path(file.removesuffix(" (deleted)"))
        if library_stem(path.name) in stems:
            # An upgrade may have removed the file, whose name then still starts with its soname.
            named = re.sub(r"(\.so\.[0-9]+)\..*", r"\1", path.name)
            found.append(_runtime(path, LOADED) or Runtime(named, LOADED, file=str(path)))
    return found


def _cached_folders(stems: set[str], root: Path) -> list[Path]:
    """The folders in which `ldconfig` found a runtime. Its cache has each path as a C string."""
    paths = (one for one in read_text(root / "etc/ld.so.cache").split("\0") if one[:1] == "/")
    found = (one for one in paths if library_stem(one.rpartition("/")[2]) in stems)
    return list(dict.fromkeys((root / one[1:]).parent for one in found))
