"""Start an operator project from the template."""

import keyword
import re
import sys
from pathlib import Path

from daliforge.errors import UsageError

TEMPLATE = Path(__file__).parent / "templates" / "project"
# The name becomes a Python package, a folder, a module of `nvidia.dali.fn` and a C++ namespace.
TAKEN = re.compile(
    "daliforge|daliforge_ops|nvidia|numpy|pytest|cpp|patches|wheelhouse|reports"
    "|decoders|experimental|noise|plugin|readers|reductions|segmentation|transforms"
    "|cuda|dali|py|pybind11|std|auto|bool|case|char|const|default|delete|do|double|export|float"
    "|index|int|long|main|namespace|new|private|public|short|static|switch|template|this|union|void"
)


def create_project(folder: Path, name: str | None = None) -> str:
    """Write a project into `folder`, overwriting nothing. Returns its distribution name."""
    name = _distribution_name(folder.resolve().name if name is None else name)
    names = {"my-ops": name, "my_ops": name.replace("-", "_")}

    def renamed(text: str) -> str:
        return re.sub("my[-_]ops", lambda found: names[found[0]], text)

    files = {
        folder / renamed(_target(source)): renamed(source.read_text(encoding="utf-8"))
        for source in sorted(TEMPLATE.rglob("*"))
        if source.is_file() and "__pycache__" not in source.parts
    }
    # A fresh repository often has these two. Theirs are kept.
    optional = (folder / "README.md", folder / ".gitignore")
    files = {path: text for path, text in files.items() if not (path in optional and path.exists())}
    _refuse_clashes(list(files))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return name


def _target(source: Path) -> str:
    path = source.relative_to(TEMPLATE).as_posix()
    return ".gitignore" if path == "gitignore" else path


def _distribution_name(text: str) -> str:
    name = re.sub(r"[-_. ]+", "-", text.lower()).strip("-")
    package = name.replace("-", "_")
    cure = "Choose another with --name, such as --name my-ops."
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise UsageError(
            f"{text!r} is no project name: use ASCII letters, digits and dashes, a letter first.",
            cure,
        )
    if keyword.iskeyword(package) or package in sys.stdlib_module_names or TAKEN.fullmatch(package):
        raise UsageError(f"The name {package!r} is taken by Python, C++ or DALI.", cure)
    return name


def _refuse_clashes(paths: list[Path]) -> None:
    folders = dict.fromkeys(parent for path in paths for parent in path.parents)
    clashes = [path for path in paths if path.exists() or path.is_symlink()]
    clashes += [folder for folder in folders if folder.exists() and not folder.is_dir()]
    if clashes:
        raise UsageError(
            f"{clashes[0]} exists already, so nothing was written.", "Choose an empty folder."
        )
