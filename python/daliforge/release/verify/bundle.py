"""A folder that installs and tests wheels on a host without a network."""

import inspect
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from daliforge.errors import UsageError
from daliforge.project.config import Project
from daliforge.release.verify import earlier_reports
from daliforge.release.verify.test_wheels import Native, wheels_to_install
from daliforge.runtime.contract import variant_glob
from daliforge.support.files import ensure_folder, file_sha256
from daliforge.support.paths import cache_root, require_out
from daliforge.support.pip import OLDEST_PYTHON, pip

FORMAT = 1
TEMPLATE = Path(__file__).parent / "templates" / "bundle"
# What a new bundle replaces in an old one. Its reports stay. bundle.json is moved last.
PARTS = ("wheels", "run", "README.txt", "bundle.json")
DRAFT = ".daliforge-draft"


def make_bundle(
    natives: Sequence[Native], project: Project, out: Path, progress: Callable[[str], None]
) -> Path:
    """Write the bundle into `out`, and return the path of its `run` script."""
    require_out(out)
    if not _may_write(out):
        raise UsageError(f"{out} exists, and is not a bundle.", "Name a new or empty folder.")
    # The draft goes inside `out`, which may be a volume whose parent is small or read-only.
    draft = out / DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        _fill(draft, natives, project, progress)
    except BaseException:
        shutil.rmtree(draft)
        raise
    shutil.rmtree(out / "wheels", ignore_errors=True)
    for part in PARTS:
        (draft / part).replace(out / part)
    draft.rmdir()
    return out.absolute() / "run"


def _may_write(out: Path) -> bool:
    """Whether `out` is new, empty, a bundle, or what a killed run left of one."""
    names = {path.name for path in out.glob("*")} - {"lost+found"}
    if not names or DRAFT in names:
        return True
    try:  # Other tools have a bundle.json too.
        return {"pip", "variants", "sha256"} <= set(json.loads((out / "bundle.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


def _fill(
    folder: Path, natives: Sequence[Native], project: Project, progress: Callable[[str], None]
) -> None:
    hashes: dict[str, str] = {}

    def add(wheel: Path) -> str:
        sha256 = file_sha256(wheel)
        name = f"wheels/{wheel.name}"
        if hashes.get(name, sha256) != sha256:  # Vendors build DALI under NVIDIA's file names.
            name = f"wheels/{sha256[:12]}/{wheel.name}"
        if name not in hashes:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(wheel, folder / name)
            hashes[name] = sha256
        return name

    variants = []
    for native in natives:
        progress(f"[{native.variant}] gathering what {native.path.name} needs")
        variants.append(
            {
                "id": native.variant,
                "python": native.manifest.python,
                "processor": native.manifest.processor,
                "package": native.manifest.package,
                "native": add(native.path),
                "wheels": [add(wheel) for wheel in wheels_to_install(native, project)],
            }
        )
    document = {"format": FORMAT, "pip": add(_pip_wheel()), "variants": variants, "sha256": hashes}
    (folder / "bundle.json").write_text(json.dumps(document, indent=2) + "\n")
    shutil.copyfile(TEMPLATE / "README.txt", folder / "README.txt")
    script = (TEMPLATE / "run.py").read_text()
    included = {earlier_reports: "drop_superseded, set_aside", variant_glob: "matches"}
    for module, names in included.items():
        line = f"from {module.__name__} import {names}\n"
        script = script.replace(line, inspect.getsource(module))
    (folder / "run").write_text(script)
    (folder / "run").chmod(0o755)


def _pip_wheel() -> Path:
    """The host may have no pip: Debian's Python lacks even ensurepip."""
    options = ["download", "--no-deps", "--python-version", OLDEST_PYTHON, "pip>=24"]
    folder = ensure_folder(cache_root() / "carried" / "pip", lambda to: pip([*options, "-d", to]))
    return next(folder.glob("pip-*.whl"))
