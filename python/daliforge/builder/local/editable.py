"""An editable install: compile in the project's `build/`, and add a hook that rebuilds there."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import TextIO

from daliforge.builder import kit
from daliforge.builder.first_error import compile_errors_explained, foreign_folders
from daliforge.builder.inputs import Inputs, gather
from daliforge.builder.kit.declarations import read_operators
from daliforge.builder.local import hook, wheel
from daliforge.builder.local.choice import LocalBuild, say
from daliforge.builder.local.hook import rebuild
from daliforge.builder.package import keep_to_own_folder, manifest_of, native_files
from daliforge.builder.scikit_build import SCRUBBED, compile_wheel, workspace
from daliforge.builder.shim import package_in, shim_warnings, write_runtime
from daliforge.builder.sources import require_cmake_lists
from daliforge.errors import UsageError
from daliforge.runtime import contract
from daliforge.support.cache import keep_for_editable_install
from daliforge.support.paths import UNFIT_FOR_CMAKE
from daliforge.support.process import run
from daliforge.toolchain.clang import host_flags
from daliforge.wheel.archive import unpack_wheel


def build(chosen: LocalBuild, log: TextIO) -> Path:
    request, variant = chosen.request, chosen.variant
    project = request.project
    if found := UNFIT_FOR_CMAKE.search(str(project.root)):
        raise UsageError(
            f"CMake and nvcc cannot work in {project.root}, because the path contains "
            f"{found[0]!r}.",
            "Move the project, or install it without -e.",
        )
    say(f"Building {variant.id} for {', '.join(map(str, variant.arch))}")
    require_cmake_lists(project)
    inputs = gather(request, variant, say, log)
    name = "-".join([variant.id, request.build_type.lower(), *request.sanitize])
    with workspace(project.root / "build" / name) as work:
        (work.folder / ".gitignore").write_text("*\n")
        with compile_errors_explained(inputs, work.folder):
            raw = compile_wheel(inputs, work, log)
        read_operators(work.build, project.root)  # A wrong declaration fails the install.
        installed = unpack_wheel(raw, raw.with_name("installed"))
        native = installed / variant.module(project)
        for warning in (*shim_warnings(project), *keep_to_own_folder(installed, native)):
            say(f"warning: {warning}")
        settings = _settings(inputs, work.folder, native)
        rebuild.publish(settings, native)
        shutil.rmtree(raw.parent)
        keep_for_editable_install(work.folder)
    with tempfile.TemporaryDirectory(prefix="daliforge-") as folder:
        _write_files(chosen, inputs, settings, Path(folder))
        return wheel.pack(chosen, Path(folder))


def _settings(inputs: Inputs, work: Path, native: Path) -> rebuild.Settings:
    project, toolchain = inputs.request.project, inputs.toolchain
    for_host = list(host_flags(toolchain.host))
    # conda-forge's toolkit has the classic layout only below targets/.
    is_classic = (toolchain.root / "include" / "cuda.h").exists()
    cuda = toolchain.root if is_classic else next(toolchain.root.glob("targets/*"), toolchain.root)
    for_device = ["-x", "cuda", f"--cuda-path={cuda}", "--cuda-host-only", "-nocudalib"]
    return rebuild.Settings(
        root=str(project.root),
        package=str(project.package_dir),
        work=str(work),
        native=native.name,
        manifest=manifest_of(inputs, native, work / "build").as_json(),
        native_files=native_files(inputs),
        cmake=str(inputs.tools.cmake),
        ninja=str(inputs.tools.ninja),
        scrubbed=sorted(SCRUBBED),
        configuration=rebuild.configuration_of(project.root),
        clang_host=for_host,
        clang_device=[*for_device, "-Wno-unknown-cuda-version"],
        foreign=list(map(str, foreign_folders(inputs))),
    )


def _write_files(
    chosen: LocalBuild, inputs: Inputs, settings: rebuild.Settings, root: Path
) -> None:
    project = chosen.request.project
    # The hook adds this folder to the package's path. Only the wrappers go into the source folder.
    write_runtime(chosen.request, package_in(root, project))
    name = f"_{project.identifier}_editable"
    for package, place in ((hook, ""), (kit, "builder/kit"), (contract, "runtime/contract")):
        target = root / name / place
        shutil.copytree(package.__path__[0], target, ignore=shutil.ignore_patterns("__pycache__"))
    (root / name / rebuild.SETTINGS_FILE).write_text(json.dumps(settings._asdict()))
    lines = [f"import {name}; {name}.install({project.package!a}, {_preloaded(inputs)!a})"]
    # Editors and type checkers do not run the hook, but they read this line.
    above = str(project.package_dir).removesuffix("/" + project.package.replace(".", "/"))
    lines += [above] if above != str(project.package_dir) and above.isascii() else []
    (root / f"{name}.pth").write_text("\n".join(lines) + "\n")
    with (wheel.write_metadata(chosen, root) / "entry_points.txt").open("a+") as file:
        file.seek(0)
        head, section, rest = file.read().partition("[pytest11]\n")
        file.truncate(0)
        file.write(f"{head}[pytest11]\n{name} = {name}.pytest_plugin\n{rest if section else ''}")


def _preloaded(inputs: Inputs) -> list[str]:
    """AddressSanitizer must be the first library of a process, and must find libstdc++ there."""
    names = ("libasan.so", "libstdc++.so") if "address" in inputs.request.sanitize else ()
    compiler = inputs.toolchain.host.path
    paths = [run([compiler, f"-print-file-name={name}"]).strip() for name in names]
    for path in paths:
        if " " in path or not Path(path).is_absolute():
            raise UsageError(
                f"AddressSanitizer needs {path} to be preloaded, which the system cannot do.",
                "Use the pinned compiler, and a DALIFORGE_CACHE whose path has no spaces.",
            )
    return paths
