"""A class has the same number in every split."""

import json

import pytest
import torch
from made_up import RAW, numbered, write, write_shard
from torchvision.datasets import ImageFolder

from daliforge_ops.convnets import get_dali_val_loader
from daliforge_ops.data import DataLoader
from daliforge_ops.timm import DatasetError, UnsupportedError, create_dataset, create_loader

TRAIN, VAL = ("ant", "bee", "cat"), ("bee", "cat")


def folder(root, classes):
    for name in classes:
        write(root / name / "0.png", numbered(0))
    return root


def shard(path, labels):
    pairs = ({f"{n}.png": numbered(n), f"{n}.cls": one.encode()} for n, one in enumerate(labels))
    return write_shard(path, {name: content for pair in pairs for name, content in pair.items()})


def class_tar(path, classes):
    return write_shard(path, {f"./{name}/0.png": numbered(0) for name in classes})


def labels(loader):
    return torch.cat([labels for _, labels in loader]).tolist()


@pytest.mark.parametrize(
    ("make", "train", "val"),
    [
        (folder, "train", "val"),
        (folder, "Training", "Testing"),
        (folder, "train2017", "val2017"),
        (folder, "train", "holdout"),
        (shard, "x-train-0.tar", "x-val-0.tar"),
        (shard, "train/0.tar", "validation/0.tar"),
        (class_tar, "train.tar", "test.tar"),
    ],
)
def test_the_training_split_numbers_the_classes(tmp_path, caplog, make, train, val):
    assert labels(DataLoader(make(tmp_path / val, VAL))) == [0, 1]
    assert labels(DataLoader(make(tmp_path / train, TRAIN))) == [0, 1, 2]
    assert not caplog.text
    assert labels(DataLoader(tmp_path / val)) == [1, 2]
    assert "'bee' is 1 and not 0, 'cat' is 2 and not 1" in caplog.text
    assert labels(DataLoader(tmp_path / val, class_map={"bee": 0, "cat": 5})) == [0, 5]


def test_every_loader_and_every_way_to_name_a_split_agree(tmp_path):
    folders, shards, mixed = (tmp_path / name for name in ("folders", "shards", "mixed"))
    for split, classes in {"train": TRAIN, "val": VAL}.items():
        folder(folders / split, classes)
        shard(shards / f"{split}-0.tar", classes)
    folder(mixed / "val", VAL)
    for name in TRAIN:
        write_shard(mixed / "train" / f"{name}.tar", {"0.png": numbered(0)})
    for given in (folders, shards, mixed, [shards / "val-0.tar"], shards / "val-{0..0}.tar"):
        assert labels(create_loader(given, 16, 2, **RAW)) == [1, 2]
    assert labels(get_dali_val_loader(True)(folders, 16, 2, 3, False)[0]) == [1, 2]
    assert create_dataset("", folders).class_to_idx == {"ant": 0, "bee": 1, "cat": 2}


def test_timms_info_file_names_the_training_shards(tmp_path):
    shard(tmp_path / "0.tar", TRAIN), shard(tmp_path / "1.tar", VAL)
    splits = {"train": {"filenames": ["0.tar"]}, "validation": {"filenames": ["1.tar"]}}
    write(tmp_path / "_info.json", json.dumps({"splits": splits}).encode())
    assert create_dataset("", tmp_path).labels.tolist() == [1, 2]


def test_a_class_that_training_lacks_follows_the_others_in_every_split(tmp_path):
    splits = {"train": ("bee", "cat"), "val": ("cat", "dog"), "test": ("ant", "cat", "dog")}
    roots = [folder(tmp_path / split, classes) for split, classes in splits.items()]
    assert [labels(DataLoader(root)) for root in roots] == [[0, 1], [1, 2], [3, 1, 2]]
    assert labels(DataLoader(folder(tmp_path / "other task", ("x", "y")))) == [0, 1]


def test_a_training_split_that_cannot_be_read_is_an_error_with_a_way_out(tmp_path):
    write(tmp_path / "train-0.tar", b"cut")
    val = shard(tmp_path / "val-0.tar", VAL)
    with pytest.raises(DatasetError, match=r"train-0\.tar is not a whole.*class_map"):
        DataLoader(val)
    write(tmp_path / "map.txt", b"ant\nbee\ncat\n")
    assert labels(DataLoader([val], class_map=tmp_path / "map.txt")) == [1, 2]


@pytest.mark.parametrize("make", [folder, class_tar])
def test_hidden_folders_are_not_classes(tmp_path, caplog, make):
    hidden = (".ipynb_checkpoints", "bee/.thumbnails", ".Trash/cat")
    root = make(tmp_path / ".cache" / "all.tar", (*hidden, *TRAIN))
    assert labels(DataLoader(root)) == [0, 1, 2]
    assert "Left out 3 image(s) in hidden folders" in caplog.text
    assert "'ant' is 0 and not 2" in caplog.text
    assert labels(DataLoader(root, class_map={".ipynb_checkpoints": 0, "cat": 1})) == [0, 1]


def test_an_image_folder_keeps_its_own_labels_but_convnets_has_no_hidden_class(tmp_path):
    folder(tmp_path / "train", (".hidden", *TRAIN))
    own = ImageFolder(folder(tmp_path / "val", (".hidden", "cat")))
    assert labels(DataLoader(own)) == [0, 1]
    with pytest.raises(UnsupportedError, match=r"class_map.*keeps its own labels"):
        DataLoader(own, class_map={"cat": 2})
    assert labels(get_dali_val_loader(True)(tmp_path, 16, 2, 3, False)[0]) == [2]


@pytest.mark.parametrize("numbers", [["3", "10", "7"], ["0.5", "2", "1e3"]])
def test_a_stray_text_among_numbers_is_an_error_that_names_its_sample(tmp_path, numbers):
    path = shard(tmp_path / "0.tar", [*numbers, "n/a"])
    with pytest.raises(DatasetError, match=r"0\.tar/3\.png is 'n/a', but 3 of the 4.*class_map"):
        DataLoader(path)
    assert labels(DataLoader(shard(path, ["747", "A320", "A380"]))) == [0, 1, 2]


def test_splits_are_never_merged_or_taken_for_each_other(tmp_path):
    folder(tmp_path / "train", TRAIN)
    assert len(DataLoader(tmp_path)) == len(create_dataset("", tmp_path, search_split=False)) == 3
    assert len(create_dataset("", tmp_path / "train", "validation")) == 3
    with pytest.raises(DatasetError, match="has no 'validation' split, only train"):
        create_loader(tmp_path, 16, 2, **RAW)
    folder(tmp_path / "test", VAL)
    with pytest.raises(DatasetError, match="has the splits train and test"):
        DataLoader(tmp_path)


def test_a_class_named_train_is_not_a_split(tmp_path):
    root = folder(tmp_path / "vehicles", ("bus", "train"))
    for split in ("train", "validation"):
        assert create_dataset("", root, split).class_to_idx == {"bus": 0, "train": 1}
