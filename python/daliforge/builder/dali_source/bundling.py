"""Make the wheel: bundle the libraries that it needs, give it a local version, and try it.

DALI's own bundle-wheel.sh goes by a fixed list of names and skips those that it cannot find. Here
the libraries' own needs are followed, and one that cannot be met is an error.
"""

import os
import re
import shutil
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from daliforge.builder.dali_source.job import Job
from daliforge.builder.dali_source.runner import Runner
from daliforge.errors import DaliforgeError
from daliforge.support.files import file_sha256
from daliforge.support.process import run
from daliforge.wheel.archive import write_wheel
from daliforge.wheel.audit import manylinux_tag
from daliforge.wheel.elf import is_elf, read_elf
from daliforge.wheel.manylinux import PROVIDED
from daliforge.wheel.reader import Wheel

SYSTEM = ("libc", "libm", "libmvec", "libdl", "librt", "libpthread", "libutil", "libresolv")
SYSTEM_LIBRARIES = tuple(f"{name}.so.*" for name in (*SYSTEM, "libstdc++", "libgcc_s"))
# NVIDIA's library wheels, beside nvidia/dali, which a build with WITH_DYNAMIC_* opens when run.
NEIGHBOURS = ("cufft/lib", "npp/lib", "nvjpeg/lib", "nvimgcodec", "libnvcomp/lib64", "cu{}/lib")


def make_wheel(job: Job, toolkit: Path, runner: Runner) -> None:
    """Leave the finished wheel alone in `wheel/` of the work folder."""
    package, folder = job.work / "build" / "dali" / "python", job.work / "wheel"
    raw, root = folder / "raw", folder / "root"
    python = job.work / "tools" / "bin" / "python"

    def clean() -> None:
        for old in (folder, package / "build"):
            shutil.rmtree(old, ignore_errors=True)

    def finish() -> None:
        _write(job, root, manylinux_tag(_write(job, root, f"linux_{job.variant.processor}", raw)))
        for scratch in (raw, root):
            shutil.rmtree(scratch)

    runner.do(["rm", "-rf", folder, package / "build"], clean)
    runner.run([python, "setup.py", "bdist_wheel", "--compression=stored", "-d", raw], cwd=package)
    runner.do(f"unpack it into {root}", lambda: _unpack(job, next(raw.glob("*.whl")), root))
    runner.do("bundle its libraries with patchelf", lambda: _bundle(job, toolkit, root, runner))
    check = "import sys; sys.path.insert(0, sys.argv[1]); import nvidia.dali"
    runner.run([python, "-I", "-B", "-c", check, root])
    name = job.variant.dali.distribution.replace("-", "_")
    runner.do(f"pack it as {name}-{job.version}", finish)


def _unpack(job: Job, raw: Path, root: Path) -> None:
    release = job.variant.dali
    with Wheel(raw) as wheel:
        if (wheel.name, str(wheel.version)) != (release.distribution, release.version):
            raise DaliforgeError(
                f"The build made {wheel.name} {wheel.version}, and not "
                f"{release.distribution} {release.version}.",
                "Check the toolkit's CUDA major, and leave DALI_BUILD_FLAVOR unset.",
            )
        for name in wheel.members:
            if not name.startswith("nvidia/dali/test/"):
                wheel.extract(name, root / name)
    for python in job.pythons:
        if not any(root.glob(f"nvidia/dali/backend_impl.cpython-{python.replace('.', '')}-*.so")):
            raise DaliforgeError(
                f"DALI's build skipped Python {python}: the wheel has no backend_impl for it.",
                "This release may not know that Python. Name another with --python.",
            )


