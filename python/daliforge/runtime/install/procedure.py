"""`install`: choose a variant, prove that it can be installed, and undo the change if it fails."""

import contextlib
import errno
import functools
import importlib.metadata
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..contract.errors import DaliforgeError, UsageError
from ..contract.matrix import Matrix, Variant, read_matrix
from ..contract.text import read_text
from ..contract.versions import canonical, is_dali
from ..diagnose.environment import Environment, inspect_environment
from ..diagnose.faults import InstallState, diagnose
from ..diagnose.fixes import leaving_with_dali
from ..diagnose.in_use import install_state
from ..diagnose.libraries import LibraryFault, library_faults, required_name, requirements
from ..diagnose.selection import select
from ..host.model import Host
from ..scratch import ScratchFolder
from .archives import paths_in, requirements_of
from .choice import NO_INDEX, ChosenVariant, broken_projects, choose_variant, is_local_build
from .downloads import Downloader
from .index_client import Index
from .installer import Installer, connect, find_installer, pip_settings
from .releases import later_shim, matrix_of
from .settings import uv_default_index, uv_first_indexes, with_uv_login
from .undo import Undo


def install(
    host: Host,
    glob: str | None,
    index_url: str | None,
    *,
    dry_run: bool,
    say: Callable[[str], None],
    torch: str | None = None,
    upgrade: bool = False,
    break_other_projects: bool = False,
) -> str:
    """Return what was done, or with `dry_run` what would be. `torch` is the target's PyTorch."""
    with contextlib.ExitStack() as stack:
        undo = None if dry_run else stack.enter_context(contextlib.closing(Undo(say)))
        if undo and undo.is_pending:
            _settle_killed_run(undo, say)
        matrix = read_matrix()
        scratch = stack.enter_context(ScratchFolder("daliforge-install-")).path
        stack.enter_context(_naming_a_full_disk(scratch, "Free space, or name another in TMPDIR."))
        index = _named_index(index_url, matrix, scratch)
        shim = _upgrade(matrix, index, scratch, say) if upgrade else None
        if shim:
            matrix = matrix_of(shim, matrix)
        elif index and not upgrade:
            _announce_later_release(matrix, index, say)
        environment = inspect_environment(matrix)
        environment = environment._replace(torch=environment.torch or torch)
        ranked = _ranked(matrix, host, environment, glob, say)
        host = Host() if host.cpu_only else host
        downloader = Downloader(matrix, host, environment, scratch, say, shim)
        choice = choose_variant(downloader, ranked, index, chosen=bool(glob), dry_run=dry_run)
        if others := broken_projects(choice, matrix, environment.dali):
            names = " and ".join(others)
            cause = f"{choice.variant.id} needs a different DALI from the one that {names} uses."
            if not break_other_projects:
                raise DaliforgeError(
                    cause,
                    "Choose a variant for the installed DALI, or give --break-other-projects and "
                    f"then run the `install` command of {names}.",
                )
            say(f"warning: {cause} Run the `install` command of {names} afterwards.")
        leaving = _leaving(choice, downloader)
        if undo is None:
            return _summary(choice, downloader, leaving, environment, done=False)
        for fault in _repairs(choice, environment):
            say(fault.problem.cause)
        stayed = _carry_out(choice, downloader, index, undo)
        removed = [name for name in leaving if name not in stayed]
        now = inspect_environment(matrix, _fresh_path())
        return _summary(choice, downloader, removed, now, done=True)


def _settle_killed_run(undo: Undo, say: Callable[[str], None]) -> None:
    """An environment that works stays as it is, since its user may have mended it meanwhile."""
    matrix = read_matrix()
    if diagnose(install_state(matrix, inspect_environment(matrix), Host()), thorough=True):
        undo.restore()
        say("An earlier `install` was killed. The packages from before it are back in place.")
    undo.forget()


@contextlib.contextmanager
def _naming_a_full_disk(folder: Path, fix: str) -> Iterator[None]:
    """pip and uv quote the system's own words for it."""
    try:
        yield
    except (DaliforgeError, OSError) as error:
        is_full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        if not is_full or isinstance(error, _FullDiskError):
            raise
        cause = error.cause if isinstance(error, DaliforgeError) else error
        raise _FullDiskError(f"{cause}\nThe disk is full at {folder.parent}.", fix) from None


class _FullDiskError(DaliforgeError):
    """It names the folder already."""


