"""Turn the backend's raw wheel into the one that ships: manifest, licences, SBOM and tag."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import daliforge
from daliforge.builder import portability
from daliforge.builder.bundling import Bundle, plan_bundle, repair
from daliforge.builder.inputs import Inputs
from daliforge.builder.provenance import Origin, origins
from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.elf import build_id
from daliforge.runtime.contract.manifest import (
    MANIFEST_FILE,
    AppliedPatch,
    Architectures,
    LinkedDali,
    Manifest,
)
from daliforge.support.files import file_sha256, key_of
from daliforge.wheel import manylinux, sbom
from daliforge.wheel.architectures import ONLY_PTX
from daliforge.wheel.archive import unpack_wheel, write_wheel
from daliforge.wheel.audit import audit
from daliforge.wheel.contents import BuildRoots, read_contents

AUDIT_RULES = 2
"""Raise this when the audit gets stricter, so that a wheel that passed before is audited again."""
# Where the install rules of a dependency put its headers, libraries and programs.
PREFIX_FOLDERS = (
    "bin",
    "cmake",
    "doc",
    "etc",
    "include",
    "lib",
    "lib64",
    "libexec",
    "man",
    "share",
)


@dataclass(frozen=True)
class Staged:
    """A wheel's files, before its libraries are bundled and its tag is known."""

    root: Path
    bundle: Bundle
    libraries: tuple[Path, ...]
    """Every file that may be a library: the wheel's own, and those to be bundled."""
    key: str
    """A hash of the files. It covers the bundled libraries too, through the manifest."""
    warnings: list[str]


def stage_files(inputs: Inputs, raw: Path, build: Path) -> Staged:
    request = inputs.request
    root = unpack_wheel(raw, raw.with_name("staged"))
    native = root / inputs.variant.module(request.project)
    warnings = keep_to_own_folder(root, native)
    for library in inputs.toolchain.bundled:
        shutil.copyfile(library, native / library.name)
    bundle = plan_bundle(inputs, native, build)
    packages = origins(inputs, bundle.libraries, build)
    manifest = manifest_of(inputs, native, build)._replace(
        bundled=tuple(p.described() for p in packages)
    )
    libraries = (*sorted(native.rglob("*")), *bundle.libraries)
    if manifest.architectures.ptx and (names := portability.without_ptx(inputs, build, libraries)):
        manifest = manifest._replace(architectures=manifest.architectures._replace(ptx=()))
        warnings.append(
            f"The wheel runs only on the declared architectures, and not on later GPUs, because "
            f"code in {', '.join(names)} has no PTX."
        )
    (native / "__init__.py").touch()
    (native / MANIFEST_FILE).write_text(json.dumps(manifest.as_json(), indent=2) + "\n")
    (dist_info,) = root.glob("*.dist-info")
    request.copy_licenses(dist_info)
    for package in packages:
        warnings += _copy_licenses(package, dist_info / "licenses" / "bundled" / package.name)
    (dist_info / "sboms").mkdir(exist_ok=True)
    (dist_info / "sboms" / "daliforge.cdx.json").write_bytes(sbom.render(manifest))
    files = [path for path in root.rglob("*") if path.is_file()]
    hashes = {str(one.relative_to(root)): (file_sha256(one), one.stat().st_mode) for one in files}
    return Staged(
        root, bundle, libraries, key_of(hashes, request.build_number, AUDIT_RULES), warnings
    )


def finish(inputs: Inputs, staged: Staged, folder: Path, log: TextIO) -> tuple[Path, list[str]]:
    """Write the finished wheel into `folder`. Returns it, with any warning about its tag."""
    request, variant, root = inputs.request, inputs.variant, staged.root

    def write(platform: str, into: Path) -> Path:
        tag = f"{variant.python_tag}-{variant.python_tag}-{platform}"
        next(root.glob("*.dist-info/WHEEL")).write_text(request.wheel_file(tag, pure=False))
        name = request.wheel_name(
            variant.distribution(request.project), request.version(variant), tag
        )
        return write_wheel(root, into / name)

    untagged = write(f"linux_{variant.processor}", root.parent)
    if staged.bundle.folders:
        untagged = repair(inputs, untagged, staged.bundle, log)
        root = unpack_wheel(untagged, root.with_name("bundled"))
        for document in root.glob("*.dist-info/sboms/auditwheel.cdx.json"):
            document.unlink()  # Our own SBOM lists those packages too.
    contents = read_contents(untagged, BuildRoots())
    platform, glibc = manylinux.level(contents) or "any", variant.dali.pin.glibc
    warnings = [
        f"The wheel is tagged {platform}, although its DALI runs on glibc {glibc}, because of "
        f"{', '.join(culprits)}. Take those from tool.daliforge.libraries, or compile them with "
        "the pinned compiler."
        for culprits in filter(None, [manylinux.needing_more_than(glibc, contents)])
    ]
    return write(platform, folder), warnings


