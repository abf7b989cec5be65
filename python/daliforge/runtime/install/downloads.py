"""Find and download a variant's wheel, and the DALI that it was linked to."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..contract.errors import DaliforgeError
from ..contract.gpu_apis import GpuCode
from ..contract.manifest import MANIFEST_FILE, LinkedDali, Manifest
from ..contract.matrix import Matrix, Variant
from ..contract.versions import numbers, public, vendor_mark
from ..contract.wheel_name import WheelName
from ..diagnose.dali_checks import other_build
from ..diagnose.environment import SLIM_MARKER, Environment, Native
from ..diagnose.fit import host_problem, missing_code
from ..host.model import Host
from .archives import is_installed, member, opened
from .index_client import Index, Link
from .installer import connect


class Download(NamedTuple):
    wheel: Path
    origin: Index


class Downloader(NamedTuple):
    matrix: Matrix
    host: Host
    environment: Environment
    scratch: Path
    say: Callable[[str], None]
    shim: Path | None = None
    """The wheel that `matrix` is from, if that is to replace the installed shim."""

    def native(self, variant: Variant, index: Index) -> tuple[Path, Manifest] | None:
        """Of the builds that fit the host, one that was linked to the installed DALI is best."""
        fitting = self._builds(variant, index)
        first = next(fitting, None)
        if first and self.is_for_another_build(first[1]):
            return next((one for one in fitting if not self.is_for_another_build(one[1])), first)
        return first

    def is_for_another_build(self, manifest: Manifest) -> bool:
        dali = self.environment.dali
        same_release = dali and dali.is_release_of(manifest.as_variant())
        return bool(dali and same_release and other_build(dali, manifest))

    def _builds(self, variant: Variant, index: Index) -> Iterator[tuple[Path, Manifest]]:
        """The builds that fit the host: declared ones, then those with flags such as `--arch`."""
        links = self._of_variant(variant, index)
        for link in links:
            if link.yanked is not None:
                self.say(f"{link.filename} was yanked: {link.yanked or 'no reason was given'}")
        links = [link for link in links if link.yanked is None]
        for link in sorted(links, key=lambda link: link.name.version != variant.version):
            wheel = index.fetch(link, self.scratch)[0]
            manifest = _read_manifest(wheel, variant, self.matrix)
            built, processor = manifest.as_variant(), self.environment.processor
            problem = host_problem(built, self.host, processor, self.matrix)
            if problem:
                self.say(f"Skipping {link.filename}: {problem.cause}.")
            else:
                yield wheel, manifest

    def is_yanked(self, variant: Variant, index: Index) -> bool:
        """Whether the index has builds of `variant`, and has withdrawn them all."""
        links = self._of_variant(variant, index)
        return bool(links) and all(link.yanked is not None for link in links)

    def rebuild(self, native: Native, index: Index) -> tuple[Path, Manifest] | None:
        """The index's wheel, if it should replace the installed one of the same version."""
        found = self.native(native.variant, index)
        if not found or self.is_for_another_build(native.manifest):
            return found
        wheel, manifest = found
        if self.is_for_another_build(manifest) or manifest.version != native.manifest.version:
            return None
        tag = re.search(r"(?m)^Build: *(\S+)", native.metadata("WHEEL"))
        build = tag[1] if tag else ""
        links = self._of_variant(native.variant, index)
        withdrawn = any(link.name.build == build and link.yanked is not None for link in links)
        if numbers(build) > numbers(WheelName.parse(wheel.name).build) and not withdrawn:
            self.say(f"The installed build, {build}, is later than {wheel.name}.")
            return None
        return None if is_installed(wheel, native.folder.parent) else found

    def _of_variant(self, variant: Variant, index: Index) -> list[Link]:
        return [
            link
            for link in self._installable(index.links(variant.distribution) or ())
            if link.name.version == variant.version
            or link.name.version.startswith(f"{variant.version}.override.")
        ]

    def dali(self, manifest: Manifest, index: Index | None) -> Download | None:
        """None means that the installer fetches it by name, which is safe only for NVIDIA's."""
        linked = manifest.dali
        if index and (wheel := self._dali_from(index, linked)):
            return Download(wheel, index)
        if linked.source != "vendor":
            return None
        vendor = manifest.vendor
        variable = f"DALIFORGE_{vendor.upper().replace('-', '_')}_INDEX"
        url = os.environ.get(variable) or self.matrix.vendors[vendor].index
        theirs = Index(url, functools.partial(connect, self.scratch)) if url else None
        if theirs and (wheel := self._dali_from(theirs, linked)):
            return Download(wheel, theirs)
        tried = filter(None, (index, theirs))
        places = " or ".join(one.url + one.why_absent(linked.distribution) for one in tried)
        raise DaliforgeError(
            f"{linked.file} with the locked sha256 {linked.sha256} is not on "
            f"{places or 'any known index'}.",
            f"Add it to your index (`daliforge index --with-dali`), or name a mirror in "
            f"{variable}. If the vendor has rebuilt it, rebuild the operators against the new one.",
        )

    def _dali_from(self, index: Index, linked: LinkedDali) -> Path | None:
        mark = vendor_mark(WheelName.parse(linked.file).version)
        for link in self._installable(index.links(linked.distribution) or ()):
            is_slim = "slim" in link.name.version and vendor_mark(link.name.version) == mark
            is_it = link.sha256 == linked.sha256 or (
                link.sha256 is None and link.filename == linked.file
            )
            if public(link.name.version) != public(linked.version) or not (is_it or is_slim):
                continue
            if link.yanked is not None:  # The plugin pins this build, so PEP 592 allows it.
                self.say(f"warning: {link.filename} was yanked: {link.yanked or 'no reason'}")
                if not is_it:
                    continue
            self.say(f"Fetching {link.filename} from {index.url}")
            wheel, sha256 = index.fetch(link, self.scratch)
            objection = None if sha256 == linked.sha256 else self._why_unusable(wheel, linked)
            if not objection:
                return wheel
            self.say(f"Skipping {link.filename}: it {objection}.")
        return None

    def _why_unusable(self, wheel: Path, linked: LinkedDali) -> str | None:
        """Why a wheel without the locked hash is not a slimmed copy that serves this host."""
        with opened(wheel) as archive:
            marker = json.loads(member(archive, rf"[^/]+\.dist-info/{SLIM_MARKER}") or "{}")
            if marker.get("source", {}).get("sha256") != linked.sha256:
                return "is not the build that the plugin was linked to, nor slimmed from it"
            return missing_code(GpuCode(tuple(marker["cubins"]), tuple(marker["ptx"])), self.host)

    def _installable(self, links: Sequence[Link]) -> list[Link]:
        """The wheels for this Python and system, the highest build number first."""
        usable = (link for link in links if self._has_our_tags(link.name))
        return sorted(usable, key=lambda link: numbers(link.name.build), reverse=True)

    def _has_our_tags(self, name: WheelName) -> bool:
        environment = self.environment

        def runs(platform: str) -> bool:
            glibc = tuple(map(int, re.findall(r"(?<=_)\d+(?=_)", platform)[:2]))
            new_enough = glibc <= numbers(environment.glibc or "")
            return platform == "any" or (platform.endswith(environment.processor) and new_enough)

        return name.is_for_python(environment.python) and any(map(runs, name.platform.split(".")))


def _read_manifest(wheel: Path, variant: Variant, matrix: Matrix) -> Manifest:
    with opened(wheel) as archive:
        manifest = Manifest.from_json(json.loads(member(archive, rf"\w+/{MANIFEST_FILE}") or "{}"))
        if (manifest.package, manifest.variant) != (matrix.package, variant.id):
            raise ValueError(f"it is not {variant.id} of {matrix.name}")
    return manifest