def _named_index(flag: str | None, matrix: Matrix, scratch: Path) -> Index | None:
    """Of uv's several indexes it is, as for uv, the first that has the project."""
    named = flag or os.environ.get("DALIFORGE_INDEX_URL") or os.environ.get("PIP_INDEX_URL")
    last = with_uv_login(named) if named else uv_default_index()
    urls = [*([] if named else uv_first_indexes()), last or pip_settings().get("PIP_INDEX_URL")]
    indexes = [_index(url, scratch) for url in urls if url]
    projects = dict.fromkeys([matrix.name, *(one.distribution for one in matrix.variants)])
    return next(
        (one for one in indexes if one is indexes[-1] or any(map(one.links, projects))), None
    )


def _index(url: str, scratch: Path) -> Index:
    index = Index(url, functools.partial(connect, scratch))
    inner = index.folder and index.folder / "simple"
    return Index(str(inner)) if inner and inner.is_dir() else index


def _upgrade(
    matrix: Matrix, index: Index | None, scratch: Path, say: Callable[[str], None]
) -> Path | None:
    if is_local_build(matrix):
        raise UsageError(
            f"This {matrix.name} was built from its sources, so --upgrade does not replace it.",
            "Build it again, or uninstall it and install the shim from the index.",
        )
    if index is None:
        raise NO_INDEX
    if link := later_shim(matrix, index):
        say(f"Upgrading {matrix.name} from {matrix.version} to {link.name.version}")
        return index.fetch(link, scratch)[0]
    say(f"{index.url} has no later release than {matrix.name} {matrix.version}.")
    return None


def _announce_later_release(matrix: Matrix, index: Index, say: Callable[[str], None]) -> None:
    with contextlib.suppress(DaliforgeError):  # An index that fails is reported when it is needed.
        if not is_local_build(matrix) and (link := later_shim(matrix, index)):
            say(
                f"note: {index.url} has {matrix.name} {link.name.version}, and this is "
                f"{matrix.version}. To move to it, add --upgrade."
            )


def _ranked(
    matrix: Matrix,
    host: Host,
    environment: Environment,
    glob: str | None,
    say: Callable[[str], None],
) -> tuple[Variant, ...]:
    selection = select(matrix, host, environment, glob)
    if not selection.variant:
        own = [one.id for one in matrix.variants if one.python == environment.python]
        shown = (one for one in own or selection.rejected if one not in selection.undecided)
        reasons = [f"  {one}: {selection.rejected[one]}" for one in shown]
        raise DaliforgeError("\n".join([selection.reason, *reasons]))
    for note in selection.notes:
        say(f"note: {note}")
    return selection.ranked


def _repairs(choice: ChosenVariant, environment: Environment) -> list[LibraryFault]:
    return list(library_faults(environment)) if choice.variant.has_pipeline else []


def _leaving(choice: ChosenVariant, downloader: Downloader) -> list[str]:
    environment = downloader.environment
    names = leaving_with_dali(environment, choice.variant) if choice.brings_dali else []
    names += [one.name for fault in _repairs(choice, environment) for one in fault.leaving]
    if downloader.shim:  # No variant of the old release loads under the new shim.
        natives = (one.variant.distribution for one in environment.natives)
        names += [name for name in natives if name != choice.variant.distribution]
    return list(dict.fromkeys(names))


def _runtime_needs(choice: ChosenVariant, matrix: Matrix, environment: Environment) -> list[str]:
    """What the native wheel requires besides DALI and the shim, such as NVIDIA's cuFFT."""
    installed = (one for one in environment.natives if one.variant.id == choice.variant.id)
    needs = (
        requirements_of(choice.wheel)
        if choice.wheel
        else [need for one in installed for need in requirements(one.metadata("METADATA"))]
    )
    names = {need: required_name(need) for need in needs}
    return [
        one for one in needs if names[one] != canonical(matrix.name) and not is_dali(names[one])
    ]


def _carry_out(
    choice: ChosenVariant, downloader: Downloader, index: Index | None, undo: Undo
) -> Mapping[str, Path]:
    """Return what could not be removed, and where it is."""
    matrix, _, environment, scratch, say, shim = downloader
    needs = [*_runtime_needs(choice, matrix, environment), *(requirements_of(shim) if shim else ())]
    if not (choice.wheel or shim or choice.brings_dali or needs or _repairs(choice, environment)):
        _verify(matrix, choice.variant, {})
        return {}
    before = inspect_environment(matrix)  # `environment` may have another machine's PyTorch.
    installer, leaving = find_installer(scratch), _leaving(choice, downloader)
    wheels = [wheel for wheel in (shim, choice.wheel) if wheel]
    wheels += _stage_dali(choice, downloader, index, installer)
    installer.stage(needs, index, afresh=False)
    installer.rehearse(wheels)
    arriving = [*installer.staged_paths(), *(path for one in wheels for path in paths_in(one))]
    with _naming_a_full_disk(undo.folder, "Free space there."), undo.on_failure(leaving, arriving):
        if leaving:
            say(f"Removing {', '.join(leaving)}")
        stayed = installer.uninstall(leaving)
        for name, folder in stayed.items():
            say(f"warning: {name} in {folder} is outside this environment, so it was not removed.")
        say(f"Installing {choice.variant.id} with {installer.name}")
        installer.install_staged()
        installer.install_wheels(wheels)
        _verify(matrix, choice.variant, stayed)
        _require_same_torch(matrix, needs, before)
    return stayed


