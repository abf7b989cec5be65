"""An index over time: yanks, deleted files, permissions and kills."""

import json
import os
import stat
import sys

import pytest
from stand_in_indexes import small_native, small_wheel
from support import Env, daliforge, run

from daliforge.errors import DaliforgeError, UsageError
from daliforge.release.index.update import add_to_index
from daliforge.release.index.yank import yank
from daliforge.runtime.install.index_client import parse_page

REASON = 'wrong "colours" <b> & 颜色'


@pytest.fixture
def out(tmp_path, monkeypatch):
    """ops 0.9 and 1.0, a native wheel of 1.0, and a project that is only named like one."""
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path / "cache"))
    wheels = [small_wheel(tmp_path, "ops", version) for version in ("0.9", "1.0")]
    wheels += [small_native(tmp_path, "ops"), small_wheel(tmp_path, "ops_tools")]
    add_to_index(wheels, tmp_path / "out")
    return tmp_path / "out"


def yanks(out, project):
    """By version, on which both pages must agree."""
    texts = ((out / "simple" / project / f"index.{form}").read_text() for form in ("html", "json"))
    html, document = ({one.name.version: one.yanked for one in parse_page(t, "")} for t in texts)
    assert html == document
    return html


@pytest.mark.slow
def test_installers_pass_over_a_yanked_release_until_it_is_restored(out, tmp_path):
    def pip(requirement):
        options = ("--isolated", "--dry-run", "--index-url", (out / "simple").as_uri())
        done = run(sys.executable, "-m", "pip", "install", *options, requirement)
        return done.stdout + done.stderr

    assert "Yanked 2 wheels" in daliforge("yank", out, "Ops==1.0", "--reason", REASON).stdout
    add_to_index([small_wheel(tmp_path, "ops"), small_native(tmp_path, "ops")], out)
    assert yanks(out, "ops") == {"0.9": None, "1.0": REASON}
    assert yanks(out, "ops-cuda12") == {"1.0+dali.2.4.0": REASON}
    assert yanks(out, "ops-tools") == {"1.0": None}
    assert REASON in pip("ops==1.0")
    env = Env.create(tmp_path / "env")
    env.install("--no-cache", "--default-index", out / "simple", "ops")
    assert list(env.root.rglob("ops-0.9.dist-info"))
    daliforge("yank", out / "simple", "ops==1.0", "--undo")
    assert yanks(out, "ops") == {"0.9": None, "1.0": None}
    assert yanks(out, "ops-cuda12") == {"1.0+dali.2.4.0": None}


@pytest.mark.parametrize(
    ("page", "old", "new", "reason", "lost"),
    [
        ("index.html", "<a ", "<a data-yanked ", "", None),
        ("index.html", "<a ", "<a data-yanked='why' ", "why", "index.json"),
        ("index.json", '"url"', '"yanked": true, "url"', "", None),
    ],
)
def test_a_yank_by_hand_survives(page, old, new, reason, lost, out, tmp_path):
    path = out / "simple/ops" / page
    path.write_text(path.read_text().replace(old, new, 1))
    if lost:
        path.with_name(lost).unlink()
    add_to_index([small_wheel(tmp_path, "ops", "1.1")], out)
    assert yanks(out, "ops") == {"0.9": reason, "1.0": None, "1.1": None}


@pytest.mark.parametrize(
    ("index", "wanted", "message"),
    [
        ("out", "ops", "names no version"),
        ("out", "ops 1.0", "is not a requirement"),
        ("out", "ops==2", "It has ops 0.9, 1.0"),
        ("out", "opps==1.0", "It has no project opps"),
        ("out/simple/ops", "ops==1.0", "is not an index"),
        ("https://index.invalid/simple", "ops==1.0", "the server's own way"),
    ],
)
def test_a_mistaken_yank_changes_nothing(index, wanted, message, out, monkeypatch):
    monkeypatch.chdir(out.parent)
    with pytest.raises(UsageError, match=message):
        yank(index, wanted, "why")
    assert yanks(out, "ops") == {"0.9": None, "1.0": None}


def test_a_yank_needs_a_reason(out):
    assert "--reason is missing" in daliforge("yank", out, "ops==1.0", status=2).stderr


def test_a_deleted_file_leaves_the_pages_but_keeps_its_name(out, tmp_path):
    for path in [*out.glob("simple/ops/*0.9*.whl"), *out.glob("simple/ops-tools/*.whl")]:
        path.unlink()
    said = []
    add_to_index([small_wheel(tmp_path, "unrelated")], out, said.append)
    assert "ops-0.9-py3-none-any.whl was deleted, and is no longer listed" in said
    assert yanks(out, "ops") == {"1.0": None}
    assert not list(out.rglob("*0.9*"))
    assert "ops-tools" not in (out / "simple/index.html").read_text()
    with pytest.raises(DaliforgeError, match="different bytes"):
        add_to_index([small_wheel(tmp_path, "ops", "0.9", "rebuilt")], out)
    add_to_index([small_wheel(tmp_path, "ops", "0.9")], out)
    assert yanks(out, "ops") == {"0.9": None, "1.0": None}
    assert "_removed" not in json.loads((out / "simple/ops/index.json").read_text())


def test_permissions_are_kept_whatever_the_umask_and_a_private_index_is_named(out, tmp_path):
    def modes():
        return {stat.filemode(path.stat().st_mode) for path in (out / "simple").rglob("*")}

    run("chmod", "-R", "ug=rwX,o=rX", out)
    before, said = modes(), []
    wheels = [small_wheel(tmp_path, "ops", "1.1"), small_wheel(tmp_path, "new")]
    umask = os.umask(0o077)
    try:
        add_to_index(wheels, out, said.append)
        yank(str(out), "ops==1.0", "why")
        assert (modes(), said) == (before, [])
        add_to_index(wheels, tmp_path / "private", said.append)
    finally:
        os.umask(umask)
    assert "only its owner can read" in said[0]


def test_a_kill_at_any_write_is_fixed_by_running_it_again(out, tmp_path):
    def state(index):
        files = (path for path in (index / "simple").rglob("*") if path.is_file())
        return {path.relative_to(index): path.read_bytes() for path in files}

    wheels = [small_wheel(tmp_path, "ops"), small_native(tmp_path, "ops")]
    add_to_index(wheels, tmp_path / "whole")
    for step in range(10):
        if not (child := os.fork()):
            left = iter(range(step))
            sys.addaudithook(
                lambda event, _, left=left: (
                    event == "os.rename" and next(left, None) is None and os._exit(9)
                )
            )
            try:
                add_to_index(wheels, tmp_path / f"{step}")
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        add_to_index(wheels, tmp_path / f"{step}")
        assert state(tmp_path / f"{step}") == state(tmp_path / "whole")
