"""DeepLearningExamples' loader interface, beside the torchvision code of its PyTorch backend."""

import pytest
import torch
from made_up import encode, numbered, same, textured, write, write_shard
from torchvision import datasets, transforms

from daliforge_ops.convnets import get_dali_train_loader, get_dali_val_loader
from daliforge_ops.timm import DatasetError, UnsupportedError

train_loader = get_dali_train_loader(dali_cpu=True)
val_loader = get_dali_val_loader(dali_cpu=True)


@pytest.fixture
def data(tmp_path):
    for split in ("train", "val"):
        for number in range(10):
            name = ("Zebra", "apple", "c10", "c2", "c2/inner")[number % 5]
            image = textured(50 + 7 * number, 90 - 3 * number, number)
            write(tmp_path / split / name / f"{number}.JPEG", encode(image, "JPEG"))
    return tmp_path


@pytest.mark.parametrize(("size", "padding"), [(24, 32), (37, 5), (32, 0)])
def test_validation_equals_torchvisions(data, size, padding):
    steps = [
        transforms.Resize(size + padding, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(size),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    reference = datasets.ImageFolder(data / "val", transforms.Compose(steps))
    loader, count = val_loader(data, size, 4, 4, False, "bicubic", crop_padding=padding)
    batches = [(images.cpu(), labels.cpu()) for images, labels in loader]
    assert count == 3
    expected = list(torch.utils.data.DataLoader(reference, 4))
    torch.testing.assert_close(batches, expected, atol=1e-5, rtol=0)


def test_training_gives_one_hot_targets_in_either_memory_format(data):
    plain, count = train_loader(data, 24, 4, 6, False)
    other, _ = train_loader(data, 24, 4, 6, True, memory_format=torch.channels_last)
    assert count == 2
    for (images, labels), (strided, one_hot) in zip(plain, other, strict=True):
        assert images.is_contiguous()
        assert strided.is_contiguous(memory_format=torch.channels_last)
        assert torch.equal(images, strided)
        assert torch.equal(one_hot, torch.nn.functional.one_hot(labels, 6).float())


def test_start_epoch_goes_on_where_a_run_left_off(data):
    loader, _ = train_loader(data, 24, 4, 4, False)
    first = list(loader)
    resumed = list(train_loader(data, 24, 4, 4, False, start_epoch=1)[0])
    assert same(loader, resumed)
    assert not same(first, resumed)


def test_shards_serve_too(tmp_path):
    write_shard(tmp_path / "val" / "0.tar", {"a.png": numbered(0), "a.cls": b"3"})
    ((_, labels),) = val_loader(tmp_path, 16, 4, 4, False)[0]
    assert labels.tolist() == [3]


def test_refusals(data):
    with pytest.raises(UnsupportedError, match="augmentation='autoaugment'"):
        train_loader(data, 24, 4, 4, False, augmentation="autoaugment")
    with pytest.raises(DatasetError, match="num_classes"):
        train_loader(data, 24, 4, 3, False)
    with pytest.raises(DatasetError, match="nowhere/val must hold"):
        val_loader(data / "nowhere", 24, 4, 4, False)
