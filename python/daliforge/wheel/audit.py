"""Audit a wheel: what GPU code it has, where it runs, and what is wrong with it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from daliforge.errors import DaliforgeError
from daliforge.runtime.contract.gpu_apis import Arch
from daliforge.support.paths import cache_root
from daliforge.wheel import architectures, linking, manylinux, naming
from daliforge.wheel.contents import BuildRoots, Contents, read_contents
from daliforge.wheel.fatbin import in_order
from daliforge.wheel.reader import BadWheelError

USUAL_ROOTS = ("/home", "/root", "/tmp", "/var/tmp", "/builds", "/__w", "/workspace", "/work")
MAX_PER_CHECK = 20
FindDali = Callable[[Contents], Path]


@dataclass(frozen=True)
class Report:
    wheel: Path
    manylinux: str | None = None
    cubins: tuple[Arch, ...] = ()
    ptx: tuple[Arch, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What could not be checked, and findings that do not fail the wheel."""


def manylinux_tag(wheel: Path) -> str:
    """The widest platform tag that the wheel may have; `linux_*` if it meets no manylinux."""
    return manylinux.level(read_contents(wheel, BuildRoots())) or "any"


def audit(
    wheel: Path,
    dali_libs: Path | FindDali | None = None,
    build_roots: Sequence[Path] | None = None,
) -> Report:
    """Check `wheel`. A damaged or unsafe archive is a problem like any other.

    `dali_libs` is the folder with the pinned DALI's libraries, or a function that finds it when
    the wheel needs them. `build_roots` are the folders that it was built from, if they are known.
    """
    known = tuple(str(root) for root in (*(build_roots or ()), cache_root()) if root.name)
    try:
        contents = read_contents(wheel, BuildRoots(known, () if build_roots else USUAL_ROOTS))
    except BadWheelError as error:
        return Report(wheel, problems=(f"The wheel is refused: {error.reason}",))
    folder, notes = _dali_folder(contents, dali_libs)
    notes += manylinux.notes(contents)
    notes += architectures.notes(contents)
    leaks = list(linking.leaks(contents))
    if contents.is_dali:  # NVIDIA's own wheels have dozens, which their users cannot fix.
        notes += _first(leaks, 3)
    findings = (
        contents.damage,
        _damaged_code(contents),
        manylinux.problems(contents),
        () if contents.is_dali else leaks,
        linking.bundled(contents),
        linking.dali_symbols(contents, folder),
        linking.executable_stacks(contents),
        naming.problems(contents),
        architectures.problems(contents),
    )
    notes += [
        f"The GPU code of {library.name} was not read: {library.code_error}."
        for library in contents.libraries
        if library.has_foreign_code
    ]
    return Report(
        wheel=wheel,
        manylinux=manylinux.level(contents),
        cubins=in_order(contents.code.cubins),
        ptx=in_order(contents.code.ptx),
        problems=tuple(problem for found in findings for problem in _first(found)),
        notes=tuple(notes),
    )


def _dali_folder(
    contents: Contents, given: Path | FindDali | None
) -> tuple[Path | None, list[str]]:
    if isinstance(given, Path):
        return given, []
    if not linking.uses_dali(contents):
        return None, []
    if given is None:
        return None, ["DALI's symbols were not checked: no DALI was given."]
    try:
        return given(contents), []
    except DaliforgeError as error:
        return None, [f"DALI's symbols were not checked: {error.cause} Name its wheel with --dali."]


def _damaged_code(contents: Contents) -> Iterator[str]:
    is_nvidia = contents.manifest is not None and contents.manifest.vendor == "nvidia"
    for library in contents.libraries:
        if library.code_error and (is_nvidia or not library.has_foreign_code):
            yield f"The fatbin of {library.name} is damaged: {library.code_error}."


def _first(problems: Iterable[str], count: int = MAX_PER_CHECK) -> Iterator[str]:
    remaining = iter(problems)
    yield from islice(remaining, count)
    if more := sum(1 for _ in remaining):
        yield f"There are {more} more findings of that kind."
