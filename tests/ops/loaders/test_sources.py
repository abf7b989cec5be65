"""Folders are listed as timm lists them, and shards as the tools write them."""

import json
import pickle
import tarfile
from types import SimpleNamespace

import pytest
import timm.data
import torch
from made_up import RAW, numbered, numbers, write, write_numbered, write_shard
from torchvision.datasets import FakeData, ImageFolder

from daliforge_ops.timm import DatasetError, UnsupportedError, create_dataset, create_loader


def labelled(first, last, label=lambda number: ("cls", b"%d\n" % (number % 3))):
    members = {}
    for number in range(first, last):
        extension, content = label(number)
        members |= {f"{number:05}.png": numbered(number), f"{number:05}.{extension}": content}
    return members


def evaluate(dataset):
    batches = list(create_loader(dataset, 16, 4, **RAW))
    return numbers(batches), [label for _, labels in batches for label in labels.tolist()]


@pytest.mark.parametrize("class_map", [None, "map.txt"])
def test_classes_and_order_are_timms(tmp_path, class_map):
    folders = (
        "Zebra",
        "apple",
        "class10",
        "class2",
        "class2b",
        "class2/inner",
        "a b",
        "7",
        "é",
        "",
    )
    for folder in folders:
        for name in ("x10.png", "x9.PNG", "X1.jpeg", "x.jpg", "002.jpg", "1_3.jpg", "no.gif"):
            write(tmp_path / "val" / folder / name, b"")
    (tmp_path / "val" / "empty").mkdir()
    write(tmp_path / "val" / "map.txt", b"class10\r\nunused\r\napple\r\n")
    theirs = timm.data.create_dataset("", str(tmp_path), class_map=class_map).reader
    ours = create_dataset("", tmp_path, class_map=class_map)
    assert ours.class_to_idx == theirs.class_to_idx
    assert list(zip(ours.paths, ours.labels.tolist(), strict=True)) == theirs.samples
    for form in ({}, {"basename": True}, {"absolute": True}):
        assert ours.filenames(**form) == theirs.filenames(**form)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_class_map_saved_on_windows_loses_no_class(folder, tmp_path, encoding):
    class_map = write(tmp_path / "map.txt", "class3\r\nclass1 \r\n\r\n".encode(encoding))
    assert create_dataset("", folder, class_map=str(class_map)).class_to_idx == {
        "class3": 0,
        "class1": 1,
    }


