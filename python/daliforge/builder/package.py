"""Turn the backend's raw wheel into the one that ships: manifest, licences, SBOM and tag."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import daliforge
from daliforge.builder.inputs import Inputs
from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.documents import decode
from daliforge.runtime.contract.elf import build_id
from daliforge.runtime.contract.manifest import (
    MANIFEST_FILE,
    AppliedPatch,
    Architectures,
    LinkedDali,
    Manifest,
    UsedToolchain,
)
from daliforge.wheel import sbom
from daliforge.wheel.archive import write_wheel
from daliforge.wheel.audit import audit, manylinux_tag


def package(inputs: Inputs, raw: Path, folder: Path) -> Path:
    """Write the finished wheel into `folder`."""
    request, variant = inputs.request, inputs.variant
    with tempfile.TemporaryDirectory(dir=raw.parent) as scratch:
        root = Path(scratch)
        _unpack(raw, root)
        native = root / variant.module(request.project)
        _check_layout(root, native)
        for library in inputs.toolchain.bundled:
            shutil.copyfile(library, native / library.name)
        manifest = _manifest(inputs, native)
        (native / "__init__.py").touch()
        (native / MANIFEST_FILE).write_text(json.dumps(manifest.as_json(), indent=2) + "\n")
        (dist_info,) = root.glob("*.dist-info")
        request.copy_licenses(dist_info)
        (dist_info / "sboms").mkdir(exist_ok=True)
        (dist_info / "sboms" / "daliforge.cdx.json").write_bytes(sbom.render(manifest))

        def write(platform: str, into: Path) -> Path:
            tag = f"{variant.python_tag}-{variant.python_tag}-{platform}"
            (dist_info / "WHEEL").write_text(request.wheel_file(tag, pure=False))
            name = request.wheel_name(manifest.distribution, manifest.version, tag)
            return write_wheel(root, into / name)

        return write(manylinux_tag(write(f"linux_{variant.processor}", raw.parent)), folder)


def check(inputs: Inputs, wheel: Path) -> None:
    report = audit(wheel, inputs.tree.lib, build_roots=[inputs.request.project.root])
    if report.problems:
        raise DaliforgeError(
            f"{wheel.name} fails its audit:\n" + "\n".join(f"  {one}" for one in report.problems)
        )


def _unpack(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            path = Path(archive.extract(entry, folder))
            if entry.external_attr >> 16 & 0o100:
                path.chmod(0o755)


def _check_layout(root: Path, native: Path) -> None:
    """No two variants may share a file, so each keeps to a package of its own."""
    if not native.is_dir():
        raise UsageError(
            "CMakeLists.txt builds neither a plugin nor a module for this variant.",
            "Call daliforge_add_plugin() or daliforge_add_module().",
        )
    for path in sorted(root.iterdir()):
        if path != native and path.suffix != ".dist-info":
            raise UsageError(
                f"CMakeLists.txt installs {path.name}, which every variant would overwrite.",
                "Install to DESTINATION ${DALIFORGE_INSTALL_DIR}.",
            )


def _manifest(inputs: Inputs, native: Path) -> Manifest:
    request, variant = inputs.request, inputs.variant
    project = request.project
    plugin = native / f"lib{project.package}_plugin.so"
    module = native / f"_native{inputs.python.module_suffix}"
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
        toolchain=decode(UsedToolchain, inputs.toolchain.manifest()),
        architectures=Architectures(variant.arch, variant.ptx),
        patches=tuple(AppliedPatch(**patch) for patch in inputs.tree.patches),
        overrides=dict(variant.overrides),
        plugin=plugin.name if plugin.exists() else None,
        module=module.name if module.exists() else None,
        sdk_libraries=variant.vendor.data.toolchain.libraries,
    )
