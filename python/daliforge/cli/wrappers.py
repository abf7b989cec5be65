"""`daliforge wrappers`."""

from daliforge.builder.kit.wrappers import write_wrappers
from daliforge.builder.operators import as_usage_errors, declared_operators
from daliforge.cli.matrix import current_project
from daliforge.cli.output import say
from daliforge.errors import UsageError


def command() -> None:
    """Write the kit's Python wrappers into the package's source, for editors and type checkers."""
    project = current_project()
    if not (operators := declared_operators(project)):
        raise UsageError(
            f"{project.root} declares no operator with the kit.",
            "Declare one with DALIFORGE_OPERATOR in a .cu or .cc file.",
        )
    with as_usage_errors():
        changed = write_wrappers(operators, project.package_dir)
    say("\n".join(f"Wrote {path}" for path in changed) or "The wrappers are up to date.")
