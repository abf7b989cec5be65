"""The index lists what tarfile lists, and processes share the making of it."""

import contextlib
import io
import json
import multiprocessing
import os
import subprocess
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import write, write_shard

from daliforge_ops.loading.datasets import indexing, tar_members
from daliforge_ops.loading.datasets.index_cache import StoredIndex
from daliforge_ops.loading.datasets.index_workers import Worker
from daliforge_ops.loading.datasets.overlap import IN_FLIGHT
from daliforge_ops.loading.datasets.shard_file import ShardFile
from daliforge_ops.loading.datasets.shard_index import Keys
from daliforge_ops.timm import DatasetError, create_dataset

FORK = multiprocessing.get_context("fork")


def ours(content):
    with tempfile.TemporaryFile() as opened:
        opened.write(content)
        opened.flush()
        file = ShardFile(Path("x.tar"), opened.fileno(), 1 << 30, lambda _: None)
        with contextlib.suppress(tarfile.TarError):
            return [(*one[:3], tar_members.is_file(one)) for one in tar_members.members(file)]


def tarfiles(content):
    """None unless an end-of-archive mark, and only zeros, follow the last member."""
    with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(content)) as tar:
        found = [(m.name, m.offset_data, m.size, m.isfile()) for m in tar if not m.isdir()]
        if len(content) >= tar.offset + 512 and not any(content[tar.offset :]):
            return found
    return None


NAMES = st.lists(
    st.sampled_from(["a", ".jpg", "/", "é", "\udcff", "\n", "=", " ", "x" * 49, "d" * 90 + "/"]),
    min_size=1,
    max_size=5,
).map("".join)
KINDS = [tarfile.REGTYPE] * 6 + [b"\0", b"1", b"2", b"5", b"6", b"7", b"V"]
EXTRAS = [{}, {}, {"comment": "a\n9 path=b"}, {"path": "p/"}, {"hdrcharset": "BINARY"}]


@st.composite
def archives(draw):
    content = b""
    for name in draw(st.lists(NAMES, max_size=5)):
        member = tarfile.TarInfo(name)
        member.type, member.linkname = draw(st.sampled_from(KINDS)), draw(st.just("") | NAMES)
        member.uid, member.mtime = draw(st.sampled_from([(0, 0), (1000, 1.5), (1 << 30, -1)]))
        member.pax_headers = dict(draw(st.sampled_from(EXTRAS)))
        if member.isfile():
            member.size = draw(st.sampled_from([0, 1, 512, 7000, 40000]))
        if draw(st.integers(0, 9)) == 9:
            member.pax_headers["size"] = str(member.size)
        if draw(st.integers(0, 9)) == 9:
            content += tarfile.TarInfo.create_pax_global_header(draw(st.sampled_from(EXTRAS)))
        with contextlib.suppress(ValueError):  # The ustar format has no room for it.
            header = member.tobuf(draw(st.sampled_from([0, 1, 2])))
            content += header + b"x" * member.size + bytes(-member.size % 512)
    return content + bytes(1024)


@settings(max_examples=150, deadline=None, database=None)
@given(archives(), st.randoms(use_true_random=True))
def test_members_are_tarfiles_also_when_cut_or_changed(content, random):
    assert ours(content) == tarfiles(content)
    cut = content[: random.randrange(len(content))]
    assert ours(cut) == tarfiles(cut)
    blocks = [at for at in range(0, len(content), 512) if content[at : at + 512] != b"x" * 512]
    for _ in range(4):
        changed, at = bytearray(content), random.choice(blocks)
        where = random.choice([*range(32), *range(99, 157), *range(329, 347)])
        changed[at + where] = random.choice(b"\0 1789xL\n=\x80")
        if changed[at + 257 : at + 262] == b"ustar" and random.random() < 0.7:
            checksum, _ = tarfile.calc_chksums(changed[at : at + 512])
            changed[at + 148 : at + 156] = b"%06o\0 " % checksum
        if changed[at + 124] != 0x80:  # tarfile would allocate what such a size claims.
            assert ours(changed) == tarfiles(changed)


@pytest.mark.parametrize("form", ["gnu", "oldgnu", "posix", "ustar", "v7"])
def test_gnu_tars_formats_give_their_samples_with_linked_labels(tmp_path, form):
    folder = tmp_path / "files" / ("d" * (20 if form == "v7" else 90))
    for number in range(4):
        write(folder / f"sämple{number}.jpg", b"image %d" % number)
    write(folder / "sämple0.cls", b"7\n")
    (folder / "sämple1.cls").symlink_to("sämple0.cls")
    write(folder / "sämple2.cls", b"8")
    os.link(write(tmp_path / "files" / ".nine", b"9"), folder / "sämple3.cls")
    os.truncate(write(folder / "sämple0.bin", b"1"), 1 << 20)
    sparse = [] if form in ("ustar", "v7") else ["--sparse"]
    command = ["tar", f"--format={form}", "--sort=name", *sparse, "-cf", "../0.tar", "."]
    subprocess.run(command, cwd=folder.parent, check=True)
    content = (tmp_path / "0.tar").read_bytes()
    assert ours(content) == tarfiles(content)
    samples = create_dataset("wds/", tmp_path)
    assert samples.labels.tolist() == [7, 7, 8, 9]
    assert [samples.read(n) for n in range(4)] == [b"image %d" % n for n in range(4)]


@pytest.mark.parametrize("target", ["a.cls", "absent"])
def test_a_label_that_links_to_nothing_is_named(tmp_path, target):
    with tarfile.open(write_shard(tmp_path / "0.tar", {"a.jpg": b"x"}), "a") as archive:
        link = tarfile.TarInfo("a.cls")
        link.type, link.linkname = tarfile.SYMTYPE, target
        archive.addfile(link)
    with pytest.raises(DatasetError, match=r"Sample a of .*0\.tar has neither"):
        create_dataset("", tmp_path)


