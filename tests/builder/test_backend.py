"""An operator project is an ordinary Python project, for pip, uv, build and pytest."""

import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from stand_in_hosts import build_driver, driver_settings
from support import ROOT, Env, daliforge, run, uv
from tiny import DALI
from vendor_support import git

from daliforge.builder.local.choice import choose_build
from daliforge.errors import UsageError
from daliforge.toolchain import conda

BACKEND = {"requires": [f"daliforge @ {ROOT.as_uri()}"], "build-backend": "daliforge.backend"}
CLANGD = ["clang-tools==22.1.0", "clang-22==22.1.0", "libclang13==22.1.0"]
EDITED = 'Argument<int> limit{"limit", 200, "New."};\n  Output<'
VALUE = """
import ctypes, glob, tiny_ops
from tiny_ops._runtime.loader import in_use
print(ctypes.CDLL(str(in_use().module)).value())
"""


def hook(project, name, *arguments, env=None, status=0):
    """Call the backend as a frontend does."""
    plain = [str(one) if isinstance(one, Path) else one for one in arguments]
    call = f"import daliforge.backend as b; print(b.{name}(*{plain!r}))"
    return run(sys.executable, "-c", call, cwd=project, env=env, status=status)


def installed_editable(tiny, folder, settings=None):
    name = hook(tiny.root, "build_editable", folder, settings or {}, env=tiny.env).stdout.split()[
        -1
    ]
    env = Env.create(folder / "env")
    env.install("--no-deps", folder / name)
    return env


@pytest.fixture(scope="module")
def synced(dali_wheel, tmp_path_factory):
    """The template after `uv sync`, in Debug. uv has built it in an environment that is gone."""
    folder = tmp_path_factory.mktemp("synced")
    daliforge("new", "demo-ops", cwd=folder)
    links = f"--find-links={dali_wheel('cuda13', '2.4.0').parent}"
    options = ["--python", sys.executable, "-Cbuild-type=Debug", links]
    uv(
        "sync",
        *options,
        cwd=folder / "demo-ops",
        env={"VIRTUAL_ENV": "", "CUDA_VISIBLE_DEVICES": ""},
    )
    return folder / "demo-ops", Env(folder / "demo-ops" / ".venv")


def test_pytest_passes_after_uv_sync_and_only_the_project_gets_the_fixture(synced, tmp_path):
    project, env = synced
    done = run(env.root / "bin" / "pytest", "-Werror::pytest.PytestWarning", cwd=project)
    assert re.search(r"\d+ passed, \d+ skipped", done.stdout) and "variant: cuda13" in done.stdout
    env.run("-m", "demo_ops", "test", "--", "-m", "not gpu")
    (tmp_path / "test_other.py").write_text("def test_it(device): pass\n")
    assert "'device' not found" in env.run("-m", "pytest", cwd=tmp_path, status=1).stdout


def test_a_python_edit_is_live(synced):
    project, env = synced
    (project / "demo_ops" / "extra.py").write_text("ANSWER = 42\n")
    assert env.run("-c", "from demo_ops.extra import ANSWER; print(ANSWER)").stdout == "42\n"


def test_clangd_accepts_every_source(synced):
    project, _ = synced
    clangd = conda.environment("clangd", specs=CLANGD).prefix / "bin" / "clangd"
    sources = [path for path in (project / "cpp").iterdir() if path.suffix in (".cc", ".cu")]
    assert any(path.suffix == ".cu" for path in sources)
    for source in sources:
        done = run(clangd, f"--check={source}", "--check-lines=1", cwd=project)
        assert "build/compile_commands.json" in done.stderr and "0 errors" in done.stderr


def test_a_new_argument_needs_no_python(synced):
    """It leaves the project broken, so it is the last to use it."""
    project, env = synced
    (project / "demo_ops" / "__init__.py").write_text("")
    (project / "demo_ops" / "fn.py").unlink()
    source = project / "cpp" / "brighten.cu"
    source.write_text(source.read_text().replace("Output<", EDITED).replace("0, 255)", "0, limit)"))
    script = """
import demo_ops.fn
print(demo_ops.brighten(b"ab", 255), demo_ops.brighten(b"a", 255, limit=9))
print("limit: New." in demo_ops.fn.brighten.__doc__)
"""
    assert env.run("-c", script).stdout == "[200 200] [9]\nTrue\n"
    source.write_text(source.read_text().replace("Argument<int> limit", "Argument<char> limit"))
    said = env.run("-c", "import demo_ops", status=1).stderr
    assert re.search(rf"{source}:10: error: .*an argument is a bool", said)
    assert "FAILED" in Path(said.rpartition("Log: ")[2].strip()).read_text()


