"""TFRecord files, timm's tar files of classes, and what a shard or a folder leaves out."""

import gzip
import json
import os
import tarfile

import pytest
import timm.data
import torch
from made_up import RAW, numbered, numbers, write, write_numbered, write_shard

from daliforge_ops.data import DataLoader
from daliforge_ops.timm import DatasetError, create_dataset, create_loader


def evaluate(dataset):
    batches = list(create_loader(dataset, 16, 4, **RAW))
    return numbers(batches), torch.cat([labels for _, labels in batches]).tolist()


def write_records(path, numbers):
    writer = pytest.importorskip("tfrecord.writer").TFRecordWriter(str(path))
    for number in numbers:
        features = {
            "image/encoded": (numbered(number), "byte"),
            "image/class/label": (number * 100, "int"),
            "image/class/text": ([b"dog", b"cat"][number % 2], "byte"),
            "age": (float(number - 1), "float"),
            "tags": ([number % 2, -1, 300], "int"),
        }
        writer.write(features)
    writer.close()
    return path


def test_tfrecord_files_of_another_library_load(tmp_path):
    write_records(tmp_path / "train-00000-of-00001", [9])
    write_records(tmp_path / "validation-00000-of-00002", range(3))
    write_records(tmp_path / "validation-00001-of-00002", [3])
    write(tmp_path / "validation-00000-of-00002.idx", b"0 10")
    assert evaluate(tmp_path) == ([0, 1, 2, 3], [0, 100, 200, 300])
    assert numbers(DataLoader(write_records(tmp_path / "x.tfrecords", [7, 8]), 2)) == [7, 8]
    (tmp_path / "x.tfrecords").unlink()

    def labels(key):
        return evaluate(create_dataset("", tmp_path, target_key=key))[1]

    assert labels("image/class/text") == [1, 0, 1, 0]
    assert labels("age") == [-1.0, 0.0, 1.0, 2.0]
    assert labels("tags")[:2] == [[0, -1, 300], [1, -1, 300]]
    with pytest.raises(DatasetError, match=r"no feature kind \(it has age, .*--target-key"):
        labels("kind")


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda content: b"", "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content + content[:5], "cut short"),
        (lambda content: flipped(content, 1), "damaged length"),
        (lambda content: flipped(content, len(content) - 500), "checksum"),
        (gzip.compress, "Decompress it"),
    ],
)
def test_a_cut_or_corrupted_tfrecord_file_is_refused_by_name(tmp_path, spoil, problem):
    path = write_records(tmp_path / "a.tfrecord", range(3))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(DatasetError, match=rf"a\.tfrecord is not a whole.*{problem}"):
        DataLoader(path)


@pytest.mark.parametrize("layout", ["folders", "tar of tars", "folder of tars"])
def test_tar_files_of_classes_have_timms_labels_and_order(tmp_path, layout):
    classes = {"n10": (11, 2), "n9": (3, 20), "7": (4,)}
    images = {name: {f"{n}.v1.JPEG": numbered(n) for n in own} for name, own in classes.items()}
    for name, members in images.items():
        write_shard(tmp_path / "tars" / f"c{name}.tar", members)
    inner = {tar.name: tar.read_bytes() for tar in (tmp_path / "tars").iterdir()}
    flat = {f"all/{name}/{file}": one for name in images for file, one in images[name].items()}
    root = write_shard(tmp_path / "x.tar", flat if layout == "folders" else inner)
    if layout == "folder of tars":
        root = tmp_path / "tars"
    reader = timm.data.readers.reader_image_in_tar.ReaderImageInTar(str(root))
    theirs = timm.data.ImageDataset(str(root), reader)
    expected = [
        (image.getpixel((0, 0))[0], label) for image, label in map(theirs.__getitem__, range(5))
    ]
    for dataset in (root, theirs):
        assert list(zip(*evaluate(dataset), strict=True)) == expected
    assert create_dataset("", root).class_to_idx == reader.class_name_to_idx


def test_numbered_shards_without_labels_are_not_taken_for_classes(tmp_path):
    for number in range(2):
        write_shard(tmp_path / f"part-{number}.tar", {"a.png": numbered(number)})
    with pytest.raises(DatasetError, match="target_key"):
        create_dataset("", tmp_path)


def test_samples_that_a_shard_loses_are_counted_and_named(tmp_path, cache, caplog):
    members = {"a.mask.png": numbered(99), "text.cls": b"1"}
    for number, name in enumerate(["a", "img v2.0", "a.1", "b", "negative"]):
        members |= {f"{name}.png": numbered(number), f"{name}.cls": b"%d" % (3 - number)}
    shard = write_shard(tmp_path / "0.tar", members)
    with tarfile.open(shard, "a") as archive:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.LNKTYPE, "b.png"
        archive.addfile(link)
    for _ in ("indexed", "from the cache"):
        caplog.clear()
        assert evaluate(tmp_path)[0] == [0, 3]
        lost, negative = caplog.messages
        assert lost.startswith("Left out 4 sample(s)")
        for name in ("img v2.0.png", "a.1.png", "text.cls", "link.png"):
            assert f"0.tar/{name}" in lost
        assert negative == f"Left out 1 sample(s) whose label is negative: {shard}/negative.png."

    (index,) = cache.rglob("*.json")
    index.write_text(json.dumps({"format": 1, "samples": json.loads(index.read_text())["samples"]}))
    caplog.clear()  # Such an index does not say what was left out, so it is made again.
    assert evaluate(tmp_path)[0] == [0, 3]
    assert caplog.messages == [lost, negative]


def test_images_that_a_folder_loses_are_counted_and_named(tmp_path, caplog):
    write_numbered(tmp_path, 17)
    for name in ("x.webp", "notes.txt"):
        write(tmp_path / "class0" / name, b"")
    assert len(create_dataset("", tmp_path, class_map={"class0": 0})) == 10
    other, unmapped = caplog.messages
    assert other.startswith("Left out 1 image(s)") and other.endswith("x.webp.")
    assert unmapped.startswith("Left out 7 image(s)") and unmapped.endswith("14.png and 2 more.")


def test_a_shards_labels_may_be_fractions_or_lists(tmp_path):
    members = {}
    for n in range(3):
        fields = {"score": n - 0.5 * n * n, "tags": [n % 2, 1], "ragged": [1] * n}
        members |= {f"{n}.png": numbered(n), f"{n}.json": json.dumps(fields).encode()}
    write_shard(tmp_path / "0.tar", members)
    assert evaluate(create_dataset("", tmp_path, target_key="score"))[1] == [0, 0.5, 0]
    assert evaluate(create_dataset("", tmp_path, target_key="tags"))[1] == [[0, 1], [1, 1], [0, 1]]
    with pytest.raises(DatasetError, match="lists of numbers of one length"):
        create_dataset("", tmp_path, target_key="ragged")


def test_no_home_folder_is_needed_when_the_cache_is_named(tmp_path, monkeypatch):
    write_shard(tmp_path / "0.tar", {"a.png": numbered(0), "a.cls": b"0"})
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 987654)
    assert len(create_dataset("", tmp_path)) == 1
    monkeypatch.delenv("DALIFORGE_CACHE")
    with pytest.raises(DatasetError, match=r"no home folder.*DALIFORGE_CACHE"):
        create_dataset("", tmp_path)
