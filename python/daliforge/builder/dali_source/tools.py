"""The programs that DALI's build expects on PATH, provided in the work folder."""

import ast
import re
import shlex
import shutil
from pathlib import Path

from daliforge.builder.dali_source.job import Job, upstream
from daliforge.builder.dali_source.runner import Runner
from daliforge.errors import DaliforgeError
from daliforge.patching.dry_run import try_series
from daliforge.runtime.contract.text import decode_text
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip
from daliforge.toolchain.python import Interpreter, interpreter

SETUP = "dali/python/setup.py.in"
# DALI silently skips a Python that has no python-config, and virtual environments lack one.
PYTHON_CONFIG = """\
#!/bin/sh
for option; do
  case "$option" in
    --extension-suffix) echo {suffix} ;;
    --includes | --cflags) echo {includes} ;;
  esac
done
"""


def provide_tools(job: Job, dali: Path, runner: Runner) -> str:
    """Fill `tools/` (a Python environment) and `bin/`. Returns a key of what they hold."""
    is_there = (dali / "CMakeLists.txt").is_file()  # A dry run fetches nothing.
    needs = [*upstream()["tools"], *(_requirements(job, dali) if is_there else [f"<{SETUP}>"])]
    tools, python = job.work / "tools", job.pythons[0]
    install = ["install", "--no-compile", *needs]
    found = {} if runner.is_dry else {one: interpreter(one, runner.log) for one in job.pythons}
    shared = cache_root() / "toolchains" / f"dali-tools-{key_of(needs, found.get(python))[:8]}"

    def fill(folder: Path) -> None:
        runner.run([found[python].executable, "-m", "venv", "--without-pip", folder])
        pip(["--python", folder / "bin" / "python", *install], runner.log)

    def provide() -> None:
        runner.do([f"python{python}", "-m", "venv", tools], lambda: _link(tools, shared))
        runner.do([tools / "bin" / "pip", *install], lambda: ensure_folder(shared, fill))
        names = ", ".join(f"python{one}-config" for one in job.pythons)
        runner.do(f"write {names} in {job.work / 'bin'}", lambda: _write_programs(job.work, found))

    return runner.stage("tools", [shared, found], "tools/.complete", provide)


def text_of(path: Path) -> str:
    return decode_text(path.read_bytes(), "replace") if path.is_file() else ""


def _requirements(job: Job, dali: Path) -> list[str]:
    """The patched release's requirements, since `make` imports DALI to write its .pyi files.

    The requirements that CMake fills in are libraries that DALI opens only when it runs.
    """
    draft = try_series(dali, job.series, job.variant.dali.version, job.history).draft
    template = draft.read(SETUP)
    try:
        setup = ast.parse(re.sub(r"@\w+@", "", template.text if template else ""))
        keywords = (node for node in ast.walk(setup) if isinstance(node, ast.keyword))
        lists = [ast.literal_eval(one.value) for one in keywords if one.arg == "install_requires"]
    except (SyntaxError, ValueError) as error:
        raise DaliforgeError(
            f"Cannot read install_requires in {dali / SETUP}: {error}",
            "Write it as a plain list of strings, as DALI does.",
        ) from None
    return [requirement for one in lists for requirement in one if requirement]


def _write_programs(work: Path, pythons: dict[str, Interpreter]) -> None:
    folder = work / "bin"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, (version, python) in enumerate(pythons.items()):
        _link(work / f"include-{version}", python.headers)
        executable = python.executable if number else work / "tools" / "bin" / "python"
        includes = shlex.quote(f"-I{work / f'include-{version}'}")
        config = PYTHON_CONFIG.format(suffix=shlex.quote(python.module_suffix), includes=includes)
        launcher = f'#!/bin/sh\nexec {shlex.quote(str(executable))} "$@"\n'
        for name, text in ((f"python{version}", launcher), (f"python{version}-config", config)):
            (folder / name).write_text(text, encoding="utf-8")
            (folder / name).chmod(0o755)


def _link(link: Path, target: Path) -> None:
    """The cache's path may have characters that DALI's build cannot take; the link's has none."""
    link.unlink(missing_ok=True)
    link.symlink_to(target)