def test_eight_ranks_rebuild_once_and_an_error_is_an_import_error(tiny, tmp_path):
    tiny.with_kernel()
    env = installed_editable(tiny, tmp_path)
    assert env.run("-c", VALUE).stdout == "0\n"
    tiny.write("src/header.h", "#define FROM_HEADER 1\n")
    tiny.write(
        "src/kernel.cu", "#define FROM_DEVICE_FLAG 2\n" + (tiny.root / "src/kernel.cu").read_text()
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    ranks = [subprocess.Popen([env.python, "-c", VALUE], **options) for _ in range(8)]
    said = sorted(rank.communicate()[0] for rank in ranks)
    assert said == ["3\n"] * 7 + [f"Rebuilt the native code of {tiny.root}.\n3\n"]

    tiny.write("src/header.h", "#define FROM_HEADER oops\n")
    error = env.run("-c", VALUE, status=1).stderr
    assert "ImportError" in error and f"{tiny.root}/src/header.h:1:" in error
    assert env.run("-c", VALUE, env={"DALIFORGE_REBUILD": "0"}).stdout == "3\n"
    tiny.write("src/header.h", "#define FROM_HEADER 4\n")
    tiny.configure(cxx_flags=["-DFROM_FLAG=8"])
    assert "have changed since it was installed" in env.run("-c", VALUE, status=1).stderr
    shutil.rmtree(tiny.root / "build")
    assert "Install the project again" in env.run("-c", VALUE, status=1).stderr


def test_address_sanitizer_names_the_projects_file_and_line(tiny, tmp_path):
    tiny.with_kernel()
    overflow = "inline int Past() { volatile char *p = new char[4]; return p[4]; }\n"
    tiny.write("src/header.h", f"{overflow}#define FROM_HEADER Past()\n")
    env = installed_editable(tiny, tmp_path, {"sanitize": "address", "build-type": "debug"})
    report = env.run("-c", VALUE, status=1).stderr
    assert "heap-buffer-overflow" in report and f"{tiny.root}/src/header.h:1" in report


def test_pip_builds_one_wheel_from_the_sdist_and_an_index_refuses_it(tiny, tmp_path):
    tiny.write(".gitignore", "*.env\nheader.h\n")
    tiny.write("tiny_ops/secret.env", "")
    tiny.configure(build_system=BACKEND)
    for command in (["init"], ["add", "."], ["add", "--force", "src/header.h"]):
        git(tiny.root, *command)
    sdist = tmp_path / hook(tiny.root, "build_sdist", tmp_path, env=tiny.env).stdout.split()[-1]
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"PKG-INFO", "src/header.h", "tiny_ops/__init__.py"} <= names
    assert "tiny_ops/secret.env" not in names

    options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", tmp_path / "dist"]
    run(sys.executable, "-m", "pip", "wheel", *options, sdist, env=tiny.env)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read("tiny_ops-1.0.dist-info/METADATA").decode()
    assert f"Requires-Dist: nvidia-dali-cuda130=={DALI}\n" in metadata
    env = Env.create(tmp_path / "env")
    env.install("--no-deps", wheel)
    assert env.run("-c", VALUE).stdout == "0\n"
    for command in (["index", "--out=index"], ["publish", "--repository-url=http://127.0.0.1:9/"]):
        said = tiny.run(*command, wheel.parent, status=2, env={"TWINE_PASSWORD": "x"}).stderr
        assert "contains the shim and one variant" in said


@pytest.mark.parametrize(
    ("gpu", "settings", "variable", "expected"),
    [
        (None, {}, "", ("cuda13", (75,))),
        (None, {}, "cuda12", ("cuda12", (50,))),
        (None, {"variant": "cuda13"}, "cuda12", ("cuda13", (75,))),
        ({"gpus": (90, 86)}, {}, "", ("cuda13", (80, 90))),
        ({"driver": "570.86", "cuda": "12.8", "gpus": (90,)}, {}, "", ("cuda12", (90,))),
    ],
)
@pytest.mark.slow
def test_the_variant_and_its_architectures_follow_the_machine(
    small_project, tmp_path, gpu, settings, variable, expected
):
    env = driver_settings(build_driver(tmp_path), **gpu) if gpu else {"CUDA_VISIBLE_DEVICES": ""}
    ask = "from pathlib import Path; from daliforge.builder.local.choice import choose_build\n"
    ask += f"it = choose_build(Path(), {settings}, editable=True).variant\n"
    ask += "print((it.platform, it.arch))"
    done = run(
        sys.executable, "-c", ask, cwd=small_project, env={**env, "DALIFORGE_VARIANT": variable}
    )
    assert done.stdout == f"{expected}\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"varient": "cuda12"}, "Did you mean 'variant'"),
        ({"variant": "cuda14"}, "matches no variant"),
        ({"build-type": "fast"}, "Debug"),
        ({"sanitize": "address"}, "only in an editable install"),
    ],
)
def test_a_wrong_setting_is_named(small_project, monkeypatch, settings, message):
    monkeypatch.chdir(small_project)
    with pytest.raises(UsageError, match=message):
        choose_build(Path(), settings)


def test_a_free_threaded_python_is_refused_before_anything_is_built(small_project, monkeypatch):
    monkeypatch.chdir(small_project)
    monkeypatch.setattr(sys, "abiflags", "t")
    with pytest.raises(UsageError, match="This Python is free-threaded"):
        choose_build(Path(), {})
