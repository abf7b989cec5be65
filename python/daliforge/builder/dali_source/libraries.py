"""Copy the shared libraries that DALI was linked to into its package.

DALI's own bundle-wheel.sh goes by a fixed list of names, and skips those that it cannot find.
`auditwheel repair` leaves out zlib, whichever one was linked, and cannot tell a vendor's SDK from
our own builds of the same libraries. So auditwheel only finds the system's libraries here.
"""

import os
import re
import shutil
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from auditwheel.lddtree import ldd

from daliforge.builder.dali_source.job import Job
from daliforge.builder.dali_source.runner import Runner
from daliforge.errors import DaliforgeError
from daliforge.support.files import file_sha256
from daliforge.wheel.elf import is_elf, read_elf
from daliforge.wheel.manylinux import PROVIDED

SYSTEM = ("libc", "libm", "libmvec", "libdl", "librt", "libpthread", "libutil", "libresolv")
SYSTEM_LIBRARIES = tuple(f"{name}.so.*" for name in (*SYSTEM, "libstdc++", "libgcc_s"))
# The folders of NVIDIA's library wheels, from which a WITH_DYNAMIC_* build loads at run time.
NEIGHBOURS = ("cufft/lib", "npp/lib", "nvjpeg/lib", "nvimgcodec", "libnvcomp/lib64", "cu{}/lib")


def bundle_libraries(job: Job, toolkit: Path, root: Path, runner: Runner) -> None:
    """Each copy's name includes its hash, so that it clashes with no other copy in the process."""
    libs, built = root / "nvidia" / "dali" / ".libs", job.work / "build" / "dali" / "python"
    ours = [path for path in sorted(root.rglob("*")) if path.is_file() and is_elf(path)]
    pending = [(path, built / path.relative_to(root)) for path in ours]
    vendors = (f"{start}*" for start in job.variant.vendor.data.toolchain.libraries)
    left_out = [*SYSTEM_LIBRARIES, *PROVIDED, *vendors, *(path.name for path in ours)]
    renamed: dict[str, str] = {}
    while pending:
        path, origin = pending.pop()
        needed = read_elf(path).needed
        edits = ["--set-soname", path.name] if path.parent == libs else []
        for name in needed:
            if any(fnmatchcase(name, pattern) for pattern in left_out):
                continue
            if name not in renamed and (library := _locate(name, origin, job, toolkit)):
                renamed[name] = name.replace(".so", f"-{file_sha256(library)[:8]}.so", 1)
                libs.mkdir(exist_ok=True)
                pending.append((Path(shutil.copyfile(library, libs / renamed[name])), library))
            edits += ["--replace-needed", name, renamed[name]] if name in renamed else []
        neighbours = [root / "nvidia" / name.format(job.variant.major) for name in NEIGHBOURS]
        folders = dict.fromkeys([path.parent, libs.parent, libs, *neighbours])
        rpath = ":".join(f"$ORIGIN/{os.path.relpath(folder, path.parent)}" for folder in folders)
        for options in filter(None, (edits, needed and ["--set-rpath", rpath])):
            runner.run([job.work / "tools" / "bin" / "patchelf", *options, path])


def _locate(name: str, user: Path, job: Job, toolkit: Path) -> Path | None:
    """The file that `user` was linked to as `name`; None if the vendor's SDK brings it."""
    has_sdk = job.variant.vendor.data.toolchain.root is not None
    sdks = [root.resolve() for root in (toolkit, job.variant.vendor.sdk()) if root and has_sdk]
    found = next(filter(Path.is_file, _candidates(name, user, job, [toolkit, *sdks])), None)
    if found is None:
        raise DaliforgeError(
            f"{user.name} needs {name}, which is neither in {job.prefix} nor on this system.",
            "Install it there, or turn its feature off with --cmake-option.",
        )
    folder = found.parent.resolve()
    is_ours = any(folder.is_relative_to(root.resolve()) for root in (job.prefix, job.work))
    return found if is_ours or not any(map(folder.is_relative_to, sdks)) else None


def _candidates(name: str, user: Path, job: Job, toolkits: list[Path]) -> Iterator[Path]:
    """The library that CMake chose, and then those in the linker's folders, in its search order."""
    build = job.work / "build"
    cache = (build / "CMakeCache.txt").read_text(encoding="utf-8", errors="replace")
    chosen = rf":FILEPATH=(/.*)/{re.escape(name.partition('.so')[0])}\.so[\d.]*$"
    yield from (Path(folder, name) for folder in re.findall(chosen, cache, re.M))
    for root in (job.prefix, build, build / "nvimgcodec", *toolkits):
        for folders in ("lib", "lib64", "targets/*/lib"):
            yield from root.glob(f"{folders}/{name}")
    if (library := ldd(user).libraries.get(name)) and library.realpath:
        yield library.realpath
