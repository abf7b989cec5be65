"""clang as the CUDA compiler. The toolkit still supplies the headers, ptxas and the runtime."""

from pathlib import Path
from typing import TextIO

from daliforge.project.variants import Variant
from daliforge.support.files import ensure_folder
from daliforge.support.paths import cache_root
from daliforge.support.process import run
from daliforge.toolchain import conda
from daliforge.toolchain.base import HostCompiler, Toolchain, pins
from daliforge.toolchain.cuda import cuda_toolkit
from daliforge.toolchain.gcc import gcc_for, host_compiler


def provide(variant: Variant, log: TextIO | None = None) -> Toolchain:
    toolkit = cuda_toolkit(variant, log)
    host = host_compiler(variant, gcc_for(toolkit.version), log)
    clang = conda.environment(pins()["clang"]["conda"], log)
    flags = (
        *host_flags(host),
        f"-B{toolkit.root / 'bin'}",
        f"-idirafter{_curand_stub()}",
        "-Wno-unknown-cuda-version",
        "--no-offload-new-driver",  # Embed fatbins when compiling, so that any linker works.
        *pins()["clang"]["flags"].get(str(variant.major), ()),
    )
    return Toolchain(
        compiler="clang",
        language="CUDA",
        version=clang.packages[0].version,
        root=toolkit.root,
        device_compiler=clang.prefix / "bin" / pins()["clang"]["program"],
        host=host,
        packages=(*clang.packages, *toolkit.packages),
        device_flags=flags,
        defines={"CUDAToolkit_ROOT": str(toolkit.root)},
        bundled=toolkit.bundled,
    )


def host_flags(host: HostCompiler) -> tuple[str, ...]:
    """Flags that give clang the C and C++ libraries of the host gcc, which also does the link."""
    libgcc = Path(run([host.path, "-print-libgcc-file-name"]).strip()).resolve()
    flags = [f"--gcc-install-dir={libgcc.parent}"]
    if host.packages:
        target = run([host.path, "-dumpmachine"]).strip()
        sysroot = Path(run([host.path, "-print-sysroot"]).strip()).resolve()
        flags += [f"--target={target}", f"--sysroot={sysroot}", f"-B{host.path.parent}"]
    return tuple(flags)


def _curand_stub() -> Path:
    """An empty stand-in for a cuRAND header that clang always includes. A real one overrides it."""
    folder = cache_root() / "toolchains" / "curand-stub"
    return ensure_folder(folder, lambda new: (new / "curand_mtgp32_kernel.h").touch())
