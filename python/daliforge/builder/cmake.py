"""The variables that CMake is given. cpp/cmake/ has the files that read them."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from daliforge.builder.inputs import Inputs
from daliforge.runtime.contract.gpu_apis import arch_order
from daliforge.toolchain.cuda_libraries import required_libraries
from daliforge.toolchain.python import SYMBOL_OPTIONS
from daliforge.toolchain.tools import SHARED_CPP

Defines = dict[str, str | bool]


def all_defines(inputs: Inputs, source: Path, build: Path) -> Defines:
    """All variables, quoted for `cmake -D`, which strips trailing blanks and enclosing quotes."""
    own = _user_defines(inputs)
    defines = {**compiler_defines(inputs), **_project_defines(inputs, source, build), **own}
    searched = {
        "CMAKE_PREFIX_PATH": [inputs.libraries] if inputs.libraries else [],
        "CMAKE_LIBRARY_PATH": [one / lib for one in inputs.cuda for lib in ("lib", "lib/stubs")],
    }
    for name, folders in searched.items():
        if folders:
            defines[name] = ";".join(map(str, filter(None, [own.get(name), *folders])))
    return {
        name: f"'{value}'" if isinstance(value, str) and value.endswith(("'", " ")) else value
        for name, value in defines.items()
    }


def as_arguments(defines: Defines) -> list[str]:
    """The variables as `-D` arguments."""
    words = {True: "TRUE", False: "FALSE"}
    return [f"-D{name}={v if isinstance(v, str) else words[v]}" for name, v in defines.items()]


def compiler_defines(inputs: Inputs) -> Defines:
    """The variables that CMake's detection of the compilers depends on."""
    toolchain, language = inputs.toolchain, inputs.toolchain.language
    defines: Defines = {
        "CMAKE_MAKE_PROGRAM": str(inputs.tools.ninja),
        "CMAKE_CXX_COMPILER": str(toolchain.host.path),
        f"CMAKE_{language}_COMPILER": str(toolchain.device_compiler),
        f"CMAKE_{language}_FLAGS": shlex.join(toolchain.device_flags),
        f"CMAKE_{language}_ARCHITECTURES": ";".join(_architectures(inputs)),
        **({"CMAKE_C_COMPILER": str(toolchain.host.for_c)} if toolchain.host.for_c else {}),
        **toolchain.defines,
    }
    own = _user_defines(inputs)
    return defines | {name: value for name, value in own.items() if name.startswith("CMAKE_")}


def _user_defines(inputs: Inputs) -> Defines:
    given = inputs.request.project.settings.cmake_defines
    own = {name: value if isinstance(value, bool) else str(value) for name, value in given.items()}
    return {**own, "CMAKE_BUILD_TYPE": inputs.request.build_type}


def _project_defines(inputs: Inputs, source: Path, build: Path) -> Defines:
    request, variant, tools = inputs.request, inputs.variant, inputs.tools
    project, vendor = request.project, variant.vendor.data.toolchain
    release = Version(variant.dali.version)
    shared = _path_maps(inputs, source, build)
    shared += [f"-fsanitize={name}" for name in request.sanitize]
    shared += ["-g", "-fno-omit-frame-pointer"] if request.sanitize else []
    host_flags = [*shared, *vendor.host_flags]
    if inputs.toolchain.compiler == "nvcc":
        host_flags = [f"-Xcompiler={_for_nvcc_host(flag)}" for flag in host_flags]
    return {
        "Daliforge_DIR": str(tools.cpp / "cmake"),
        "CMAKE_PROJECT_INCLUDE": str(tools.cpp / "cmake" / "DaliforgeProject.cmake"),
        "CMAKE_EXPORT_COMPILE_COMMANDS": True,
        # CMake 4 refuses the many dependencies that still ask for an earlier version.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "pybind11_DIR": str(tools.backend / "pybind11" / "share" / "cmake" / "pybind11"),
        **_launchers(inputs),
        "DALIFORGE_LANGUAGE": inputs.toolchain.language,
        "DALIFORGE_EDITABLE": request.editable,
        "DALIFORGE_PACKAGE": project.identifier,
        "DALIFORGE_INSTALL_DIR": variant.module(project),
        "DALIFORGE_PLATFORM": variant.platform,
        "DALIFORGE_HAS_PIPELINE": variant.has_pipeline,
        "DALIFORGE_DALI_VERSION": str(release.major * 10000 + release.minor * 100 + release.micro),
        "DALIFORGE_DALI_INCLUDE_DIR": str(inputs.tree.include),
        "DALIFORGE_DALI_LIB_DIR": str(inputs.tree.lib),
        "DALIFORGE_CXX11_ABI": str(inputs.facts["cxx11_abi"]),
        "DALIFORGE_CXX_STANDARD": str(variant.dali.cxx_standard),
        "DALIFORGE_CUDA_LIBRARIES": ";".join(project.settings.cuda_libraries),
        "DALIFORGE_CUDA_INCLUDE_DIRS": ";".join(str(one / "include") for one in inputs.cuda),
        "DALIFORGE_RPATH": ";".join(_rpath(inputs)),
        "DALIFORGE_LIBRARY_FOLDERS": ";".join(map(str, _library_folders(inputs))),
        "DALIFORGE_EMULATOR": ";".join(inputs.emulator),
        "DALIFORGE_PYTHON_INCLUDE_DIR": str(inputs.python.headers),
        "DALIFORGE_PYTHON_SYMBOLS": str(inputs.python.headers / SYMBOL_OPTIONS),
        "DALIFORGE_PYBIND11_INCLUDE_DIR": str(tools.backend / "pybind11" / "include"),
        "DALIFORGE_MODULE_SUFFIX": inputs.python.module_suffix,
        "DALIFORGE_C_FLAGS": _command_line(shared),
        "DALIFORGE_CXX_FLAGS": _command_line([*shared, *project.settings.cxx_flags]),
        "DALIFORGE_DEVICE_FLAGS": _command_line(
            [*host_flags, *vendor.device_flags, *project.settings.device_flags]
        ),
    }