def _bundle(job: Job, toolkit: Path, root: Path, runner: Runner) -> None:
    """Copy in each needed library under a name with its hash, which no other copy answers to."""
    package = root / "nvidia" / "dali"
    pending = [path for path in sorted(root.rglob("*")) if path.is_file() and is_elf(path)]
    inside = {path.name for path in pending}
    renamed: dict[str, str] = {}
    while pending:
        path = pending.pop()
        elf = read_elf(path)
        edits = ["--set-soname", path.name] if path.parent.name == ".libs" else []
        for name in elf.needed:
            if name in inside or _comes_with_host(name, job, toolkit):
                continue
            if name not in renamed:
                library = _locate(name, path, elf.rpaths, job)
                renamed[name] = name.replace(".so", f"-{file_sha256(library)[:8]}.so", 1)
                (package / ".libs").mkdir(exist_ok=True)
                pending.append(Path(shutil.copyfile(library, package / ".libs" / renamed[name])))
            edits += ["--replace-needed", name, renamed[name]]
        if elf.needed or edits:
            _patch(job, path, edits, runner)


def _patch(job: Job, path: Path, edits: list[str], runner: Runner) -> None:
    package = job.work / "wheel" / "root" / "nvidia" / "dali"
    neighbours = [package.parent / name.format(job.variant.major) for name in NEIGHBOURS]
    folders = dict.fromkeys([path.parent, package, package / ".libs", *neighbours])
    rpath = ":".join(f"$ORIGIN/{os.path.relpath(folder, path.parent)}" for folder in folders)
    for options in filter(None, (edits, ["--set-rpath", rpath])):
        runner.run([job.work / "tools" / "bin" / "patchelf", *options, path])


def _comes_with_host(name: str, job: Job, toolkit: Path) -> bool:
    """The C and C++ runtimes, the driver, and the libraries of the toolkit or SDK."""
    if any(fnmatchcase(name, pattern) for pattern in (*SYSTEM_LIBRARIES, *PROVIDED)):
        return True
    roots = filter(None, (toolkit, job.variant.vendor.sdk()))
    folders = (
        one for root in roots for glob in ("lib*", "targets/*/lib") for one in root.glob(glob)
    )
    return any((folder / name).exists() for folder in folders)


def _locate(name: str, user: Path, rpaths: tuple[str, ...], job: Job) -> Path:
    def candidates() -> Iterator[Path]:
        yield from (Path(folder, name) for folder in rpaths if folder.startswith("/"))
        for prefix in (job.prefix, job.work / "build", job.work / "build" / "nvimgcodec"):
            yield from (prefix / "lib" / name, prefix / "lib64" / name)
        yield Path(run(["gcc", f"-print-file-name={name}"]).strip())

    found = next((path for path in candidates() if path.is_absolute() and path.is_file()), None)
    if found is None:
        raise DaliforgeError(
            f"{user.name} needs {name}, which is neither in {job.prefix} nor on this system.",
            "Install it there, or turn its feature off with --cmake-option.",
        )
    return found


def _write(job: Job, root: Path, platform: str, folder: Path | None = None) -> Path:
    name = job.variant.dali.distribution.replace("-", "_")
    (dist_info,) = root.glob("*.dist-info")
    dist_info = dist_info.rename(root / f"{name}-{job.version}.dist-info")
    metadata = (dist_info / "METADATA").read_text(encoding="utf-8")
    metadata = re.sub(r"(?m)^Version: .*", f"Version: {job.version}", metadata, count=1)
    (dist_info / "METADATA").write_text(metadata, encoding="utf-8")
    # Unlike NVIDIA's py3 wheel, this one has a backend only for the Pythons that were asked for.
    pythons = [f"cp{python.replace('.', '')}" for python in job.pythons]
    lines = ["Wheel-Version: 1.0", "Generator: daliforge", "Root-Is-Purelib: false"]
    lines += [f"Tag: {python}-none-{platform}" for python in pythons]
    (dist_info / "WHEEL").write_text("\n".join(lines) + "\n")
    file_name = f"{name}-{job.version}-{'.'.join(pythons)}-none-{platform}.whl"
    return write_wheel(root, (folder or root.parent) / file_name)
