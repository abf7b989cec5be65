"""Whichever step of `install` fails, the packages that worked are in place afterwards."""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from stand_in_indexes import serving
from stand_in_nodes import CODEC, dali_wheel, native_wheel, wheel
from support import run

from daliforge.release.index.update import add_to_index

pytestmark = pytest.mark.slow
# Each call of uv or pip goes through this. From call number STEP on, DEED follows its work.
SABOTEUR = """#!/bin/sh
{real} "$@" || exit
case "$*" in *"config list"*) exit;; esac
echo "$*" >> '{calls}'
if [ "$(wc -l < '{calls}')" -ge "$STEP" ]; then eval "$DEED"; fi
"""


@pytest.fixture
def working(node, tmp_path):
    """The node runs CUDA 12. The DALI for CUDA 13 also replaces a library that has a script."""
    old = {
        "six.py": "old = 1",
        "six-1.0.dist-info/entry_points.txt": "[console_scripts]\nsix=six:a",
    }
    node.start_with(12)
    node.env.install("--no-cache", wheel(tmp_path, "six", "1.0", old))
    (node.packages / "nvidia/dali").chmod(0o750)
    node.dalis[13] = dali_wheel(node.wheels, 13, requires=["six>=2"])
    node.native(13)
    wheel(node.wheels, "six", "2.0", {"six.py": "new = 2", "seven/__init__.py": ""})
    shutil.rmtree(node.site)
    add_to_index(sorted(node.wheels.glob("*.whl")), node.site)
    assert node.variant == "cuda12-dali2.4.0"
    return node


def sabotaged(node, step, deed, *arguments, **settings):
    """The output of an `install`, and the installer's commands in it."""
    script, calls = node.temporary.with_name("saboteur"), node.temporary.with_name("calls")
    real = Path(sys.executable).with_name("uv")
    if (node.packages / "pip").exists():
        real = f"REAL=1 {node.env.python} -m pip"
        (node.packages / "saboteur.pth").write_text(
            "import os, sys; sys.orig_argv[1:3] == ['-m', 'pip'] and not os.getenv('REAL') and "
            f"os.execv('{script}', ['saboteur', *sys.orig_argv[3:]])\n"
        )
    script.write_text(SABOTEUR.format(real=real, calls=calls))
    script.chmod(0o755)
    calls.write_text("")
    settings |= {"UV": script, "STEP": str(step), "DEED": deed}
    output = node.install(*arguments, **{"status": None, **settings})
    (node.packages / "saboteur.pth").unlink(missing_ok=True)
    return output, calls.read_text().splitlines()


@pytest.mark.parametrize(
    ("node", "deed"),
    [
        ("pip", "exit 1"),
        ("uv", "exit 1"),
        *(("uv", f"kill -{name} $PPID; exec sleep 60") for name in ("INT", "TERM", "HUP")),
    ],
    indirect=["node"],
)
def test_a_failure_or_a_signal_at_any_step_changes_nothing(working, deed):
    (working.packages / "signals.pth").write_text(  # A background job inherits them as ignored.
        "import signal as s; s.signal(s.SIGINT, s.default_int_handler); "
        "s.signal(s.SIGHUP, s.SIG_DFL)\n"
    )
    before = working.files()
    for step in itertools.count(1):
        output, calls = sabotaged(working, step, deed, PIP_COMPILE="1")
        if len(calls) < step:
            break
        assert working.files() == before, calls[-1]
        assert ("back in place" in output) == any("uninstall" in call for call in calls)
        assert not any(working.temporary.iterdir())
    assert step > 5
    assert working.variant == "cuda13-dali2.4.0"


@pytest.mark.parametrize("node", ["uv", "oldest pip", "pip"], indirect=True)
def test_a_setting_that_forbids_it_is_found_before_anything_is_removed(node, tmp_path):
    node.start_with(13)
    older = dali_wheel(node.wheels, 13, "1.53.0")
    add_to_index([older, native_wheel(node.wheels, older)], node.site)
    (pins := tmp_path / "pins.txt").write_text("nvidia-dali-cuda130==2.4.0\n")
    (tmp_path / "pip.conf").write_text(f"[install]\nconstraint = {pins}\n")
    (tmp_path / "own.toml").write_text("[pip]\nno-binary = [':all:']\n")
    before = node.files()
    with serving(node.site) as url:
        for settings in (
            {"PIP_CONSTRAINT": pins, "UV_CONSTRAINT": pins},
            {"PIP_REQUIRE_HASHES": "1", "UV_REQUIRE_HASHES": "1"},
            {"PIP_CONFIG_FILE": tmp_path / "pip.conf", "UV_CONFIG_FILE": tmp_path / "own.toml"},
        ):
            arguments = ("--variant", "cuda13-dali1.53.0", "--index-url", f"{url}simple")
            output = node.install(*arguments, status=1, **settings)
            assert "Nothing was changed" in output
            assert "Removing" not in output
            assert node.files() == before
        node.install(*arguments, PIP_NO_BINARY=":all:")
    assert node.variant == "cuda13-dali1.53.0"


