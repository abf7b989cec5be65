"""CUDA's libraries, such as cuFFT and NPP, and the CUDA headers that DALI's headers include.

A wheel never bundles these libraries. It requires NVIDIA's wheels, and finds them by its RPATH.
"""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TextIO

from packaging.requirements import Requirement

from daliforge.errors import UsageError
from daliforge.project.variants import Variant
from daliforge.runtime.contract.gpu_apis import CUDA
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip, platform_options
from daliforge.support.process import run
from daliforge.toolchain import conda
from daliforge.toolchain.base import Toolchain, pins


@dataclass(frozen=True)
class CudaLibrary:
    name: str
    """As in `tool.daliforge.cuda-libraries`."""
    wheel: str
    """The exact release that is compiled against."""
    requirement: str
    """The releases that a built wheel accepts at run time."""
    folder: str
    """Where the wheel keeps its libraries, below site-packages."""


def uses_sdk(variant: Variant) -> bool:
    """Whether another vendor's SDK supplies the libraries, at build time and on the target."""
    return variant.api != CUDA.name or variant.vendor.data.toolchain.root is not None


def required_libraries(variant: Variant, names: Sequence[str]) -> list[CudaLibrary]:
    """NVIDIA's library wheels that the variant needs at run time."""
    if not names or uses_sdk(variant):
        return []
    table = pins()["cuda-libraries"].get(str(variant.major))
    if table is None:
        raise UsageError(
            f"No CUDA libraries are pinned for CUDA {variant.major}.", "Upgrade daliforge."
        )
    libraries = []
    for name in sorted(set(names)):
        wheel, versions = table[name]
        folder = table["folder"].format(name=name.replace("nvrtc", "cuda_nvrtc"))
        libraries.append(CudaLibrary(name, wheel, Requirement(wheel).name + versions, folder))
    return libraries


def provide(
    variant: Variant, toolchain: Toolchain, names: Sequence[str], log: TextIO | None = None
) -> list[Path]:
    """Folders with `include/` and `lib/` that complete a pinned toolkit, in the order to search."""
    if variant.toolkit or uses_sdk(variant):
        return []
    wheels = [one.wheel for one in required_libraries(variant, names)]
    return [
        *(_library(one, variant.processor, log) for one in wheels),
        _base(variant, toolchain, log),
    ]


def unpack_libraries(
    wheel: str,
    cpu: str,
    folder: Path,
    log: TextIO | None,
    kinds: Sequence[str] = ("include", "lib"),
) -> None:
    """Unpack one of NVIDIA's wheels, and add the `.so` links that a linker looks for."""
    _unpack([wheel], kinds, cpu, folder, log)
    for path in sorted(folder.glob("lib/*.so.*")):
        link = path.with_name(path.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(path.name)


def _library(wheel: str, cpu: str, log: TextIO | None) -> Path:
    folder = cache_root() / "toolchains" / f"{wheel.replace('==', '-')}-{cpu}"
    return ensure_folder(folder, lambda new: unpack_libraries(wheel, cpu, new, log))


def _base(variant: Variant, toolchain: Toolchain, log: TextIO | None) -> Path:
    """A folder with the headers that DALI's headers include, and a stub of libcuda to link to."""
    major, pin = variant.major, pins()["dali-headers"]
    specs = [*pin["conda"], *pin[str(major)]["conda"]]

    def fill(folder: Path) -> None:
        _unpack(pin[str(major)]["wheels"], ("include",), variant.processor, folder, log)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            prefix = Path(scratch)
            conda.install("CUDA's headers", specs, prefix, alone=[*map(conda.name_of, specs)])
            for include in (*prefix.glob("include"), *prefix.glob("targets/*/include")):
                shutil.copytree(include, folder / "include", dirs_exist_ok=True)
        # DALI includes DLPack by its path in DALI's own checkout.
        dlpack = folder / "include" / "third_party" / "dlpack" / "include"
        dlpack.mkdir(parents=True)
        (folder / "include" / "dlpack").rename(dlpack / "dlpack")
        _write_driver_stub(toolchain, folder / "lib" / "stubs", log)

    key = key_of(specs, pin[str(major)], conda.subdir(variant.processor))
    return ensure_folder(cache_root() / "toolchains" / f"cuda-{major}-headers-{key[:8]}", fill)


def _write_driver_stub(toolchain: Toolchain, folder: Path, log: TextIO | None) -> None:
    """Generate the stub from `cuda.h`, since NVIDIA publishes no small package with CUDA 11's."""
    header = next(toolchain.root.glob("**/include/cuda.h")).read_text(errors="replace")
    names = re.findall(r"\bcu[A-Z]\w+", header)
    folder.mkdir(parents=True)
    source = folder / "stub.c"
    functions = sorted({name + suffix for name in names for suffix in ("", "_ptds", "_ptsz")})
    source.write_text("".join(f"void {name}(void) {{}}\n" for name in functions))
    options = ["-x", "c", "-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1"]
    run([toolchain.host.path, *options, source, "-o", folder / "libcuda.so"], log=log)
    source.unlink()


def _unpack(
    wheels: Sequence[str], kinds: Sequence[str], cpu: str, folder: Path, log: TextIO | None
) -> None:
    """Take `nvidia/<name>/<kind>/...` out of each wheel, as `<kind>/...`."""
    for archive in _downloaded(wheels, cpu, folder, log):
        for member in archive.infolist():
            parts = PurePosixPath(member.filename).parts[2:]
            if parts[1:] and parts[0] in kinds and not member.filename.endswith(("/", ".py")):
                member.filename = "/".join(parts)
                archive.extract(member, folder)


def _downloaded(
    wheels: Sequence[str], cpu: str, folder: Path, log: TextIO | None
) -> Iterator[zipfile.ZipFile]:
    if not wheels:
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        # pip's own cache would hold a second copy of each.
        options = ["--no-deps", "--no-cache-dir", "--progress-bar=off", "-d", scratch]
        pip(["download", *options, *platform_options(cpu), *wheels], log, what=", ".join(wheels))
        for wheel in sorted(Path(scratch).glob("*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                yield archive
