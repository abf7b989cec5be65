"""`daliforge wrappers`."""

from pathlib import Path

from daliforge.builder.check import check_variant, variants_to_check
from daliforge.builder.kit.wrappers import write_wrappers
from daliforge.builder.request import Request
from daliforge.builder.sources import require_cmake_lists
from daliforge.cli.matrix import current_project
from daliforge.cli.output import OnlyOption, say
from daliforge.errors import DaliforgeError, UsageError
from daliforge.support.paths import require_cache


def command(only: OnlyOption = None) -> None:
    """Write the kit's Python wrappers into the package's source, for editors and type checkers."""
    project = current_project()
    require_cache()
    require_cmake_lists(project)
    variants = variants_to_check(project, None, only or ())
    # Any variant will do. The newest of NVIDIA's is the likeliest to be in the cache.
    for variant in reversed(sorted(variants, key=lambda one: one.vendor.name == "nvidia")):  # noqa: C413
        say(f"[{variant.target}] compiling the operators")
        outcome = check_variant(Request(project, Path()), variant, named=False, only_operators=True)
        if outcome.status != "skipped":
            break
    if isinstance(outcome.error, UsageError):
        raise outcome.error
    if outcome.error:
        raise DaliforgeError(str(outcome.error), f"Log: {outcome.log}")
    if not outcome.operators:
        raise UsageError(
            f"{project.root} declares no operator with the kit.",
            "Declare one with DALIFORGE_OPERATOR, in a source of daliforge_add_operators().",
        )
    changed = write_wrappers(outcome.operators, project.package_dir)
    say("\n".join(f"Wrote {path}" for path in changed) or "The wrappers are up to date.")
