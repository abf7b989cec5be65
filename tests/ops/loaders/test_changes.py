"""Files that go away, come back or are replaced during a run, and a disk that fills up."""

import errno
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

import pytest
from made_up import (
    RAW,
    encode,
    forked,
    numbered,
    numbers,
    textured,
    write,
    write_numbered,
    write_shard,
)

from daliforge_ops.data import DataLoader, DatasetError
from daliforge_ops.timm import create_loader

GIF = encode(textured(), "GIF")


@pytest.mark.parametrize("meanwhile", [None, b"", numbered(0)[:200]], ids=["gone", "empty", "cut"])
@pytest.mark.parametrize("options", [{"shuffle": True}, {"skip_corrupt": True, "pipelines": 2}])
def test_a_file_is_used_in_the_first_epoch_after_it_comes_back(tmp_path, options, meanwhile):
    loader = DataLoader(write_numbered(tmp_path, 10), 4, seed=0, **options)
    spoilt = {number: tmp_path / "class0" / f"{number}.png" for number in range(0, 10, 2)}
    for path in spoilt.values():
        path.unlink() if meanwhile is None else path.write_bytes(meanwhile)
    assert set(numbers(loader)) == {1, 3, 5, 7, 9}
    for number, path in spoilt.items():
        path.write_bytes(numbered(number))
    assert sorted(numbers(loader)) == list(range(10))
    assert loader.corrupt_files == []


def write_version(path, label):
    members = ({f"{n}.png": numbered(n), f"{n}.cls": b"%d" % label} for n in range(8))
    return write_shard(path, {name: one for pair in members for name, one in pair.items()})


@pytest.mark.parametrize("decoder", ["dali", "daliforge"])
@pytest.mark.parametrize("how", ["in place", "renamed", "with the old time"])
def test_a_replaced_shard_is_an_error(tmp_path, how, decoder):
    shard = write_version(tmp_path / "0.tar", 1)
    before = shard.stat()
    loader = DataLoader(shard, 1, shuffle=True, decoder=decoder)
    assert len(numbers(loader)) == 8
    write_version(shard if how == "in place" else tmp_path / "new", 2).replace(shard)
    if how == "with the old time":
        os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(DatasetError, match=r"0\.tar was replaced or changed"):
        list(loader)
    assert [labels.item() for _, labels in DataLoader(shard)] == [2] * 8


def test_a_shard_with_a_new_mode_is_still_the_same(tmp_path):
    loader = DataLoader(shard := write_version(tmp_path / "0.tar", 1), 1)
    list(loader)
    shard.chmod(0o444)
    assert numbers(loader) == numbers(loader) == list(range(8))


def test_the_next_run_removes_the_temporary_pngs_of_a_killed_one(tmp_path, folder, monkeypatch):
    def run():
        list(_loader := DataLoader([(write(tmp_path / "gif.jpg", GIF), 0)], device="cpu"))
        loaded.set()
        signal.pause()

    loaded = multiprocessing.Event()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with forked(run):
        assert loaded.wait(60)
        create_loader(folder, 16, 4, **RAW)
        assert len(list(tmp_path.rglob("*.png"))) == 1
    create_loader(folder, 16, 4, **RAW)
    assert list(tmp_path.glob("daliforge-*")) == []


def test_a_full_disk_is_named(tmp_path, monkeypatch, cache, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    loader = DataLoader([(write(tmp_path / "gif.jpg", GIF), 0)], 1)
    list(loader)
    (png,) = tmp_path.rglob("*.png")
    png.unlink()
    png.with_suffix(".part").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"gif\.jpg in .*No space left.*TMPDIR") as caught:
        list(loader), list(loader), list(loader), list(loader)
    assert caught.value.errno == errno.ENOSPC

    DataLoader(shard := write_version(tmp_path / "0.tar", 1))
    (index,) = cache.rglob("*.json")
    index.unlink()
    index.symlink_to("/dev/full")
    monkeypatch.setattr(Path, "read_bytes", lambda _: b"")  # /dev/full has no end.
    assert len(DataLoader(shard)) == 8
    assert f"indexes in {index.parent} (No space left on device)" in caplog.text
