"""`DataLoader` takes the data sets and the samplers that people have."""

import itertools
import json
import pickle

import numpy as np
import pytest
import timm.data
import torch
from made_up import COUNT, RAW, numbered, numbers, same, write, write_numbered, write_shard
from PIL import Image
from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageFolder

from daliforge_ops.data import CorruptImageError, DataLoader, DatasetError, UnsupportedError
from daliforge_ops.timm import create_dataset, create_loader

CROP = transforms.Compose([transforms.RandomResizedCrop(8), transforms.PILToTensor()])


class Lazy(data.Dataset):
    def __init__(self, count=COUNT, label=lambda number: number // 10):
        self.count, self.label, self.asked = count, label, 0

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.asked += 1
        return numbered(index % 256), self.label(index)


def epoch(loader):
    batches = list(loader)
    return numbers(batches), torch.cat([labels for _, labels in batches]).tolist()


def hugging_face(folder, decode):
    datasets = pytest.importorskip("datasets")
    features = {"picture": datasets.Image(decode=decode), "label": datasets.ClassLabel(5)}
    pictures = [
        {"bytes": numbered(n), "path": None} if n % 2 else {"bytes": None, "path": path}
        for n, path in enumerate(create_dataset("", folder).paths)
    ]
    columns = {"picture": pictures, "label": [number // 10 for number in range(COUNT)]}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


SOURCES = {
    "path": lambda folder: folder,
    "ImageFolder": ImageFolder,
    "paths": lambda folder: ImageFolder(folder).samples,
    "bytes": lambda _: [(numbered(number), number // 10) for number in range(COUNT)],
    "dictionaries": lambda _: [{"image": numbered(n), "y": n // 10} for n in range(COUNT)],
    "map-style": lambda _: Lazy(),
    "nested": lambda folder: data.ConcatDataset(
        [
            data.Subset(ImageFolder(folder), range(7)),
            data.Subset(data.ConcatDataset([Lazy(), Lazy()]), torch.arange(7 - COUNT, 0)),
        ]
    ),
    "Hugging Face": lambda folder: hugging_face(folder, decode=False),
    "Hugging Face, decoding": lambda folder: hugging_face(folder, decode=True).with_format("torch"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_gives_its_samples_to_both_loaders(folder, source):
    dataset = SOURCES[source](folder)
    expected = list(range(COUNT)), [number // 10 for number in range(COUNT)]
    assert epoch(create_loader(dataset, 16, 8, **RAW)) == expected
    seen, labels = epoch(DataLoader(dataset, 8, transform=CROP, shuffle=True))
    assert sorted(seen) == expected[0] != seen
    assert labels == [number // 10 for number in seen]


def test_shards_are_given_as_a_folder_a_list_or_a_pattern(tmp_path):
    shards = [
        write_shard(tmp_path / f"train-{n}.tar", {"a.png": numbered(n), "a.cls": b"%d" % n})
        for n in range(3)
    ]
    for given in (tmp_path, shards, tmp_path / "train-{0..2}.tar"):
        assert epoch(DataLoader(given, 2)) == ([0, 1, 2], [0, 1, 2])
    write_shard(tmp_path / "val-0.tar", {"a.png": numbered(9), "a.cls": b"9"})
    with pytest.raises(DatasetError, match="splits train and val"):
        DataLoader(tmp_path)


def test_a_million_samples_are_not_read_before_the_first_batch():
    dataset = Lazy(1_000_000)
    next(iter(DataLoader(dataset, 4, shuffle=True, num_threads=2)))
    assert dataset.asked < 50


@pytest.mark.parametrize(
    "label",
    [
        lambda number: number / 4,
        lambda number: number % 2 == 0,
        lambda number: np.float32(number),
        lambda number: torch.tensor([number % 2, 1, number % 3], dtype=torch.float16),
        lambda number: np.full((2, 3), -number, np.int32),
    ],
)
def test_labels_are_collated_as_pytorch_does(folder, label):
    relabelled = ImageFolder(folder, target_transform=label)
    for dataset in (Lazy(COUNT, label), relabelled):
        expected = data.default_collate([dataset[number][1] for number in range(12)])
        for loader in (DataLoader(dataset, 12), create_loader(dataset, 16, 12, **RAW)):
            torch.testing.assert_close(next(iter(loader))[1].cpu(), expected, rtol=0, atol=0)


class Stream(data.IterableDataset):
    def __iter__(self):
        yield numbered(0), 0


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ([(Image.new("RGB", (4, 4)), 0)], {}, "gives a Image.*path, or the bytes"),
        ([(numbered(0), "cat")], {}, "label='cat'"),
        ([(numbered(0), 0, 1)], {}, "3 parts"),
        ([{"image": numbered(0), "a": 0, "b": 1}], {}, "'a', 'b'.*to 'label'"),
        ({"train": Lazy()}, {}, "splits: 'train'"),
        (Stream(), {}, "dataset='Stream'"),
        (Lazy(), {"collate_fn": list}, "collate_fn="),
        (Lazy(), {"batch_sampler": [[0]]}, "batch_sampler="),
    ],
)
def test_a_forced_translation_names_what_it_cannot_load(dataset, options, message):
    with pytest.raises(UnsupportedError, match=message):
        iter(DataLoader(dataset, **options, mode="translated"))


def test_an_error_in_the_data_set_reaches_the_loop():
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(Lazy(COUNT, lambda number: 1 // (number - 30)), 4))


def test_the_data_sets_own_transform_is_used_or_its_loss_is_reported(folder, caplog):
    own = ImageFolder(folder, CROP)
    both = data.ConcatDataset([own, data.Subset(own, [1])])
    assert next(iter(DataLoader(both, 2, num_workers=2, pin_memory=True)))[0].shape == (2, 3, 8, 8)
    assert not caplog.text
    iter(DataLoader(own, transform=transforms.ToTensor()))
    assert "takes the place of the data set's own, Compose( RandomResizedCrop" in caplog.text
    create_loader(own, 16, 4, **RAW)
    assert "own transform is not used" in caplog.text
    mixed = DataLoader(data.ConcatDataset([data.Subset(own, [1]), ImageFolder(folder)]))
    assert [images.shape[-1] for images, _ in itertools.islice(mixed, 2)] == [8, 24]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "sampler",
    [None, [5, 5, 49, -2, 0, 7, 1, 1, 3], data.DistributedSampler(Lazy(), 3, 1, seed=4)],
    ids=["none", "list", "distributed"],
)
def test_batches_are_those_of_pytorchs_loader(sampler, drop_last):
    options = {"batch_size": 4, "sampler": sampler, "drop_last": drop_last}
    loader, theirs = DataLoader(Lazy(), **options), data.DataLoader(range(COUNT), **options)
    for number in range(3):
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(number)
        assert len(loader) == len(theirs)
        assert [numbers([batch]) for batch in loader] == [batch.tolist() for batch in theirs]
    assert list(loader.sampler) == list(theirs.sampler)


def test_a_weighted_sampler_draws_anew_each_epoch():
    sampler = data.WeightedRandomSampler([0, 3, 1] + [0] * 47, 400)
    loader = DataLoader(Lazy(), 100, sampler=sampler, seed=0, drop_last=True)
    before = torch.get_rng_state()
    first, second = numbers(loader), numbers(loader)
    assert first != second
    assert set(first) == {1, 2}
    assert 260 < first.count(1) < 340
    assert torch.equal(before, torch.get_rng_state())


def test_wrong_samplers_are_named():
    with pytest.raises(IndexError, match="sampler has the index 50"):
        list(DataLoader(Lazy(), sampler=[0, 50], transform=CROP))
    with pytest.raises(TypeError, match="one integer for each sample"):
        list(DataLoader(Lazy(), sampler=[[0, 1]], transform=CROP))
    with pytest.raises(ValueError, match="mutually exclusive with shuffle"):
        DataLoader(Lazy(), shuffle=True, sampler=[0])


@pytest.mark.parametrize(
    "order",
    [
        lambda: {"shuffle": True},
        lambda: {"sampler": data.RandomSampler(range(COUNT))},
        lambda: {"sampler": data.DistributedSampler(range(COUNT), 2, 1)},
    ],
)
def test_a_state_or_a_pickle_resumes_with_the_same_batches(folder, order):
    def make(seed):
        torch.manual_seed(seed)
        return DataLoader(ImageFolder(folder, CROP), 4, **order())

    loader = make(1)
    loader.set_epoch(2)
    loader.state_dict()  # It draws its seed.
    copy = pickle.loads(pickle.dumps(loader))
    batches = iter(loader)
    first = list(itertools.islice(batches, 3))
    resumed = make(2)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    rest = list(batches)
    assert same(resumed, rest)
    assert same(copy, first + rest)
    assert same(resumed, loader)


def test_evaluation_can_leave_corrupt_files_out_and_counts_them(tmp_path, caplog):
    write_numbered(tmp_path, 12)
    bad = [str(write(tmp_path / "class0" / f"{n}.png", b"<html>")) for n in (2, 3, 9)]
    with pytest.raises(CorruptImageError, match=r"2\.png"):
        list(DataLoader(tmp_path, 2))
    for loader in (
        DataLoader(tmp_path, 2, skip_corrupt=True),
        create_loader(tmp_path, 16, 2, skip_corrupt=True, **RAW),
    ):
        for _ in range(2):
            caplog.clear()
            assert epoch(loader) == ([0, 1, 4, 5, 6, 7, 8, 10, 11], [0] * 7 + [1, 1])
            assert f"Left out 3 corrupt file(s): {', '.join(bad)}." in caplog.text
        assert loader.corrupt_files == bad


def test_corrupt_bytes_are_named_by_their_place(caplog):
    pairs = [(numbered(0), 0), (b"", 1), (numbered(2)[:90], 2), (numbered(3), 3)]
    assert epoch(DataLoader(pairs, 4, skip_corrupt=True)) == ([0, 3], [0, 3])
    assert "Cannot load sample 1 of the list" in caplog.text


def test_the_first_log_line_has_the_recipe_and_the_classes(folder, caplog):
    with caplog.at_level("INFO", "daliforge_ops"):
        create_loader(folder, 16, 4, is_training=True, auto_augment="rand-m9", **RAW)
        next(iter(DataLoader(ImageFolder(folder, CROP))))
    first, second = caplog.messages
    assert "50 samples of 5 classes" in first and "policy=rand-m9" in first
    assert "50 samples of 5 classes" in second and "RandomResizedCrop(size=(8, 8)" in second


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_script_can_index_our_data_set_as_it_would_timms(folder, mode):
    options = {"input_img_mode": mode, "transform": transforms.PILToTensor()}
    ours = create_dataset("", folder, **options)
    theirs = timm.data.create_dataset("", str(folder), **options)
    assert same(data.DataLoader(ours, 7), data.DataLoader(theirs, 7))
    assert same(DataLoader(ours, 7, device="cpu"), data.DataLoader(theirs, 7))
    ours.transform = theirs.transform = None
    assert ours[-1] == theirs[COUNT - 1]
    assert ours.reader.class_to_idx == theirs.reader.class_to_idx
    assert ours.filename(3) == theirs.filename(3)


def test_one_channel_batches_are_timms(folder):
    options = {"input_size": (1, 16, 16), "batch_size": 10, "device": torch.device("cpu")}
    dataset = timm.data.create_dataset("", str(folder), input_img_mode="L")
    found = torch.cat([images for images, _ in create_loader(dataset, **options)])
    theirs = timm.data.create_loader(dataset, **options, num_workers=0, persistent_workers=False)
    torch.testing.assert_close(found, torch.cat([images for images, _ in theirs]))
    mixup = timm.data.FastCollateMixup(num_classes=5)
    training = create_loader(
        folder, **options, is_training=True, auto_augment="v0", collate_fn=mixup
    )
    assert [tuple(part.shape) for part in next(iter(training))] == [(10, 1, 16, 16), (10, 5)]
