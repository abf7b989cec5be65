"""Check that all the GPU code in a wheel runs on every architecture that its manifest lists.

The driver loads each source file's code on its own, so each must have every architecture. Only
another maker's shared library is judged as a whole, since it may choose among its files by GPU.
"""

from collections.abc import Iterable, Iterator

from daliforge.runtime.contract.gpu_apis import Arch, arch_names, arch_order, runs_on
from daliforge.runtime.contract.manifest import Manifest
from daliforge.wheel.contents import Contents, Library
from daliforge.wheel.fatbin import GpuCode, in_order, union

ONLY_PTX = "runs only as PTX"


def lacking(code: GpuCode, wanted: Iterable[Arch], *, ptx: bool = True) -> list[Arch]:
    """The architectures that `code` does not run on. With `ptx`, the driver may compile it."""

    def runs(arch: Arch) -> bool:
        sm = arch_order(arch)[0]
        by_ptx = ptx and any(runs_on(one, sm, ptx=True) for one in code.ptx)
        return (
            str(arch) in map(str, code.cubins) or by_ptx or any(runs_on(c, sm) for c in code.cubins)
        )

    return [arch for arch in wanted if not runs(arch)]


def runs_on_later_gpus(code: GpuCode, ptx: Iterable[Arch]) -> bool:
    """Whether `code` has PTX for every GPU that PTX for these architectures runs on."""
    general = [one for one in code.ptx if isinstance(one, int)]
    return all(
        arch in code.ptx or any(one <= arch_order(arch)[0] for one in general) for arch in ptx
    )


def units(library: Library, *, is_third_party: bool) -> set[GpuCode]:
    """The pieces of a library's GPU code that must each run."""
    if is_third_party:
        return {library.code} if library.parts else set()
    return {part.code for part in (*library.parts, *library.relocatable)}


def problems(contents: Contents) -> Iterator[str]:
    if not (manifest := contents.manifest):
        return
    cubins, ptx = manifest.architectures
    own = union(one.code for one in contents.libraries if not _is_third_party(one, manifest))
    if own != GpuCode() and (absent := [a for a in cubins if str(a) not in map(str, own.cubins)]):
        yield (
            f"The manifest lists cubins for {', '.join(map(str, absent))}, but the libraries "
            f"have {', '.join(map(str, in_order(own.cubins))) or 'none'}."
        )
    for library in contents.libraries:
        pieces = units(library, is_third_party=_is_third_party(library, manifest))
        if missing := _lacking_in_any(pieces, cubins):
            what = "A source file in " if len(pieces) > 1 else ""
            yield (
                f"{what}{library.name} has no GPU code for {missing}. Compile it for every "
                "declared architecture, or declare fewer in `arch`."
            )
        elif not all(runs_on_later_gpus(piece, ptx) for piece in pieces):
            yield (
                f"The manifest lists PTX for {arch_names(ptx)}, which {library.name} lacks in "
                "whole or in part, so it would fail on later GPUs. Rebuild the wheel."
            )


def notes(contents: Contents) -> Iterator[str]:
    manifest = contents.manifest
    wanted = manifest.architectures.cubins if manifest else in_order(contents.code.cubins)
    for library in contents.libraries:
        pieces = units(library, is_third_party=not manifest or _is_third_party(library, manifest))
        if missing := _lacking_in_any(pieces, wanted):
            if not manifest:
                yield f"{library.name} has no GPU code for {missing}, as other libraries have."
        elif manifest and (slow := _lacking_in_any(pieces, wanted, ptx=False)):
            yield (
                f"On {slow}, code in {library.name} {ONLY_PTX}. The driver compiles that at "
                "first use, and must be as new as the toolkit that wrote it."
            )


def _lacking_in_any(pieces: set[GpuCode], wanted: Iterable[Arch], *, ptx: bool = True) -> str:
    return arch_names(in_order({a for piece in pieces for a in lacking(piece, wanted, ptx=ptx)}))


def _is_third_party(library: Library, manifest: Manifest) -> bool:
    """auditwheel puts the start of a bundled library's hash into its name."""
    others = (package for package in manifest.bundled if package.source != "project")
    hashes = (sha256 for package in others for sha256 in package.libraries.values())
    return any(f"-{sha256[:8]}." in library.file_name for sha256 in hashes)