def check(inputs: Inputs, wheel: Path, staged: Staged, build: Path) -> list[str]:
    """Raise if the wheel fails its audit. Returns warnings about its GPU code."""
    request = inputs.request
    if request.for_debugging:  # Its paths are meant for this machine's debugger.
        return []
    report = audit(wheel, inputs.tree.lib, build_roots=[request.project.root])
    if report.problems:
        causes = portability.lacking_architectures(inputs, build, staged.libraries)
        lines = "".join(f"\n  {one}" for one in (*report.problems, *causes))
        raise DaliforgeError(f"{wheel.name} fails its audit:{lines}")
    return [note for note in report.notes if ONLY_PTX in note]


def keep_to_own_folder(root: Path, native: Path) -> list[str]:
    """Allow only the variant's own package in the wheel, since no two variants may share a file."""
    if not native.is_dir():
        raise UsageError(
            "CMakeLists.txt builds neither a plugin nor a module for this variant.",
            "Call daliforge_add_plugin() or daliforge_add_module().",
        )
    others = [one for one in sorted(root.iterdir()) if one != native and one.suffix != ".dist-info"]
    for path in others:
        if path.name not in PREFIX_FOLDERS or not path.is_dir():
            raise UsageError(
                f"CMakeLists.txt installs {path.name}, which every variant would overwrite.",
                "Install to DESTINATION ${DALIFORGE_INSTALL_DIR}.",
            )
        shutil.rmtree(path)
    message = (
        f"The wheel leaves out what CMake installed to {', '.join(one.name for one in others)}. "
        "Install your own files to ${DALIFORGE_INSTALL_DIR}, and declare a dependency with "
        "EXCLUDE_FROM_ALL."
    )
    return [message] if others else []


def _copy_licenses(package: Origin, folder: Path) -> list[str]:
    """Copy the package's licence files. Return a warning if it has none."""
    for number, file in enumerate(package.license_files):
        folder.mkdir(parents=True, exist_ok=True)
        taken = (folder / file.name).exists()
        shutil.copyfile(file, folder / (f"{number}-{file.name}" if taken else file.name))
    if package.license_files or package.source == "project" or not package.libraries:
        return []
    return [
        f"No licence file was found for {package.libraries[0]}, which the wheel bundles. Put one "
        "beside the library, or list it in project.license-files."
    ]


def native_files(inputs: Inputs) -> dict[str, str]:
    """The names that the CMake module gives the plugin and the module."""
    plugin = f"lib{inputs.request.project.identifier}_plugin.so"
    return {"plugin": plugin, "module": f"_native{inputs.python.module_suffix}"}


def manifest_of(inputs: Inputs, native: Path, build: Path) -> Manifest:
    request, variant = inputs.request, inputs.variant
    project = request.project
    plugin, module = (native / name for name in native_files(inputs).values())
    # With separable compilation, the device linker produces only cubins.
    ptx = () if any(build.rglob("cmake_device_link.o")) else variant.ptx
    return Manifest(
        name=project.metadata.name,
        package=project.package,
        shim_version=request.shim_version,
        distribution=variant.distribution(project),
        version=request.version(variant),
        variant=variant.id,
        platform=variant.platform,
        vendor=variant.vendor.name,
        api=variant.api,
        major=variant.major,
        python=variant.python,
        processor=variant.processor,
        daliforge=daliforge.__version__,
        dali=LinkedDali(
            distribution=variant.dali.distribution,
            version=variant.dali.version,
            source=variant.dali.source,
            file=inputs.dali.path.name,
            sha256=inputs.dali.sha256,
            build_id=build_id(inputs.tree.lib / "libdali.so"),
            cxx_standard=variant.dali.cxx_standard,
            **inputs.facts,
        ),
        toolchain=inputs.toolchain.manifest(),
        architectures=Architectures(variant.arch, ptx),
        patches=tuple(AppliedPatch(**patch) for patch in inputs.tree.patches),
        overrides=dict(variant.overrides),
        plugin=plugin.name if plugin.exists() else None,
        module=module.name if module.exists() else None,
        sdk_libraries=variant.sdk_libraries,
        runtime_library=variant.runtime_library,
    )
