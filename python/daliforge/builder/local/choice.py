"""Choose the variant that the backend builds, from a frontend's `-C` settings and this machine."""

import os
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from daliforge.builder.matrix import shim_matrix
from daliforge.builder.request import Request
from daliforge.errors import UsageError
from daliforge.patching.misplaced import refuse_unread_patches
from daliforge.project.choose import Overrides, choose, running_python
from daliforge.project.config import Project, load_project
from daliforge.project.lock import Lock
from daliforge.project.variants import Variant
from daliforge.runtime.contract.gpu_apis import Arch, arch_order
from daliforge.runtime.contract.matrix import Matrix
from daliforge.runtime.diagnose.environment import inspect_environment
from daliforge.runtime.diagnose.in_use import explicit_choice
from daliforge.runtime.diagnose.selection import rank, select
from daliforge.runtime.host import Host, detect
from daliforge.source.unpinned import lock_unpinned_releases
from daliforge.support.paths import require_cache
from daliforge.support.toml import suggestion

ConfigSettings = Mapping[str, str | Sequence[str]]
SETTINGS = ("variant", "build-type", "sanitize")
BUILD_TYPES = ("Debug", "MinSizeRel", "RelWithDebInfo", "Release")
SANITIZERS = ("address", "undefined")


@dataclass(frozen=True)
class LocalBuild:
    """The one variant that a frontend gets, and how it is built."""

    request: Request
    variant: Variant

    @property
    def tag(self) -> str:
        """A `linux_*` tag, not a manylinux one, because the wheel is not meant for an index."""
        python = self.variant.python_tag
        return f"{python}-{python}-linux_{self.variant.processor}"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def project_here() -> Project:
    """A frontend runs its backend in the project's root."""
    require_cache()
    project = load_project(Path.cwd())
    refuse_unread_patches(project)
    lock_unpinned_releases(project, Lock(project.lock_path), say)
    return project


def choose_build(out: Path, config: ConfigSettings | None, *, editable: bool = False) -> LocalBuild:
    if "t" in sys.abiflags:
        raise UsageError(
            "This Python is free-threaded, and daliforge does not build for those.",
            f"Use an ordinary Python {running_python()}.",
        )
    settings = _checked(config or {})
    build_type = [_one_of(BUILD_TYPES, word, "build-type") for word in settings["build-type"]]
    sanitize = sorted({_one_of(SANITIZERS, word, "sanitize") for word in settings["sanitize"]})
    if sanitize and not editable:
        raise UsageError("-C sanitize works only in an editable install.", "Add -e.")
    request = Request(
        project_here(),
        out.absolute(),
        editable=editable,
        local_build_type=build_type[-1] if build_type else None,
        sanitize=tuple(sanitize),
    )
    matrix = shim_matrix(request)
    host = detect(matrix.vendors)
    glob = explicit_choice(matrix, settings["variant"][-1] if settings["variant"] else None)
    variant = _variant(request.project, matrix, host, glob)
    if editable:
        variant = replace(variant, arch=_local_architectures(variant, host))
    return LocalBuild(request, variant)


def _checked(config: ConfigSettings) -> dict[str, list[str]]:
    for name in sorted(config.keys() - set(SETTINGS)):
        raise UsageError(f"The build backend has no setting {name!r}.", suggestion(name, SETTINGS))
    given = {name: config.get(name, ()) for name in SETTINGS}
    texts = {name: one if isinstance(one, str) else ",".join(one) for name, one in given.items()}
    return {name: text.replace(",", " ").split() for name, text in texts.items()}


def _one_of(known: Sequence[str], word: str, setting: str) -> str:
    for name in known:
        if name.lower() == word.lower():
            return name
    raise UsageError(f"-C {setting}={word} is not known.", suggestion(word, known))


def _variant(project: Project, matrix: Matrix, host: Host, glob: str | None) -> Variant:
    """The named variant, else the one that `select` would choose, else the highest."""
    # The frontend hides the target's packages from us, but they say which DALI is wanted.
    sites = [sysconfig.get_path("purelib")]
    if active := os.environ.get("VIRTUAL_ENV"):
        sites.append(f"{active}/lib/python{running_python()}/site-packages")
    environment = inspect_environment(matrix, sites)
    declared = {one.id: one for one in choose(project, [glob] if glob else [], (), Overrides())}
    declared = {id_: one for id_, one in declared.items() if one.python == running_python()}
    if not declared:
        raise UsageError(f"{glob!r} is not for Python {running_python()}.", "Leave out its -cpXY.")
    selection = select(matrix, host, environment, glob)
    best = selection.variant
    if best is None:
        candidates = (one for one in matrix.variants if one.id in declared)
        best = max(candidates, key=lambda one: rank(matrix, one, host, environment))
        if host.vendor and not host.cpu_only:
            say(f"warning: {selection.reason.splitlines()[0]} {best.id} is built anyway.")
    return declared[best.id]


def _local_architectures(variant: Variant, host: Host) -> tuple[Arch, ...]:
    """This machine's architectures. Without a GPU, the oldest, whose PTX runs on later GPUs."""
    gpus = host.gpus if host.vendor == variant.vendor.name else ()
    chosen = set()
    for arch in filter(None, (gpu.arch for gpu in gpus)):
        # The pinned compiler may not know the GPU itself, but it knows every declared one.
        if isinstance(arch, int):
            older = [one for one in variant.arch if arch_order(one)[0] <= arch]
            arch = max(older, key=arch_order, default=arch)
        chosen.add(arch)
    return tuple(sorted(chosen, key=arch_order)) or variant.arch[:1]