@pytest.mark.parametrize(
    ("node", "mode"), [("pip", ""), ("uv", "hardlink"), ("uv", "copy")], indirect=["node"]
)
def test_wheels_that_install_but_do_not_work_are_taken_out_again(working, mode):
    """One of them also overwrites a file that belongs to a package which stays."""
    (working.packages / "shared.py").write_text("theirs = 1")
    wheel(working.wheels, "six", "2.1", {"shared.py": "ours = 1"})
    working.native(13, commit="another")
    before = working.files()
    output = working.install(index=working.wheels, status=1, UV_LINK_MODE=mode)
    assert "would not work" in output
    assert "back in place" in output
    assert working.files() == before


def test_the_command_that_doctor_prints_does_not_lose_dali_either(node, tmp_path):
    node.env.install("--no-deps", dali_wheel(tmp_path, 12, "1.52.0"), node.native(13))
    command = json.loads(node.shim("doctor", "--json", status=1))["command"]
    before, settings = node.files(), {**node.settings, "DALIFORGE_INDEX_URL": node.site}
    run("sh", "-c", command, env={**settings, "UV_REQUIRE_HASHES": "1"}, status=1)
    assert node.files() == before
    run("sh", "-c", command, env=settings)
    assert node.variant == "cuda13-dali2.4.0"


def test_a_full_disk_is_named_and_what_was_half_written_is_removed(working, tmp_path):
    before, packages = working.files(), working.packages
    deed = f"""case "$*" in *--force-reinstall*--no-index*) case "$*" in *--dry-run*) exit;; esac
        rm {packages}/nvidia_dali_cuda130*/RECORD; mkdir {packages}/nvidia/~ali
        echo "Failed to write: No space left on device (os error 28)"; exit 2;; esac"""
    assert f"The disk is full at {packages}." in sabotaged(working, 1, deed, status=1)[0]
    assert working.files() == before

    (tmp_path / "sitecustomize.py").write_text(
        "import io, os, pathlib\n"
        "class Full(io.BytesIO):\n"
        "    def write(self, data): os.write(os.open('/dev/full', os.O_WRONLY), data)\n"
        "pathlib.Path.open = lambda path, mode='r', *rest, real=pathlib.Path.open, **named: "
        "Full() if mode == 'w+b' else real(path, mode, *rest, **named)\n"
    )
    with serving(working.site) as url:
        output = working.install(index=f"{url}simple", status=1, PYTHONPATH=tmp_path)
    assert f"The disk is full at {working.temporary}.\nFree space, or name another" in output
    assert working.files() == before


def test_after_a_kill_at_any_step_the_next_run_puts_back_the_old_packages_even_offline(working):
    before = working.files()
    for step in itertools.count(1):
        calls = sabotaged(working, step, "kill -KILL $PPID")[1]
        assert any(working.temporary.iterdir())
        is_whole = "--force-reinstall" in calls[-1] and "--dry-run" not in calls[-1]
        working.install(index=working.site / "unmounted", status=0 if is_whole else 1)
        assert not any(working.temporary.iterdir())
        if is_whole:
            break
        assert working.files() == before, calls[-1]
    assert step > 4
    assert (working.variant, (working.packages / CODEC).read_text()) == ("cuda13-dali2.4.0", "13")
    assert not list(working.packages.glob(".*undo"))


def test_a_second_run_waits_for_a_live_one_and_leaves_its_downloads(working):
    asked, go_on = threading.Event(), threading.Event()

    def hold(request):
        if "nvidia_dali" in request.path:
            asked.set()
            go_on.wait()

    with serving(working.site, hold) as url:
        arguments = ["install", "--variant", "cuda13-dali2.4.0", "--index-url", f"{url}simple"]
        start = functools.partial(
            subprocess.Popen,
            [working.env.python, "-m", "daliforge_ops", *arguments],
            env={**os.environ, **working.settings},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        first = start()
        try:
            assert asked.wait(60)
            working.install("--dry-run")
            assert list(working.temporary.glob("*/daliforge_ops_cuda13-*.whl"))
            second = start()
            assert "Waiting for another" in second.stdout.readline()
        finally:
            go_on.set()
        assert "Installed nvidia-dali-cuda130" in first.communicate()[0]
        assert "Kept nvidia-dali-cuda130" in second.communicate()[0]
