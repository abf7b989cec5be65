"""The variables that CMake is given. cpp/cmake/DaliforgeConfig.cmake is their reader."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from daliforge.builder.inputs import Inputs
from daliforge.runtime.contract.gpu_apis import arch_order
from daliforge.support.paths import toolkit_root

Defines = dict[str, str | bool]


def cmake_module() -> Path:
    return toolkit_root() / "cpp" / "cmake"


def all_defines(inputs: Inputs, work: Path) -> Defines:
    """Ready for `cmake -D`, which strips a value of trailing blanks and of enclosing quotes."""
    defines = {**_target_defines(inputs, work), **compiler_defines(inputs)}
    return {
        name: f"'{value}'" if isinstance(value, str) and value.endswith(("'", " ")) else value
        for name, value in defines.items()
    }


def compiler_defines(inputs: Inputs) -> Defines:
    """What CMake reads only once: a change to any of these needs a fresh build folder."""
    toolchain, settings = inputs.toolchain, inputs.request.project.settings
    language = toolchain.language
    defines: Defines = {
        "CMAKE_MAKE_PROGRAM": str(inputs.tools.ninja),
        "CMAKE_CXX_COMPILER": str(toolchain.host.path),
        f"CMAKE_{language}_COMPILER": str(toolchain.device_compiler),
        f"CMAKE_{language}_FLAGS": shlex.join(toolchain.device_flags),
        f"CMAKE_{language}_ARCHITECTURES": ";".join(_architectures(inputs)),
        "Daliforge_DIR": str(cmake_module()),
        "pybind11_DIR": str(inputs.tools.backend / "pybind11" / "share" / "cmake" / "pybind11"),
        "DALIFORGE_LANGUAGE": language,
        "DALIFORGE_LAUNCHER": str(inputs.tools.launcher or ""),
    }
    own = {name: v if isinstance(v, bool) else str(v) for name, v in settings.cmake_defines.items()}
    return {**defines, **toolchain.defines, **own}


def _target_defines(inputs: Inputs, work: Path) -> Defines:
    """What may change between builds in one folder. Ninja sees it in the command lines."""
    variant, project = inputs.variant, inputs.request.project
    vendor = variant.vendor.data.toolchain
    release = Version(variant.dali.version)
    host_flags = [*_path_maps(inputs, work), *vendor.host_flags]
    if inputs.toolchain.compiler == "nvcc":
        host_flags = [f"-Xcompiler={_for_nvcc_host(flag)}" for flag in host_flags]
    return {
        "DALIFORGE_PACKAGE": project.package,
        "DALIFORGE_INSTALL_DIR": variant.module(project),
        "DALIFORGE_PLATFORM": variant.platform,
        "DALIFORGE_HAS_PIPELINE": variant.has_pipeline,
        "DALIFORGE_DALI_VERSION": str(release.major * 10000 + release.minor * 100 + release.micro),
        "DALIFORGE_DALI_INCLUDE_DIR": str(inputs.tree.include),
        "DALIFORGE_DALI_LIB_DIR": str(inputs.tree.lib),
        "DALIFORGE_CXX11_ABI": str(inputs.facts["cxx11_abi"]),
        "DALIFORGE_CXX_STANDARD": str(variant.dali.cxx_standard),
        "DALIFORGE_PYTHON_INCLUDE_DIR": str(inputs.python.headers),
        "DALIFORGE_PYBIND11_INCLUDE_DIR": str(inputs.tools.backend / "pybind11" / "include"),
        "DALIFORGE_MODULE_SUFFIX": inputs.python.module_suffix,
        "DALIFORGE_CXX_FLAGS": _command_line(
            [*_path_maps(inputs, work), *project.settings.cxx_flags]
        ),
        "DALIFORGE_DEVICE_FLAGS": _command_line(
            [*host_flags, *vendor.device_flags, *project.settings.device_flags]
        ),
    }


def _architectures(inputs: Inputs) -> list[str]:
    variant = inputs.variant
    if inputs.toolchain.language == "HIP":
        return [str(arch) for arch in variant.arch]
    real = [
        f"{arch}-real" for arch in sorted(variant.arch, key=arch_order) if arch not in variant.ptx
    ]
    # A bare number gives cubin and PTX from one pass of the front end.
    return real + [f"{ptx}" if ptx in variant.arch else f"{ptx}-virtual" for ptx in variant.ptx]


def _path_maps(inputs: Inputs, work: Path) -> list[str]:
    """Keep this machine's folders out of `__FILE__`. ccache hands the compiler relative paths."""
    names = {
        inputs.toolchain.host.path.parents[1]: "host-compiler",
        inputs.toolchain.root: "toolkit",
        inputs.tools.backend: "backend",
        inputs.tree.include: "dali",
        cmake_module().parent: "daliforge",
        work / "src": ".",
        work / "build": "build",
    }
    forms = (
        (form, name)
        for folder, name in names.items()
        for form in (str(folder), os.path.relpath(folder, work / "build"))
    )
    return [f"-ffile-prefix-map={form}={name}" for form, name in forms if form != "."]


def _for_nvcc_host(flag: str) -> str:
    """nvcc splits `-Xcompiler` at commas, and gives the pieces to a shell as they are."""
    return shlex.quote(flag).replace("\\", "\\\\").replace(",", "\\,").replace('"', '\\"')


def _command_line(flags: Iterable[str]) -> str:
    """CMake writes this into build.ninja as it is, and Ninja gives it to a shell."""
    return shlex.join(flags).replace("$", "$$")