def _require_same_torch(matrix: Matrix, needs: list[str], before: Environment) -> None:
    """Public indexes have PyTorch for CUDA only, and a requirement can bring that in."""
    if before.torch_rocm and not inspect_environment(matrix, _fresh_path()).torch_rocm:
        raise DaliforgeError(
            f"Installing {', '.join(needs)} would replace PyTorch for ROCm with another build.",
            "Install those first, with a PyTorch from its index for ROCm, and run this again.",
        )


def _stage_dali(
    choice: ChosenVariant, downloader: Downloader, index: Index | None, installer: Installer
) -> list[Path]:
    """Download what DALI lacks. Return DALI's wheel, unless it stays or the installer has it."""
    environment, say, leaving = downloader.environment, downloader.say, _leaving(choice, downloader)
    if choice.brings_dali and choice.manifest:
        dali = downloader.dali(choice.manifest, index)
        say(f"Fetching {'what DALI needs' if dali else choice.variant.dali.requirement}")
        # `===` skips a slimmed or a vendor's wheel, which `==` would prefer.
        by_name = choice.variant.dali.requirement.replace("==", "===")
        needs = requirements_of(dali.wheel) if dali else [by_name]
        afresh = not dali or any(one.name in leaving for one in environment.companions)
        installer.stage(needs, dali.origin if dali else None, afresh=afresh)
        return [dali.wheel] if dali else []
    if _repairs(choice, environment) and environment.dali:
        say("Fetching what DALI needs")
        metadata = read_text(environment.dali.owners[0].folder / "METADATA")
        installer.stage(requirements(metadata), index, afresh=True)
    return []


def _fresh_path() -> list[str]:
    """Python's path as the next process will have it. An install can add the user's folder."""
    command = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.path))"]
    return list(json.loads(subprocess.check_output(command).splitlines()[-1]))


def _verify(matrix: Matrix, variant: Variant, stayed: Mapping[str, Path]) -> None:
    path = _fresh_path()
    environment = inspect_environment(matrix, path)
    native = next((one for one in environment.natives if one.variant.id == variant.id), None)
    faults = diagnose(InstallState(matrix, environment, Host(), native, variant.id), thorough=True)
    causes = [fault.cause for fault in faults]
    importlib.invalidate_caches()
    shim = next(iter(importlib.metadata.distributions(name=matrix.name, path=path)), None)
    if shim and shim.version != matrix.version:
        causes.append(f"Python still finds {matrix.name} {shim.version} in {shim.locate_file('')}.")
    if causes:
        places = " and ".join(dict.fromkeys(map(str, stayed.values())))
        raise DaliforgeError(
            f"The installed packages would not work: {causes[0]}",
            f"Remove {' and '.join(stayed)} from {places}, or take that off Python's path."
            if stayed
            else "Check the wheels on the index, PYTHONPATH, and the installer's target folder.",
        )


def _summary(
    choice: ChosenVariant,
    downloader: Downloader,
    removed: list[str],
    now: Environment,
    *,
    done: bool,
) -> str:
    matrix, repairs = downloader.matrix, _repairs(choice, downloader.environment)
    variant, dali = choice.variant, now.dali
    version = choice.manifest.version if choice.manifest else variant.version
    native = f"{variant.distribution}=={version} ({variant.id})"
    steps = [("remove", name) for name in removed]
    if downloader.shim:
        steps.append(("install", f"{matrix.name}=={matrix.version}"))
    steps.append(("install" if choice.wheel or not choice.manifest else "keep", native))
    if variant.has_pipeline and dali and (choice.keeps_dali or done):
        verb = "keep" if choice.keeps_dali else "install"
        steps.append((verb, f"{dali.distribution}=={dali.version}"))
    elif variant.has_pipeline:
        whose = " (the vendor's build)" if variant.dali.source == "vendor" else ""
        steps.append(("install", f"{variant.dali.requirement}{whose}"))
    if repairs:
        steps.append(("install", "the libraries that DALI loads"))
    past = {"remove": "Removed", "install": "Installed", "keep": "Kept"}
    return "\n".join(f"{past[verb] if done else f'Would {verb}'} {what}" for verb, what in steps)
