"""Compare the native wheels of a release with the variants that its shim declares."""

from collections.abc import Callable, Iterable

from daliforge.errors import DaliforgeError
from daliforge.release.wheels import LocalWheel
from daliforge.runtime.contract.versions import canonical, public
from daliforge.runtime.contract.wheel_name import WheelName


def check_releases(
    wheels: Iterable[LocalWheel],
    files_of: Callable[[str], Iterable[str]],
    say: Callable[[str], None],
) -> None:
    """Refuse a shim in `wheels` that has no native wheel, and name the variants that one lacks.

    `files_of` gives the files of a project that installers will find, without the yanked ones.
    """
    matrices = (wheel.matrix for wheel in wheels if wheel.matrix)
    for matrix in {(one.name, one.version): one for one in matrices}.values():
        projects = dict.fromkeys(canonical(variant.distribution) for variant in matrix.variants)
        names = (WheelName.parse(file) for project in projects for file in files_of(project))
        natives = [name for name in names if public(name.version) == matrix.version]
        release = f"{matrix.name} {matrix.version}"
        if not natives:
            raise DaliforgeError(
                f"{release} has no native wheel, so its shim could be installed but not used. "
                f"It declares {', '.join(variant.id for variant in matrix.variants)}.",
                "Run `daliforge build` until a variant succeeds, and give the whole folder.",
            )
        # A shim describes every processor, also one that the project never builds for.
        processors = {cpu for variant in matrix.variants for cpu in variant.processors}
        for cpu in sorted(processors):
            built = [name for name in natives if name.is_for_processor(cpu)]
            lacking = [
                variant.id
                for variant in matrix.variants
                if cpu in variant.processors
                and not any(
                    name.project == canonical(variant.distribution)
                    and name.version.partition(".override.")[0] == variant.version
                    and name.is_for_python(variant.python)
                    for name in built
                )
            ]
            if built and lacking:
                say(f"warning: on {cpu}, {release} lacks the declared {', '.join(lacking)}.")