def _launchers(inputs: Inputs) -> Defines:
    """Use the compiler cache where it sees every change. Editable installs rely on Ninja."""
    launcher, toolchain = inputs.tools.launcher, inputs.toolchain
    if launcher is None or inputs.request.editable:
        return {}
    launchers = {"C": str(launcher), "CXX": str(launcher)}
    if "DALIFORGE_NVIDIA_NVCC" in toolchain.defines:
        launchers[toolchain.language] = str(launcher)
    elif toolchain.compiler != "nvcc":
        # clang lists only the files that its host pass read, but it preprocesses every pass.
        launchers[toolchain.language] = f"env;-uCCACHE_DIRECT;CCACHE_NODIRECT=1;{launcher}"
    return {f"CMAKE_{language}_COMPILER_LAUNCHER": one for language, one in launchers.items()}


def _rpath(inputs: Inputs) -> list[str]:
    """Where our libraries look for others, beyond their own folder."""
    if inputs.request.editable:
        return list(map(str, _library_folders(inputs)))
    libraries = required_libraries(inputs.variant, inputs.request.project.settings.cuda_libraries)
    return list(dict.fromkeys(f"$ORIGIN/../{library.folder}" for library in libraries))


def _library_folders(inputs: Inputs) -> list[Path]:
    """Where the toolchain's libraries are on this machine. CMake adds the folders of the others."""
    beside = (library.parent for library in inputs.toolchain.bundled)
    return [*inputs.toolchain.host.library_folders, *beside]


def _architectures(inputs: Inputs) -> list[str]:
    variant = inputs.variant
    if inputs.toolchain.language == "HIP":
        return [str(arch) for arch in variant.arch]
    real = [
        f"{arch}-real" for arch in sorted(variant.arch, key=arch_order) if arch not in variant.ptx
    ]
    # A bare number gives cubin and PTX from one pass of the front end.
    return real + [f"{ptx}" if ptx in variant.arch else f"{ptx}-virtual" for ptx in variant.ptx]


def _path_maps(inputs: Inputs, source: Path, build: Path) -> list[str]:
    """Keep this machine's folders out of `__FILE__`. ccache hands the compiler relative paths."""
    if inputs.request.for_debugging:
        return []
    # If several of these folders contain a file, the last one's mapping applies.
    names = {
        source: ".",
        # ccache hashes these flags where nvcc passes them on, so none may name one Python's folder.
        inputs.python.headers.parent: "toolchains",
        inputs.toolchain.host.path.parents[1]: "host-compiler",
        inputs.toolchain.root: "toolkit",
        **dict.fromkeys(inputs.cuda, "toolkit"),
        **({inputs.libraries: "libraries"} if inputs.libraries else {}),
        inputs.tools.backend: "backend",
        **{inputs.tools.cpp / part: f"daliforge/{part}" for part in SHARED_CPP},
        inputs.tree.include.parent: "dali",
        inputs.tree.include: "dali",
        build: "build",
    }
    forms = [
        (form, name)
        for folder, name in names.items()
        for form in (str(folder), os.path.relpath(folder, build))
    ]
    return [f"-ffile-prefix-map={form}={name}" for form, name in forms if form != "."]


def _for_nvcc_host(flag: str) -> str:
    """nvcc splits `-Xcompiler` at commas, and gives the pieces to a shell as they are."""
    return re.sub(r'[\\,"]', r"\\\g<0>", shlex.quote(flag))


def _command_line(flags: Iterable[str]) -> str:
    """CMake writes this into build.ninja as it is, and Ninja gives it to a shell."""
    return shlex.join(flags).replace("$", "$$")
