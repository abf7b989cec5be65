"""The declared matrix as data: `daliforge matrix --json`, and the shim's matrix.json."""

import typing
from typing import Any

from daliforge.builder.request import Request
from daliforge.project.values import Processor
from daliforge.project.variants import Variant, declared_variants
from daliforge.project.vendors import Vendor
from daliforge.toolchain.base import pins

FORMAT = 1


def shim_matrix(request: Request) -> dict[str, Any]:
    """It follows from the project's files alone: not from this machine, nor from what was built."""
    project = request.project
    variants: dict[str, dict[str, Any]] = {}
    for cpu in typing.get_args(Processor):
        for variant in declared_variants(project, cpu):
            entry = variants.setdefault(
                variant.id, {**describe(request, variant), "processors": {}}
            )
            own_dali = variant.dali.pin.arch.get(cpu) if variant.has_pipeline else None
            entry["processors"][cpu] = {
                "cubins": variant.arch,
                "ptx": variant.ptx,
                "dali_cubins": own_dali or variant.arch,
                "dali_sha256": variant.dali.pin.sha256.get(cpu),
            }
    return {
        "format": FORMAT,
        "name": project.metadata.name,
        "package": project.package,
        "version": request.shim_version,
        "vendors": {name: _vendor(project.vendors[name]) for name in sorted(project.vendors)},
        "variants": list(variants.values()),
    }


def describe(request: Request, variant: Variant) -> dict[str, Any]:
    """What is true of a variant on every processor."""
    vendor = variant.vendor.data
    pinned = variant.api == "cuda" and not variant.toolkit and not vendor.toolchain.root
    return {
        "id": variant.id,
        "platform": variant.platform,
        "vendor": variant.vendor.name,
        "api": variant.api,
        "major": variant.major,
        "python": variant.python,
        "distribution": variant.distribution(request.project),
        "version": request.version(variant),
        "module": variant.module(request.project),
        "min_driver": vendor.min_driver.get(f"{variant.api}{variant.major}"),
        "glibc": variant.dali.pin.glibc,
        "toolkit": pins()["nvcc"].get(str(variant.major), {}).get("release") if pinned else None,
        "dali": {
            "distribution": variant.dali.distribution,
            "version": variant.dali.version,
            "source": variant.dali.source,
        },
    }


def _vendor(vendor: Vendor) -> dict[str, Any]:
    return {
        "title": vendor.title,
        "index": vendor.data.dali.index,
        "video_since": vendor.data.dali.video_since,
        "detect": vendor.data.detect.model_dump(),
        "toolkit_root": vendor.data.toolchain.root,
    }
