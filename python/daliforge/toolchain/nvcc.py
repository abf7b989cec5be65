"""nvcc as the device compiler."""

from typing import TextIO

from daliforge.project.variants import Variant
from daliforge.toolchain.base import Toolchain
from daliforge.toolchain.cross import cross_defines, cross_toolkit
from daliforge.toolchain.cuda import cuda_toolkit
from daliforge.toolchain.gcc import gcc_for, host_compiler


def provide(variant: Variant, log: TextIO | None = None) -> Toolchain:
    toolkit = cross_toolkit(variant, log) if variant.is_cross else cuda_toolkit(variant, log)
    host = host_compiler(variant, gcc_for(toolkit.version), log)
    defines = {"CMAKE_CUDA_HOST_COMPILER": str(host.path), "CUDAToolkit_ROOT": str(toolkit.root)}
    defines |= cross_defines(variant)
    # A vendor's nvcc imitates NVIDIA's, and may lack these options.
    if variant.vendor.data.toolchain.root is None:
        defines["DALIFORGE_NVIDIA_NVCC"] = "ON"
    elif variant.vendor.data.toolchain.host_compiler and not variant.host_compiler:
        del defines["CMAKE_CUDA_HOST_COMPILER"]  # It chooses its own, as in the vendor's guide.
    return Toolchain(
        compiler="nvcc",
        language="CUDA",
        version=toolkit.version,
        root=toolkit.root,
        device_compiler=toolkit.nvcc,
        host=host,
        packages=toolkit.packages,
        defines=defines,
        bundled=toolkit.bundled,
    )