def test_other_libraries_data_sets_are_taken(folder):
    everything = (list(range(50)), [number // 10 for number in range(50)])
    assert evaluate(timm.data.create_dataset("", str(folder))) == everything
    shifted = ImageFolder(folder, target_transform=lambda label: label + 5)
    assert evaluate(torch.utils.data.Subset(shifted, [42, 3])) == ([42, 3], [9, 5])


def test_timms_own_shard_data_set_keeps_its_labels(tmp_path, monkeypatch):
    webdataset = SimpleNamespace(gopen=open)  # All that timm needs of it to list the shards.
    monkeypatch.setattr("timm.data.readers.reader_wds.wds", webdataset)
    fields = labelled(0, 4, lambda n: ("json", json.dumps({"alt": n + 10, "id": n + 20}).encode()))
    write_shard(tmp_path / "0.tar", labelled(0, 4) | fields)
    split = {"name": "", "filenames": ["0.tar"], "shard_lengths": [4], "num_samples": 4}
    splits = {"plain": split, "other": {**split, "alt_label": "alt"}}
    write(tmp_path / "_info.json", json.dumps({"splits": splits}).encode())

    def labels(split, **options):
        return evaluate(timm.data.create_dataset("wds/x", str(tmp_path), split, **options))[1]

    assert labels("plain") == [0, 1, 2, 0]
    assert labels("other") == [10, 11, 12, 13]
    assert labels("other", target_key="id") == [20, 21, 22, 23]
    with pytest.raises(UnsupportedError, match=r"num_samples=2.*all 4"):
        labels("plain", num_samples=2)
    (tmp_path / "_info.json").unlink()
    monkeypatch.setattr("timm.data.readers.reader_wds.expand_urls", lambda name: [name])
    assert labels("0.tar", num_samples=4, is_training=True, batch_size=2) == [0, 1, 2, 0]


def test_data_sets_that_are_more_than_a_list_of_files_are_refused(folder):
    class Custom(ImageFolder):
        def __getitem__(self, index):
            return None

    gray = timm.data.create_dataset("", str(folder), input_img_mode="L")
    cases = {"FakeData": FakeData(), "Custom": Custom(folder), "input_img_mode": gray, "list": []}
    cases["dataset.loader"] = ImageFolder(folder, loader=open)
    for name, dataset in cases.items():
        with pytest.raises(UnsupportedError, match=name):
            create_loader(dataset, 16, 4, **RAW)
    with pytest.raises(UnsupportedError, match="hfds/x"):
        create_dataset("hfds/x", folder)


def test_an_absent_or_empty_data_set_is_named(tmp_path):
    with pytest.raises(DatasetError, match="nowhere does not exist"):
        create_dataset("", tmp_path / "nowhere")
    with pytest.raises(DatasetError, match="holds no"):
        create_dataset("", tmp_path)


def test_shards_are_indexed_in_the_cache_and_again_when_they_change(tmp_path, cache):
    write_shard(tmp_path / "2.tar", labelled(0, 5))
    write_shard(tmp_path / "10.tar", labelled(5, 9))
    assert evaluate(tmp_path) == (list(range(9)), [number % 3 for number in range(9)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10.tar", "2.tar"]
    indexes = {path: path.stat().st_mtime_ns for path in cache.rglob("*.json")}
    assert len(indexes) == 2

    assert len(create_dataset("wds/", tmp_path)) == 9
    assert indexes == {path: path.stat().st_mtime_ns for path in cache.rglob("*.json")}
    for path in indexes:
        path.write_text("{cut")
    write_shard(tmp_path / "10.tar", labelled(5, 12))
    assert evaluate(tmp_path)[0] == list(range(12))


def test_shards_are_shuffled_across_each_other(tmp_path):
    for shard in range(4):
        write_shard(tmp_path / f"{shard}.tar", labelled(10 * shard, 10 * shard + 10))
    loader = create_loader(tmp_path, 16, 10, is_training=True, color_jitter=None, seed=0, **RAW)
    seen = numbers(loader)
    assert sorted(seen) == list(range(40))
    assert len({number // 10 for number in seen[:10]}) > 2


def test_a_curated_shard_has_its_labels_in_json(tmp_path):
    def label(number):
        return "json", json.dumps({"kind": ["dog", "cat"][number % 2], "id": number}).encode()

    write_shard(tmp_path / "00000.tar", {**labelled(0, 4, label), "00000.txt": b"a caption"})
    write(tmp_path / "00000.parquet", b"")
    with pytest.raises(DatasetError, match=r"Sample 00000 of .*target_key"):
        create_dataset("", tmp_path)
    assert evaluate(create_dataset("", tmp_path, target_key="kind"))[1] == [1, 0, 1, 0]
    assert evaluate(create_dataset("", tmp_path, target_key="id"))[1] == [0, 1, 2, 3]
    assert evaluate(create_dataset("", tmp_path, target_key=""))[1] == [-1] * 4
    mapped = create_dataset("", tmp_path, target_key="kind", class_map={"cat": 7})
    assert evaluate(mapped) == ([1, 3], [7, 7])


def test_a_split_chooses_its_shards(tmp_path):
    for name, count in {"x-train-08": 1, "x-train-09": 2, "x-train-10": 4, "x-val-0": 8}.items():
        write_shard(tmp_path / f"{name}.tar", labelled(0, count))
    write(tmp_path / "_info.json", b'{"splits": {"tiny": {"filenames": ["x-train-08.tar"]}}}')
    splits = {"train": 7, "validation": 8, "x-train-{09..10}.tar|6": 6, "tiny": 1}
    assert {split: len(create_dataset("wds/x", tmp_path, split)) for split in splits} == splits
    with pytest.raises(DatasetError, match="none of 'test'"):
        create_dataset("wds/x", tmp_path, "test")
    with pytest.raises(DatasetError, match=r"x-train-11\.tar"):
        create_dataset("wds/x", tmp_path, "x-train-{10..11}.tar")


@pytest.mark.parametrize("kept", [0, 700, 2560, 3072])
def test_a_cut_shard_is_refused(tmp_path, kept):
    shard = write_shard(tmp_path / "0.tar", labelled(0, 4))
    shard.write_bytes(shard.read_bytes()[:kept])
    with pytest.raises(DatasetError, match=r"0\.tar is not a whole"):
        create_dataset("", tmp_path)


@pytest.mark.parametrize("fault", ["joined", "damaged header"])
def test_a_shard_that_tarfile_would_read_in_part_is_refused(tmp_path, fault):
    shard = write_shard(tmp_path / "0.tar", labelled(0, 4))
    content = shard.read_bytes()
    with tarfile.open(shard) as archive:
        header = archive.getmember("00002.png").offset
    damaged = content[:header] + b"x" * 512 + content[header + 512 :]
    shard.write_bytes(content * 2 if fault == "joined" else damaged)
    with pytest.raises(DatasetError, match=r"0\.tar is not a whole.*damaged, or joined"):
        create_dataset("", tmp_path)


def test_samples_of_one_name_in_a_merged_shard_are_all_kept(tmp_path):
    shard = write_shard(tmp_path / "0.tar", labelled(0, 2))
    other = write_shard(tmp_path / "other", {"00000.png": numbered(5), "00000.cls": b"9"})
    with tarfile.open(shard, "a") as merged, tarfile.open(other) as source:
        for member in source:
            merged.addfile(member, source.extractfile(member))
    assert evaluate(tmp_path) == ([0, 1, 5], [0, 1, 9])


def test_whole_labels_with_a_decimal_point_keep_their_value(tmp_path):
    write_shard(tmp_path / "0.tar", labelled(3, 5, lambda number: ("cls", b"%d.0" % number)))
    assert evaluate(tmp_path) == ([3, 4], [3, 4])


def test_a_split_left_with_no_samples_says_why(tmp_path, folder):
    write_shard(tmp_path / "0.tar", labelled(0, 2, lambda _: ("cls", b"-1")))
    with pytest.raises(DatasetError, match=r"is negative.*target_key"):
        create_dataset("", tmp_path)
    with pytest.raises(DatasetError, match="has no samples"):
        evaluate(torch.utils.data.Subset(create_dataset("", folder), []))


def test_an_info_file_that_names_no_shards_is_passed_over(tmp_path):
    write_shard(tmp_path / "shards" / "0.tar", labelled(0, 2))
    write(tmp_path / "shards" / "_info.json", b'{"splits": {"validation": {"num_samples": 2}}}')
    assert evaluate(tmp_path / "shards")[0] == [0, 1]
    write(tmp_path / "flat" / "7.png", numbered(7))
    write(tmp_path / "flat" / "info.json", b"[]")
    assert evaluate(tmp_path / "flat")[0] == [7]


def test_any_plain_name_is_a_folder_as_in_timm_and_wds_chooses_the_shards(tmp_path):
    write_shard(write_numbered(tmp_path, 3) / "0.tar", labelled(0, 5))
    names = {"imagenet": 3, "ImageFolder": 3, "wds/imagenet": 5}
    assert {name: len(create_dataset(name, tmp_path)) for name in names} == names
    assert len(create_dataset("wds/", tmp_path, target_format="indices", repeats=0)) == 5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("split", "train[:10%]"),
        ("split", "train+val"),
        ("target_key", "kind"),
        ("target_format", "multihot"),
    ],
)
def test_an_argument_that_a_folder_cannot_honour_is_refused(folder, name, value):
    with pytest.raises(UnsupportedError, match=f"{name}=") as caught:
        create_dataset("", folder, **{name: value})
    sent = pickle.loads(pickle.dumps(caught.value))
    assert (type(sent), str(sent)) == (UnsupportedError, str(caught.value))


def test_links_are_followed_but_not_in_circles(tmp_path):
    write_numbered(tmp_path, 12)
    (tmp_path / "class0" / "again").symlink_to(tmp_path / "class1")
    assert len(create_dataset("", tmp_path)) == 14
    (tmp_path / "class1" / "back").symlink_to(tmp_path / "class0")
    with pytest.raises(DatasetError, match=r"(again|back) leads back to"):
        create_dataset("", tmp_path)
