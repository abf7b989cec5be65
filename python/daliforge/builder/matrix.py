"""The declared matrix as data: `daliforge matrix --json`, and the shim's matrix.json."""

from collections.abc import Mapping

from daliforge.builder.request import Request
from daliforge.project.values import PROCESSORS
from daliforge.project.variants import Variant, declared_variants
from daliforge.project.vendors import Vendor
from daliforge.runtime.contract import matrix
from daliforge.runtime.contract.gpu_apis import CUDA
from daliforge.support.passwords import without_login
from daliforge.toolchain.base import pins


def shim_matrix(request: Request) -> matrix.Matrix:
    """It follows from the project's files alone: not from this machine, nor from what was built."""
    project = request.project
    variants: dict[str, matrix.Variant] = {}
    for cpu in PROCESSORS:
        for variant in declared_variants(project, cpu):
            entry, pin = variants.get(variant.id) or describe(request, variant), variant.dali.pin
            dali_arch = (pin.arch.get(cpu) if variant.has_pipeline else None) or variant.arch
            build = matrix.Build(variant.arch, variant.ptx, dali_arch, pin.sha256.get(cpu))
            variants[variant.id] = entry._replace(processors={**entry.processors, cpu: build})
    return matrix.Matrix(
        name=project.metadata.name,
        package=project.package,
        version=request.shim_version,
        vendors=_vendors(project.vendors, {variant.vendor for variant in variants.values()}),
        variants=tuple(variants.values()),
    )


def describe(request: Request, variant: Variant) -> matrix.Variant:
    """What is true of a variant on every processor."""
    vendor, dali = variant.vendor.data, variant.dali
    pinned = variant.api == CUDA.name and not variant.toolkit and not vendor.toolchain.root
    return matrix.Variant(
        id=variant.id,
        platform=variant.platform,
        vendor=variant.vendor.name,
        api=variant.api,
        major=variant.major,
        python=variant.python,
        distribution=variant.distribution(request.project),
        version=request.version(variant),
        dali=matrix.DaliRelease(dali.distribution, dali.version, dali.source),
        processors={},
        module=variant.module(request.project),
        min_driver=vendor.min_driver.get(f"{variant.api}{variant.major}"),
        glibc=dali.pin.glibc,
        toolkit=pins()["nvcc"].get(str(variant.major), {}).get("release") if pinned else None,
        runtime_library=variant.runtime_library,
    )


def _vendors(known: Mapping[str, Vendor], used: set[str]) -> dict[str, matrix.Vendor]:
    """A project may have its own name for a vendor with an SDK. Its hosts then get that name."""
    vendors = {name: _vendor(known[name]) for name in sorted(known)}
    for name in [name for name in vendors if name not in used and vendors[name].toolkit_root]:
        usual = vendors[name].detect
        signs = {usual.pci_id, usual.tool} - {None}
        for own in sorted(used):
            detect = vendors[own].detect
            if signs & {detect.pci_id, detect.tool}:
                marks = detect.marks or usual.marks
                vendors[own] = vendors[own]._replace(detect=detect._replace(marks=marks))
                vendors.pop(name, None)
    return vendors


def _vendor(vendor: Vendor) -> matrix.Vendor:
    data = vendor.data
    return matrix.Vendor(
        title=vendor.title,
        detect=matrix.Detect(**data.detect.model_dump()),
        index=data.dali.index and without_login(data.dali.index),
        video_since=data.dali.video_since,
        toolkit_root=data.toolchain.root,
        dali_source=data.dali.source,
        libraries=data.toolchain.libraries,
        runtime_library=vendor.runtime(vendor.hip_majors[-1]) if vendor.hip_majors else None,
    )
