"""Where each bundled library comes from, and under which licence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from daliforge.builder.inputs import Inputs
from daliforge.project.metadata import LICENSE_FILES
from daliforge.runtime.contract.manifest import BundledPackage
from daliforge.support.files import file_sha256
from daliforge.toolchain import conda
from daliforge.toolchain.libraries import PRIVATE_RUNTIME, RUNTIME


@dataclass
class Origin:
    name: str
    version: str = ""
    source: str = ""
    license: str = ""
    license_files: Sequence[Path] = ()
    libraries: list[Path] = field(default_factory=list)

    def described(self) -> BundledPackage:
        hashes = {one.name: file_sha256(one) for one in self.libraries}
        return BundledPackage(self.name, self.version, self.source, self.license, hashes)


def origins(inputs: Inputs, libraries: Sequence[Path], build: Path) -> list[Origin]:
    """The packages that own `libraries`, and the declared ones, which may be linked statically."""
    asked = set(map(conda.name_of, inputs.request.project.settings.libraries))
    prefixes = [inputs.libraries] if inputs.libraries else []
    host = inputs.toolchain.host
    prefixes += [host.path.parents[1]] if host.packages and libraries else []
    found: dict[tuple[str, str], Origin] = {}
    unowned = set(libraries)
    for prefix in map(Path.resolve, prefixes):
        for record in conda.installed(prefix):
            files = (file.replace(RUNTIME, PRIVATE_RUNTIME) for file in record["files"])
            owned = unowned.intersection(prefix / file for file in files if ".so" in file)
            unowned -= owned
            if owned or record["name"] in asked:
                origin = _from_conda(prefix, record)
                found.setdefault((origin.name, origin.version), origin).libraries += sorted(owned)
    for library in sorted(unowned):
        origin = _from_elsewhere(library, build.resolve(), inputs.request.project.root)
        found.setdefault((origin.name, origin.version), origin).libraries.append(library)
    return [found[key] for key in sorted(found)]


def _from_conda(prefix: Path, record: dict[str, Any]) -> Origin:
    files = sorted((prefix / conda.LICENSES / record["name"]).rglob("*"))
    files += [prefix / file for file in record["files"] if file.startswith("share/licenses/")]
    licenses = [file for file in files if file.is_file()]
    return Origin(
        record["name"], record["version"], "conda-forge", record.get("license") or "", licenses
    )


def _from_elsewhere(library: Path, build: Path, root: Path) -> Origin:
    from auditwheel.sboms import create_sbom_for_wheel

    name = library.name.partition(".so")[0]
    if library.is_relative_to(build):
        # FetchContent compiles `<name>-src` in `<name>-build`.
        fetched = (str(one) for one in library.parents if one.parent == build / "_deps")
        sources = [Path(one.removesuffix("-build") + "-src") for one in fetched]
        return Origin(name, source="project", license_files=_licenses_in(sources))
    document = create_sbom_for_wheel("any-0-py3-none-any.whl", [library])
    for package in document["components"][1:] if document else ():
        name = package["name"]
        files = [*Path("/usr/share/doc", name).glob("copyright")]
        files += sorted(Path("/usr/share/licenses", name).glob("*"))
        return Origin(name, package["version"], package["purl"], license_files=files)
    near = [folder for folder in library.parents[:2] if folder != root]
    return Origin(name, license_files=_licenses_in(near))


def _licenses_in(folders: Sequence[Path]) -> list[Path]:
    found = (file for folder in folders for glob in LICENSE_FILES for file in folder.glob(glob))
    return sorted(filter(Path.is_file, found))
