"""Make the wheel: bundle the libraries that it needs, give it a local version, and import it."""

import re
import shutil
import zipfile
from pathlib import Path

from daliforge.builder.dali_source.job import Job
from daliforge.builder.dali_source.libraries import bundle_libraries
from daliforge.builder.dali_source.runner import Runner
from daliforge.builder.dali_source.toolkit import runtime_requirements
from daliforge.errors import DaliforgeError
from daliforge.patching.record import export_record
from daliforge.runtime.contract.wheel_name import python_tag
from daliforge.wheel.archive import write_wheel
from daliforge.wheel.audit import manylinux_tag
from daliforge.wheel.reader import Wheel


def make_wheel(job: Job, toolkit: Path, runner: Runner) -> None:
    """Write the finished wheel as the only file in the work folder's `wheel/`."""
    package, folder = job.work / "build" / "dali" / "python", job.work / "wheel"
    raw, root = folder / "raw", folder / "root"
    python = job.work / "tools" / "bin" / "python"

    def clean() -> None:
        for old in (folder, package / "build"):
            shutil.rmtree(old, ignore_errors=True)

    def finish() -> None:
        export_record(job.work / "src", root / "nvidia" / "dali" / "include")
        _write_metadata(job, root)
        write_wheel(root, folder / _tag(job, root, _platform(job, root, raw)))
        for scratch in (raw, root):
            shutil.rmtree(scratch)

    runner.do(["rm", "-rf", folder, package / "build"], clean)
    runner.run([python, "setup.py", "bdist_wheel", "--compression=stored", "-d", raw], cwd=package)
    runner.do(f"unpack it into {root}", lambda: _unpack(job, next(raw.glob("*.whl")), root))
    runner.do("bundle its libraries", lambda: bundle_libraries(job, toolkit, root, runner))
    check = "import sys; sys.path.insert(0, sys.argv[1]); import nvidia.dali"
    runner.run([python, "-I", "-B", "-c", check, root])
    runner.do(f"pack it as {_stem(job)}", finish)


def _stem(job: Job) -> str:
    return f"{job.variant.dali.distribution.replace('-', '_')}-{job.version}"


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
                "This release may not support that Python. Name another with --python.",
            )


def _write_metadata(job: Job, root: Path) -> None:
    """uv installs a wheel's scripts only if its `.data` folder has the wheel's own version."""
    for old in [*root.glob("*.dist-info"), *root.glob("*.data")]:
        old.rename(root / f"{_stem(job)}{old.suffix}")
    path = root / f"{_stem(job)}.dist-info" / "METADATA"
    needs = (f"\nRequires-Dist: {requirement}" for requirement in runtime_requirements(job))
    fields = f"Version: {job.version}{''.join(needs)}"
    path.write_bytes(re.sub(rb"(?m)^Version: .*", fields.encode(), path.read_bytes(), count=1))


def _platform(job: Job, root: Path, scratch: Path) -> str:
    """The platform tag, read from an uncompressed copy because compressing DALI is slow."""
    draft = scratch / _tag(job, root, f"linux_{job.variant.processor}")
    with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
        for path in filter(Path.is_file, root.rglob("*")):
            archive.write(path, path.relative_to(root))
    return manylinux_tag(draft)


def _tag(job: Job, root: Path, platform: str) -> str:
    """Write the tags and return the file name. Unlike NVIDIA's, they name specific Pythons."""
    pythons = list(map(python_tag, job.pythons))
    lines = ["Wheel-Version: 1.0", "Generator: daliforge", "Root-Is-Purelib: false"]
    lines += [f"Tag: {python}-none-{platform}" for python in pythons]
    (root / f"{_stem(job)}.dist-info" / "WHEEL").write_text("\n".join(lines) + "\n")
    return f"{_stem(job)}-{'.'.join(pythons)}-none-{platform}.whl"
