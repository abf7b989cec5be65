"""The shim wheel: the project's package, a copy of `runtime/`, and the declared matrix."""

import ast
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from pyproject_metadata import ConfigurationError, StandardMetadata

import daliforge
from daliforge.builder.kit.declarations import Operator
from daliforge.builder.kit.wrappers import add_wrappers
from daliforge.builder.matrix import shim_matrix
from daliforge.builder.native import deliver
from daliforge.builder.request import Request
from daliforge.builder.sources import project_files
from daliforge.errors import UsageError
from daliforge.project.config import Project
from daliforge.project.variants import Variant
from daliforge.runtime.contract.documents import to_document
from daliforge.runtime.contract.matrix import FORMAT
from daliforge.runtime.contract.versions import is_dali
from daliforge.wheel.archive import write_wheel

TAG = "py3-none-any"
INTERFACE = ("load", "plugin_path")
MAIN = "from ._runtime.commands import main\n\nraise SystemExit(main())\n"


def check_package(request: Request) -> None:
    """Raise what `build_shim` would for the Python package, before anything is compiled."""
    with tempfile.TemporaryDirectory(prefix="daliforge-shim-") as scratch:
        write_package(request, Path(scratch))
    shim_metadata(request)


def build_shim(request: Request, operators: Sequence[Operator] = ()) -> Path:
    with tempfile.TemporaryDirectory(prefix="daliforge-shim-") as scratch:
        root = Path(scratch) / "wheel"
        write_package(request, root)
        add_wrappers(operators, package_in(root, request.project))
        write_dist_info(request, shim_metadata(request), root, TAG)
        name = request.wheel_name(request.project.metadata.name, request.shim_version, TAG)
        return deliver(write_wheel(root, Path(scratch) / name), request.out)


def package_in(root: Path, project: Project) -> Path:
    return root.joinpath(*project.package.split("."))


def write_package(request: Request, root: Path) -> None:
    project = request.project
    package = package_in(root, project)
    names = project_files(project.root, project.package_dir)
    if "__init__.py" not in names:
        raise UsageError(
            f"git ignores {project.package_dir / '__init__.py'}, so the shim would not have it.",
            "Take it out of .gitignore, or add it with `git add --force`.",
        )
    _copy(project.package_dir, [one for one in names if not one.startswith("_runtime/")], package)
    write_runtime(request, package)
    _add_interface(package, project.package_dir)


def write_runtime(request: Request, package: Path) -> None:
    """Add `_runtime`, and a command line if the package has none."""
    source = Path(daliforge.__file__).parent / "runtime"
    for path in source.rglob("*.py"):
        target = package / "_runtime" / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    matrix = to_document(shim_matrix(request), FORMAT)
    (package / "_runtime" / "matrix.json").write_text(json.dumps(matrix) + "\n")
    if not (package / "__main__.py").exists():
        (package / "__main__.py").write_text(MAIN)