def test_a_damaged_tar_file_inside_another_is_refused(tmp_path):
    inner = write_shard(tmp_path / "cat", {"a.jpg": b"x", "b.jpg": b"x"}).read_bytes()
    outer = write_shard(tmp_path / "all.tar", {"cat.tar": inner.replace(b"b.jpg", b"c.jpg")})
    with pytest.raises(DatasetError, match=r"all\.tar is not a whole.*damaged"):
        create_dataset("", outer)


def write_shards(folder, count, each=1, image=b"x"):
    for shard in range(count):
        numbers = range(shard * each, (shard + 1) * each)
        pairs = [{f"{n}.cls": b"%d" % n, f"{n}.jpg": image} for n in numbers]
        write_shard(folder / f"{shard}.tar", {k: v for pair in pairs for k, v in pair.items()})
    return folder


@pytest.mark.parametrize(("image_bytes", "most_reads"), [(50_000, 110), (2_000, 15)])
def test_an_image_costs_at_most_one_read(tmp_path, monkeypatch, image_bytes, most_reads):
    write_shards(tmp_path, 1, 100, bytes(image_bytes))
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *what: sizes.append(what[1]) or pread(*what))
    assert len(indexing.indexes_of([tmp_path / "0.tar"], Keys())[tmp_path / "0.tar"].labels) == 100
    assert 0 < len(sizes) <= most_reads and sum(sizes) < 100 * 10_000


def test_worker_processes_give_the_index_or_the_error_and_then_end(tmp_path, monkeypatch):
    workers = []
    monkeypatch.setattr(indexing, "Worker", lambda: workers.append(Worker()) or workers[-1])
    monkeypatch.setattr(indexing, "BYTES_FOR_A_WORKER", 2 * tarfile.RECORDSIZE)
    assert create_dataset("", write_shards(tmp_path, 4)).labels.tolist() == [0, 1, 2, 3]
    assert len(workers) == 2
    for name in ("1.tar", "2.tar"):
        write(tmp_path / name, b"x" * tarfile.RECORDSIZE)
    with pytest.raises(DatasetError, match=r"1\.tar is not a whole"):
        create_dataset("", tmp_path)
    assert [worker._process.returncode is None for worker in workers] == [False] * 3

    monkeypatch.setattr(indexing, "Worker", lambda: (worker := Worker()).kill() or worker)
    with pytest.raises(DatasetError, match=r"indexing .*1\.tar ended with the status -9"):
        create_dataset("", tmp_path)


@pytest.mark.parametrize("cache_is", ["writable", "unwritable"])
def test_ranks_index_each_shard_once_and_take_over_from_a_killed_one(
    tmp_path, monkeypatch, caplog, cache_is
):
    folder, made = write_shards(tmp_path / "data", 6), tmp_path / "made"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if cache_is == "unwritable":
        monkeypatch.setenv("DALIFORGE_CACHE", str(write(tmp_path / "a file", b"")))
    make_index, has_claimed = indexing.make_index, FORK.Event()

    def noting(job, report):
        with made.open("a") as notes:
            notes.write(f"{job.shard.stem}\n")
        return make_index(job, report)

    def stuck():
        with StoredIndex(folder / "2.tar", Keys()).claimed():
            has_claimed.set()
            time.sleep(60)

    def rank():
        assert create_dataset("", folder).labels.tolist() == list(range(6))

    def kill_when_it_is_waited_for(record):
        if "waiting for 1 from other processes" in record.getMessage() and victim.is_alive():
            assert "2" not in made.read_text()
            victim.kill()
            victim.join()
        return True

    monkeypatch.setattr(indexing, "make_index", noting)
    victim, *others = (FORK.Process(target=one, daemon=True) for one in (stuck, rank, rank))
    victim.start()
    assert has_claimed.wait(60)
    for other in others:
        other.start()
    monkeypatch.setattr(indexing, "QUIET_SECONDS", 0)
    monkeypatch.setattr(indexing._log, "filters", [kill_when_it_is_waited_for])
    rank()
    for other in others:
        other.join()
    assert [other.exitcode for other in others] == [0, 0]
    assert sorted(made.read_text().split()) == list("012345")
    assert f"new shard(s) in {folder}: done in" in caplog.text


def test_indexes_under_tmpdir_are_used_only_if_no_other_user_can_write_them(
    tmp_path, monkeypatch, caplog
):
    folder = write_shards(tmp_path / "data", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("DALIFORGE_CACHE", str(write(tmp_path / "a file", b"")))
    create_dataset("", folder)
    (index,) = tmp_path.glob("daliforge-shards-*/*")
    assert f"so they are in {index.parent}." in caplog.text
    index.write_text(json.dumps(json.loads(index.read_text()) | {"samples": [[0, 1, "5"]]}))
    assert create_dataset("", folder).labels.tolist() == [5]
    index.parent.chmod(0o777)
    assert create_dataset("", folder).labels.tolist() == [0]
    assert "so every process makes them again" in caplog.text


def test_folders_on_slow_storage_are_listed_several_at_once(tmp_path, monkeypatch):
    for number in range(2 * IN_FLIGHT):
        write(tmp_path / f"class{number}" / "a.png", b"")
    expected, scandir, threads = create_dataset("", tmp_path), os.scandir, set()

    def slowly(path):
        threads.add(threading.get_ident())
        time.sleep(0.03)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", slowly)
    samples = create_dataset("", tmp_path)
    assert (samples.paths, samples.class_to_idx) == (expected.paths, expected.class_to_idx)
    assert len(threads) > 2
