"""Find an operator project and read its `pyproject.toml`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daliforge.errors import UsageError
from daliforge.project.metadata import Metadata, read_metadata
from daliforge.project.settings import FORMAT, PlatformSettings, Settings
from daliforge.project.vendors import Vendor, load_vendors
from daliforge.support.paths import toolkit_root
from daliforge.support.toml import check_format, nearest, parse, read_toml, suggestion


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    metadata: Metadata
    vendors: Mapping[str, Vendor]
    lock_path: Path

    @property
    def package_dir(self) -> Path:
        return self.root / self.settings.package

    @property
    def package(self) -> str:
        """The shim's import name."""
        return self.settings.import_name or self.package_dir.name

    @property
    def identifier(self) -> str:
        """The import name without dots, for the names of files and of the variants' packages."""
        return self.package.replace(".", "_")

    def vendor(self, name: str) -> Vendor:
        if name not in self.vendors:
            raise UsageError(f"There is no vendor {name!r}.", suggestion(name, self.vendors))
        return self.vendors[name]

    def with_releases(self, releases: Mapping[str, Sequence[str]]) -> "Project":
        """A copy that declares only these platforms and DALI releases, and is otherwise equal."""
        platforms = {}
        for name, versions in releases.items():
            own = self.settings.platforms.get(name) or PlatformSettings(dali=tuple(versions))
            platforms[name] = own.model_copy(update={"dali": tuple(versions)})
        return replace(self, settings=self.settings.model_copy(update={"platforms": platforms}))

    def patch_folders(self, *names: str) -> tuple[Path, ...]:
        """The folders whose series apply, in order, for these vendors and compilers."""
        ordered: list[str] = []
        for name in names:
            first = self.vendors[name].data.patches if name in self.vendors else ()
            ordered += [*first, name]
        folders = (
            root / name for root in _patch_roots(self.root) for name in dict.fromkeys(ordered)
        )
        return tuple(folder for folder in folders if folder.is_dir())


def find_project(folder: Path) -> Project:
    """The project at or above `folder`; outside any, the toolkit's own operator project."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        path = candidate / "pyproject.toml"
        if path.is_file() and _declares_project(path):
            return load_project(candidate)
    return load_project(toolkit_root(), lock_folder=folder)


def load_project(root: Path, lock_folder: Path | None = None) -> Project:
    root = root.resolve()
    path = root / "pyproject.toml"
    document = read_toml(path)
    tools = _table(document, "tool", path)
    if "daliforge" not in tools:
        raise UsageError(f"{path} has no [tool.daliforge] table.", "`daliforge new` writes one.")
    table = _table(tools, "daliforge", path, "tool.")
    check_format(table, FORMAT, path)
    _refuse_misplaced(table, path)
    settings = parse(Settings, table, path, "tool.daliforge")
    package = root / settings.package
    name = settings.import_name or package.name
    if package == root:
        raise UsageError(
            f"{path}: tool.daliforge.package is the project's own folder.",
            "Move the Python files into a folder below it, and name that.",
        )
    if not (package / "__init__.py").is_file() or not name.replace(".", "_").isidentifier():
        raise UsageError(
            f"{path}: tool.daliforge.package is {settings.package!r}, "
            "which is not a Python package.",
            "Name a folder with an __init__.py, relative to pyproject.toml.",
        )
    fields = {"name": name, **_table(document, "project", path), **settings.metadata}
    return Project(
        root=root,
        settings=settings,
        metadata=read_metadata(fields, settings.metadata, tools, path),
        vendors=load_vendors(_patch_roots(root)),
        lock_path=(lock_folder or root) / "daliforge.lock",
    )


def _table(document: Mapping[str, Any], key: str, path: Path, prefix: str = "") -> dict[str, Any]:
    table = document.get(key, {})
    if not isinstance(table, dict):
        raise UsageError(
            f"{path}: {prefix}{key} is not a table.", f"Write [{prefix}{key}], in single brackets."
        )
    return table


def _refuse_misplaced(table: Mapping[str, Any], path: Path) -> None:
    """A line added at the end of the file lands in the last table, which is that of platforms."""
    settings = {field.alias for field in Settings.model_fields.values()}
    for key in _names(table, "platforms")[1:]:
        if key in settings:
            raise UsageError(
                f"{path}: {key} is under [tool.daliforge.platforms], where it does not belong.",
                "Move it up, under [tool.daliforge].",
            )


def _patch_roots(root: Path) -> tuple[Path, ...]:
    return tuple(dict.fromkeys([toolkit_root() / "patches", root / "patches"]))


def _declares_project(path: Path) -> bool:
    """Whether `path` has our table. A misspelled one is an error, or the wrong project is built."""
    document = read_toml(path)
    tools = _table(document, "tool", path)
    if "daliforge" in tools:
        return True
    misplaced = [key for key in ("daliforge", "tools") if "daliforge" in _names(document, key)]
    near = [f"tool.{key}" for key in tools if nearest(key, ["daliforge"])]
    for key in [*misplaced, *near]:
        raise UsageError(f"{path} has a table [{key}].", "Did you mean [tool.daliforge]?")
    return False


def _names(document: Mapping[str, object], key: str) -> list[str]:
    table = document.get(key)
    return [key, *table] if isinstance(table, dict) else []
