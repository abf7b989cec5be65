"""Scratch folders go with their maker, or with the next run if the maker is killed."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from daliforge.runtime.scratch import ScratchFolder

MAKE = """
import os, sys
from daliforge.runtime.scratch import ScratchFolder
folder = ScratchFolder("work-")
(folder.path / "inner").mkdir()
(folder.path / "inner" / "file").touch()
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)


def test_a_folder_goes_with_its_block_or_its_object(tmp_path):
    with ScratchFolder("work-") as folder:
        (folder.path / "file").touch()
        assert folder.path.parent == tmp_path
    ScratchFolder("work-")
    assert not any(tmp_path.iterdir())


def test_a_folder_goes_at_its_makers_exit_and_not_at_a_forks(tmp_path):
    script = "if os.fork() == 0: sys.exit()\nos.wait()\nos.stat(folder.path / 'inner' / 'file')"
    subprocess.run([sys.executable, "-c", MAKE + script], check=True)
    assert not any(tmp_path.iterdir())


def test_the_next_run_removes_a_folder_once_its_maker_is_killed(tmp_path):
    command = [sys.executable, "-c", MAKE + "print(folder.path, flush=True)\ninput()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as maker:
        theirs = Path(maker.stdout.readline().decode().strip())
        ScratchFolder("work-").cleanup()
        assert (theirs / "inner" / "file").exists()
        maker.kill()
    ScratchFolder("other-").cleanup()
    assert theirs.exists()
    ScratchFolder("work-").cleanup()
    assert not any(tmp_path.iterdir())


def test_other_folders_with_the_prefix_are_kept(tmp_path):
    (tmp_path / "work-notes").mkdir()
    with ScratchFolder("work-") as first, ScratchFolder("work-"):
        assert first.path.exists()
    assert list(tmp_path.iterdir()) == [tmp_path / "work-notes"]
