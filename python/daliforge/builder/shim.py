"""The shim wheel: the project's package, a copy of `runtime/`, and the declared matrix."""

import ast
import json
import os
import shutil
import tempfile
from pathlib import Path

from packaging.version import Version
from pyproject_metadata import ConfigurationError, StandardMetadata

import daliforge
from daliforge.builder.kit.declarations import declared_operators
from daliforge.builder.kit.wrappers import add_wrappers
from daliforge.builder.matrix import shim_matrix
from daliforge.builder.native import deliver
from daliforge.builder.request import Request
from daliforge.builder.sources import files_under
from daliforge.errors import UsageError
from daliforge.runtime.contract.documents import to_document
from daliforge.runtime.contract.matrix import FORMAT
from daliforge.wheel.archive import write_wheel

TAG = "py3-none-any"
LEFT_OUT = (".*", "__pycache__", "*.pyc", "*~", "*.whl", "/_runtime")
INTERFACE = ("load", "plugin_path")
MAIN = "from ._runtime.commands import main\n\nraise SystemExit(main())\n"


def build_shim(request: Request) -> Path:
    project = request.project
    stem = f"{project.metadata.name.replace('-', '_')}-{request.shim_version}"
    with tempfile.TemporaryDirectory(prefix="daliforge-shim-") as scratch:
        root = Path(scratch) / "wheel"
        package = root / project.package
        _copy(project.package_dir, package)
        _copy(Path(daliforge.__file__).parent / "runtime", package / "_runtime")
        matrix = to_document(shim_matrix(request), FORMAT)
        (package / "_runtime" / "matrix.json").write_text(json.dumps(matrix) + "\n")
        _add_interface(package, project.package_dir)
        add_wrappers(declared_operators(project), package)

        dist_info = root / f"{stem}.dist-info"
        dist_info.mkdir()
        metadata = _metadata(request)
        (dist_info / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
        if entry_points := _entry_points_file(metadata):
            (dist_info / "entry_points.txt").write_text(entry_points, encoding="utf-8")
        (dist_info / "WHEEL").write_text(request.wheel_file(TAG, pure=True))
        request.copy_licenses(dist_info)
        name = request.wheel_name(project.metadata.name, request.shim_version, TAG)
        return deliver(write_wheel(root, Path(scratch) / name), request.out)


def _copy(source: Path, target: Path) -> None:
    for name in files_under(source, [source], LEFT_OUT):
        if (shown := os.fsencode(name).decode(errors="replace")) != name:
            raise UsageError(
                f"The name of {source / shown} is not UTF-8, so no wheel can hold it.", "Rename it."
            )
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def _add_interface(package: Path, original: Path) -> None:
    """Every shim has `load`, `plugin_path` and a command line, whatever its author wrote."""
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
    if not (package / "__main__.py").exists():
        (package / "__main__.py").write_text(MAIN)


def _entry_points_file(metadata: StandardMetadata) -> str:
    scripts = {"console_scripts": metadata.scripts, "gui_scripts": metadata.gui_scripts}
    return "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in {**metadata.entrypoints, **scripts}.items()
        if entries
    )


def _metadata(request: Request) -> StandardMetadata:
    project = request.project
    metadata = project.metadata
    extras = {name: list(needs) for name, needs in metadata.extras.items()}
    extras["test"] = sorted({"pytest", *extras.get("test", ["numpy"])})
    for platform in project.settings.platforms:
        native = f"{metadata.name}-{platform}=={request.shim_version}"
        extras[platform] = [native, *extras.get(platform, [])]
    table = {
        **metadata.descriptive,
        **metadata.entry_points,
        "name": metadata.name,
        "version": request.shim_version,
        "requires-python": f">={min(project.settings.python, key=Version)}",
        "dependencies": list(metadata.dependencies),
        "optional-dependencies": extras,
    }
    try:
        return StandardMetadata.from_pyproject({"project": table}, project.root)
    except ConfigurationError as error:
        raise UsageError(f"{project.root / 'pyproject.toml'}: {error}") from None
