"""Checks that a wheel's name, tags, requirements and manifest agree with what is in it."""

import re
from collections.abc import Iterator

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, canonicalize_version

from daliforge.runtime.contract.manifest import Manifest
from daliforge.runtime.contract.wheel_name import python_tag
from daliforge.wheel.contents import DALI_DISTRIBUTION, Contents
from daliforge.wheel.linking import uses_dali

# The CUDA major in `my-ops-cuda12`, `my-ops-cu12` and `nvidia-dali-cuda120`.
NAMED_MAJOR = re.compile(r"-cu(?:da)?(1\d)[\dx]?$")


def problems(contents: Contents) -> Iterator[str]:
    yield from _identity(contents)
    yield from _pythons(contents)
    yield from _cuda_major(contents)
    yield from _dali_requirement(contents)
    if contents.manifest:
        yield from _manifest(contents, contents.manifest)


def required_dali(contents: Contents) -> tuple[str, str | None] | None:
    """The DALI distribution that the wheel requires, and its version if that is exact."""
    for need in contents.requirements:
        name = canonicalize_name(need.name)
        if DALI_DISTRIBUTION.fullmatch(name) and "extra" not in str(need.marker):
            exact = [one.version for one in need.specifier if one.operator in ("==", "===")]
            return name, next((version for version in exact if "*" not in version), None)
    return None


def _same(one: object, other: object) -> bool:
    """Whether two versions are equal, also when one is not a valid version."""
    return canonicalize_version(str(one)) == canonicalize_version(str(other))


def _identity(contents: Contents) -> Iterator[str]:
    folder_name, _, folder_version = contents.dist_info.removesuffix(".dist-info").rpartition("-")
    claims = {
        "METADATA": (str(contents.metadata["Name"]), contents.metadata["Version"]),
        "the .dist-info folder": (folder_name, folder_version),
    }
    for place, (name, version) in claims.items():
        if canonicalize_name(name) != contents.name or not _same(version, contents.version):
            yield (
                f"The file's name says {contents.name} {contents.version}, but {place} says "
                f"{name} {version}. A wheel cannot be renamed: rebuild it."
            )
    lines = [str(line).strip() for line in contents.wheel_file.get_all("Tag", [])]
    try:
        tags = {tag for line in lines for tag in parse_tag(line)}
    except ValueError:
        tags = set()
    if tags != contents.tags:
        yield f"The tags in the file's name are not those in WHEEL ({', '.join(lines)})."
    if len(contents.requirements) != len(contents.metadata.get_all("Requires-Dist", [])):
        yield "METADATA has a Requires-Dist line that is not a valid requirement."


def _pythons(contents: Contents) -> Iterator[str]:
    found = (re.search(r"\.cpython-(\d+)", library.file_name) for library in contents.libraries)
    built = {f"cp{match[1]}" for match in found if match}
    tagged = {tag.interpreter for tag in contents.tags if tag.interpreter.startswith("cp")}
    if built and (lacking := tagged - built):
        yield (
            f"The wheel is tagged {', '.join(sorted(lacking))}, but its modules are for "
            f"{', '.join(sorted(built))}."
        )


def _cuda_major(contents: Contents) -> Iterator[str]:
    claims = {}
    if found := NAMED_MAJOR.search(contents.name):
        claims["its name"] = int(found[1])
    if (dali := required_dali(contents)) and (found := NAMED_MAJOR.search(dali[0])):
        claims[f"its requirement {dali[0]}"] = int(found[1])
    if not claims:
        return
    needed = (name for library in contents.libraries for name in library.elf.needed)
    for found in filter(None, map(re.compile(r"libcudart\.so\.(\d+)").match, needed)):
        claims[f"its link to {found[0]}"] = int(found[1])
    # Only NVIDIA's compilers are known to number PTX by their CUDA major.
    from_nvidia = not contents.manifest or contents.manifest.vendor == "nvidia"
    if from_nvidia and contents.code.cuda_majors:
        claims["its PTX"] = max(contents.code.cuda_majors)
    if len(set(claims.values())) > 1:
        said = ", ".join(f"{place} says CUDA {major}" for place, major in claims.items())
        yield f"The wheel's CUDA major is inconsistent: {said}. Rebuild it with one toolkit."


def _dali_requirement(contents: Contents) -> Iterator[str]:
    required = required_dali(contents)
    source = contents.manifest.dali.source if contents.manifest else "index"
    if required and source != "index":
        yield f"The requirement {required[0]} would replace the vendor's DALI with NVIDIA's."
    if source == "index" and uses_dali(contents) and not (required and required[1]):
        yield (
            "The wheel is linked to DALI, but has no requirement for exactly one release of it. "
            "Add one such as nvidia-dali-cuda120==2.4.0."
        )
    claims = {}
    if required and required[1]:
        claims["its requirement"] = required[1].partition("+")[0]
    if found := re.match(r"dali\.(\d+\.\d+\.\d+)", contents.version.local or ""):
        claims["its version"] = found[1]
    if contents.manifest:
        claims["its manifest"] = contents.manifest.dali.version
    for library in contents.libraries:
        for version in library.elf.versions_needed.get("libdali.so", ()):
            if found := re.match(r"DALI_(\d+\.\d+\.\d+)", version):
                claims[library.name] = found[1]
    if len(set(map(canonicalize_version, claims.values()))) > 1:
        said = ", ".join(f"{place} says {version}" for place, version in claims.items())
        yield f"The wheel's DALI version is inconsistent: {said}. Rebuild it against one DALI."


def _manifest(contents: Contents, manifest: Manifest) -> Iterator[str]:
    distribution, version = manifest.distribution, manifest.version
    if canonicalize_name(distribution) != contents.name or not _same(version, contents.version):
        yield f"The manifest describes {distribution} {version}, not this wheel."
    if python_tag(manifest.python) not in {tag.interpreter for tag in contents.tags}:
        yield f"The manifest is for Python {manifest.python}, but the tags are not."
    present = {library.file_name for library in contents.libraries}
    for part, name in (("plugin", manifest.plugin), ("module", manifest.module)):
        if name and name not in present:
            yield f"The manifest names the {part} {name}, which is not in the wheel."
    shim = f"{canonicalize_name(manifest.name)}=={manifest.shim_version}"
    needs = (f"{canonicalize_name(one.name)}{one.specifier}" for one in contents.requirements)
    if shim not in needs:
        yield f"The wheel lacks the requirement {shim}, for its shim."
