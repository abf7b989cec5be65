"""The programs that DALI's build expects on PATH, provided in the work folder."""

import shlex
import shutil
from pathlib import Path

from daliforge.builder.dali_source.job import Job, upstream
from daliforge.builder.dali_source.runner import Runner
from daliforge.support.files import ensure_folder, key_of
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip
from daliforge.toolchain.python import Interpreter, interpreter

# DALI skips a Python without a word unless this program runs, and virtual environments lack it.
PYTHON_CONFIG = """\
#!/bin/sh
for option; do
  case "$option" in
    --extension-suffix) echo {suffix} ;;
    --includes | --cflags) echo {includes} ;;
  esac
done
"""


def provide_tools(job: Job, runner: Runner) -> str:
    """Fill `tools/` (a Python environment) and `bin/`. Returns a key of what they hold."""
    needs = upstream()["tools"]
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
