"""A native wheel's CycloneDX bill of materials (PEP 770), made from its manifest alone."""

import json
import uuid
from typing import Any
from urllib.parse import quote

from daliforge.runtime.contract.manifest import (
    AppliedPatch,
    BundledPackage,
    LinkedDali,
    Manifest,
    UsedToolchain,
)

Component = dict[str, Any]
PURL_FORMS = {
    "pypi": "pkg:pypi/{name}@{version}",
    "conda-forge": "pkg:conda/{name}@{version}?channel=conda-forge",
    "debian": "pkg:deb/debian/{name}@{version}",
}


def render(manifest: Manifest) -> bytes:
    """The document. It has no time, and its serial number comes from the manifest."""
    wheel = _package("wheel", manifest.distribution, manifest.version, "pypi")
    wheel["properties"] = _properties(
        variant=manifest.variant,
        cubins=",".join(map(str, manifest.architectures.cubins)),
        ptx=",".join(map(str, manifest.architectures.ptx)),
    )
    parts = [_dali(manifest.dali), *map(_patch, manifest.patches)]
    parts += map(_bundled, manifest.bundled)
    tools = _toolchain(manifest.toolchain)
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(manifest.as_json(), sort_keys=True))
    forge = {"type": "application", "name": "daliforge", "version": manifest.daliforge}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn,
        "version": 1,
        "metadata": {"component": wheel, "tools": {"components": [forge]}},
        "components": [*parts, *tools],
        "dependencies": [{"ref": "wheel", "dependsOn": [part["bom-ref"] for part in parts]}],
    }
    return (json.dumps(document, indent=2) + "\n").encode()


def _package(ref: str, name: str, version: str, source: str | None) -> Component:
    component = {"type": "library", "bom-ref": ref, "name": name, "version": version}
    if source in PURL_FORMS:
        component["purl"] = PURL_FORMS[source].format(name=quote(name), version=quote(version))
    return component


def _dali(dali: LinkedDali) -> Component:
    # A vendor's DALI has NVIDIA's name, but is not the package that NVIDIA publishes.
    source = None if dali.source == "vendor" else "pypi"
    return {
        **_package("dali", dali.distribution, dali.version, source),
        "hashes": [{"alg": "SHA-256", "content": dali.sha256}],
        "licenses": [{"license": {"id": "Apache-2.0"}}],
        "properties": _properties(
            source=dali.source, file=dali.file, git_sha=dali.git_sha, build_id=dali.build_id
        ),
    }


def _patch(patch: AppliedPatch) -> Component:
    return {
        "type": "file",
        "bom-ref": f"patch:{patch.name}",
        "name": patch.name,
        "description": "A patch to DALI's headers",
        "hashes": [{"alg": "SHA-256", "content": patch.sha256}],
        "properties": _properties(status=patch.status),
    }


def _bundled(package: BundledPackage) -> Component:
    ref = f"bundled:{package.name}@{package.version}"
    component = _package(ref, package.name, package.version, package.source)
    if package.source.startswith("pkg:"):
        component["purl"] = package.source
    if package.license:
        component["licenses"] = [{"license": {"name": package.license}}]
    component["components"] = [
        {"type": "file", "name": name, "hashes": [{"alg": "SHA-256", "content": sha256}]}
        for name, sha256 in package.libraries.items()
    ]
    return {key: value for key, value in component.items() if value}


def _toolchain(toolchain: UsedToolchain) -> list[Component]:
    host, _, host_version = toolchain.host_compiler.partition(" ")
    compilers = [
        _package("compiler", toolchain.compiler, toolchain.version, None),
        _package("host-compiler", host, host_version, None),
    ]
    packages = {
        (ref := f"{one.source}:{one.name}@{one.version}"): _package(
            ref, one.name, one.version, one.source
        )
        for one in toolchain.packages
    }
    return [*({**one, "type": "application"} for one in compilers), *packages.values()]


def _properties(**values: object) -> list[dict[str, str]]:
    return [
        {"name": f"daliforge:{name}", "value": str(value)}
        for name, value in values.items()
        if value
    ]
