"""Wheel variants (PEP 825), which are experimental: the schema is a draft.

A variant wheel is the shim with one more requirement, a platform's native distribution. An
installer that knows variants picks one by the driver and GPU. Others ignore these files.
"""

import json
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from daliforge.runtime.contract.matrix import Variant, read_matrix
from daliforge.runtime.contract.versions import numbers
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.support.files import replacing
from daliforge.wheel.archive import unpack_wheel, write_wheel
from daliforge.wheel.reader import BadWheelError, Wheel

FOLDER = "variants"
"""A subfolder of the wheelhouse, since most tools refuse these file names."""
MEMBER = "variant.json"
VENDOR = "nvidia"
"""The only vendor for which uv has a provider."""
HEADER = {
    "$schema": "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json",
    "default-priorities": {"namespace": [VENDOR]},
    "providers": {
        VENDOR: {
            "requires": ["nvidia-variant-provider"],
            "plugin-api": "nvidia_variant_provider.plugin:NvidiaVariantPlugin",
        }
    },
}


def write_variant_wheels(shim: Path, platforms: Collection[str]) -> list[Path]:
    """Write a variant wheel for each NVIDIA platform in `platforms`, labelled with its name."""
    name, out, written = WheelName.parse(shim.name), shim.parent / FOLDER, []
    with tempfile.TemporaryDirectory(prefix="daliforge-variants-") as scratch:
        root = unpack_wheel(shim, Path(scratch))
        (dist_info,) = root.glob("*.dist-info")
        matrix = read_matrix(next(root.rglob("_runtime/matrix.json")))
        first_line, rest = (dist_info / "METADATA").read_bytes().split(b"\n", 1)
        # A resolver takes the newest DALI of a platform.
        ordered = sorted(matrix.variants, key=lambda one: numbers(one.dali.version))
        newest = {one.platform: one for one in ordered if one.vendor == VENDOR}
        for label in sorted(newest.keys() & set(platforms)):
            need = f"Requires-Dist: {newest[label].distribution}=={matrix.version}".encode()
            (dist_info / "METADATA").write_bytes(b"\n".join([first_line, need, rest]))
            (dist_info / MEMBER).write_bytes(_document({label: _properties(newest[label])}))
            written.append(write_wheel(root, out / str(name._replace(label=label))))
    for filename, content in listings(out.glob("*.whl")).items():
        with replacing(out / filename) as draft:
            draft.write_bytes(content)
    return written


def variant_wheels(wheelhouse: Path) -> list[Path]:
    return sorted((wheelhouse / FOLDER).glob("*.whl"))


def listings(wheels: Iterable[Path]) -> dict[str, bytes]:
    """The `NAME-VERSION-variants.json` files that an index needs for the variant wheels."""
    releases: dict[str, dict[str, Any]] = {}
    for path in sorted(wheels):
        if (name := WheelName.parse(path.name)).label:
            labels = releases.setdefault(f"{name.distribution}-{name.version}-variants.json", {})
            labels[name.label] = _properties_in(path, name.label)
    return {filename: _document(labels) for filename, labels in releases.items()}


def _properties_in(path: Path, label: str) -> Any:
    with Wheel(path) as wheel:
        try:
            document = json.loads(b"".join(wheel.blocks(f"{wheel.dist_info}/{MEMBER}")))
            return document["variants"][label]
        except (KeyError, TypeError, ValueError):
            raise BadWheelError(path, f"its {MEMBER} does not describe {label!r}.") from None


def _document(variants: Mapping[str, Any]) -> bytes:
    return (json.dumps({**HEADER, "variants": variants}, indent=2) + "\n").encode()


def _properties(variant: Variant) -> dict[str, Any]:
    """The wheel serves every processor, so it claims the code that all of them have."""
    builds = variant.processors.values()
    codes = ({*_named(one.cubins, "real"), *_named(one.ptx, "virtual")} for one in builds)
    features = {"cuda_version_lower_bound": [f"{variant.major}.0"]}
    return {VENDOR: {**features, "sm_arch": sorted(set.intersection(*codes))}}


def _named(architectures: Sequence[int | str], kind: str) -> Iterator[str]:
    return (f"{numbers(str(arch))[0]}_{kind}" for arch in architectures)