def write_dist_info(request: Request, metadata: StandardMetadata, root: Path, tag: str) -> Path:
    name = request.project.metadata.name.replace("-", "_")
    dist_info = root / f"{name}-{request.shim_version}.dist-info"
    dist_info.mkdir(parents=True, exist_ok=True)
    (dist_info / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    if entry_points := _entry_points_file(metadata):
        (dist_info / "entry_points.txt").write_text(entry_points, encoding="utf-8")
    (dist_info / "WHEEL").write_text(request.wheel_file(tag, pure=tag == TAG))
    request.copy_licenses(dist_info)
    return dist_info


def shim_warnings(project: Project) -> list[str]:
    """Warnings about anything that would keep the installed package from working."""
    warnings = [*_ignored_modules(project), *_lost_namespace(project), *_second_dali(project)]
    if project.settings.sources is not None:
        warnings.append(
            "tool.daliforge.sources has no effect, since every operator that is compiled gets a "
            "wrapper. Delete it."
        )
    return warnings


def _second_dali(project: Project) -> list[str]:
    return [
        f"The project depends on {need}, but each variant requires its own DALI, and two of them "
        "overwrite each other. Remove it from project.dependencies."
        for need in project.metadata.dependencies
        if is_dali(Requirement(need).name)
    ]


def _ignored_modules(project: Project) -> list[str]:
    folder = project.package_dir
    shipped = set(project_files(project.root, folder))
    found = (path.relative_to(folder) for path in sorted(folder.rglob("*.py")))
    ours = ("_runtime", "_operators")
    modules = (one for one in found if not any(part.startswith((".", *ours)) for part in one.parts))
    names = [str(folder / one) for one in modules if one.as_posix() not in shipped]
    message = (
        f"The shim leaves out {', '.join(names[:5])}{' and more' if names[5:] else ''}, which git "
        "ignores. To ship such a file, add it with `git add --force`, or change .gitignore."
    )
    return [message] if names else []


def _lost_namespace(project: Project) -> list[str]:
    folder = project.package_dir
    parts = Path(project.settings.package).parts
    names = () if project.settings.import_name else range(len(parts) - 1)
    for name in (".".join(parts[start:]) for start in names):
        statement = re.compile(rf"^\s*(from|import) {re.escape(name)}\b".encode(), re.MULTILINE)
        if any(statement.search(path.read_bytes()) for path in folder.rglob("*.py")):
            return [
                f"The package imports itself as {name}, but is installed as {project.package}. "
                f'Set tool.daliforge.import-name = "{name}".'
            ]
    return []


def _copy(source: Path, names: Iterable[str], target: Path) -> None:
    for name in names:
        if (shown := os.fsencode(name).decode(errors="replace")) != name:
            raise UsageError(
                f"The name of {source / shown} is not UTF-8, so it cannot go into a wheel.",
                "Rename it.",
            )
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
        (target / name).chmod(0o755 if (source / name).stat().st_mode & stat.S_IXUSR else 0o644)


def _add_interface(package: Path, original: Path) -> None:
    """Every shim has `load` and `plugin_path`, whatever its author wrote."""
    init = package / "__init__.py"
    if b"\0" in init.read_bytes():
        raise UsageError(f"Python cannot read {original / init.name}.", "Save it as UTF-8.")
    try:
        tree = ast.parse(init.read_bytes())
    except SyntaxError as error:
        raise UsageError(f"{original / init.name}, line {error.lineno}: {error.msg}.") from None
    bound = {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    bound |= {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    with init.open("a") as file:
        for name in INTERFACE:
            if name not in bound:
                file.write(f"\nfrom ._runtime import {name} as {name}\n")


def _entry_points_file(metadata: StandardMetadata) -> str:
    scripts = {"console_scripts": metadata.scripts, "gui_scripts": metadata.gui_scripts}
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in {**metadata.entrypoints, **scripts}.items()
        if entries
    )


def shim_metadata(request: Request, inside: Variant | None = None) -> StandardMetadata:
    """`inside` is the variant that the same wheel holds, if the build backend makes it."""
    project = request.project
    metadata = project.metadata
    extras = {name: list(needs) for name, needs in metadata.extras.items()}
    extras["test"] = sorted({"pytest", *extras.get("test", ["numpy"])})
    for platform in () if inside else project.settings.platforms:
        native = f"{metadata.name}-{platform}=={request.shim_version}"
        extras[platform] = [native, *extras.get(platform, [])]
    table = {
        **metadata.descriptive,
        **metadata.shim_only,
        "name": metadata.name,
        "version": request.shim_version,
        "requires-python": request.requires_python,
        "dependencies": [*metadata.dependencies, *(request.native_needs(inside) if inside else ())],
        "optional-dependencies": extras,
    }
    try:
        return StandardMetadata.from_pyproject({"project": table}, project.root)
    except ConfigurationError as error:
        raise UsageError(f"{project.root / 'pyproject.toml'}: {error}") from None
    except UnicodeDecodeError:
        raise UsageError("The README is not UTF-8.", "Save it as UTF-8.") from None
