"""The loaders where DALI cannot be imported. tests/training runs them where it is not installed."""

import json
import pickle
import sys

import pytest
import timm
import torch
from beside_pytorch import JPEGS, assert_deferred
from made_up import DEVICE, RAW, encode, numbered, numbers, same, write, write_shard
from PIL import Image, ImageFile
from test_archives import write_records
from test_deferred import damaged
from timm.data import FastCollateMixup
from torch.utils.data import ConcatDataset
from torchvision.transforms import CenterCrop

from daliforge_ops.convnets import get_dali_val_loader
from daliforge_ops.data import CorruptImageError, DataLoader, UnsupportedError
from daliforge_ops.loading.batches.options import has_dali
from daliforge_ops.timm import create_dataset, create_loader

DEFERRED = {"decoder": "daliforge", "device": DEVICE, "num_workers": 0}
AUGMENTED = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5, "re_mode": "pixel"}


@pytest.fixture
def hide_dali(monkeypatch):
    def hide():
        for name in {"nvidia.dali", *(one for one in sys.modules if one.startswith("nvidia.dali"))}:
            monkeypatch.setitem(sys.modules, name, None)

    return hide


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for number in range(24):
        write(root / f"class{number % 4}" / f"{number}.jpg", JPEGS[number % len(JPEGS)])
    return root


def test_the_data_loader_takes_folders_shards_and_records(hide_dali, folder, tmp_path):
    hide_dali()
    members = {
        f"{n}.{key}": one for n in range(3) for key, one in (("png", numbered(n)), ("cls", b"7"))
    }
    sources = {
        folder: (list(range(50)), [number // 10 for number in range(50)]),
        write_shard(tmp_path / "a.tar", members): ([0, 1, 2], [7, 7, 7]),
        write_records(tmp_path / "a.tfrecord", [4, 5]): ([4, 5], [400, 500]),
    }
    for path, expected in sources.items():
        batches = list(DataLoader(path, 4, transform=CenterCrop(8)))
        assert (numbers(batches), torch.cat([one for _, one in batches]).tolist()) == expected
    tagged = create_dataset("", tmp_path / "a.tfrecord", target_key="tags")
    ((_, rows),) = DataLoader(tagged, 2, transform=CenterCrop(8))
    assert rows.tolist() == [[0, -1, 300], [1, -1, 300]]


def test_what_needs_dali_says_so(hide_dali, folder):
    hide_dali()
    with pytest.raises(UnsupportedError, match=r"mode='translated'\. It needs DALI"):
        iter(DataLoader(folder, mode="translated", decoder="dali"))
    with pytest.raises(UnsupportedError, match=r"decoder='dali'\. It needs DALI"):
        create_loader(folder, 8, 2, device=DEVICE, decoder="dali")
    with pytest.raises(ValueError, match="erase_mode"):
        create_loader(folder, 8, 2, is_training=True, re_prob=1, re_mode="none", **DEFERRED)


def test_our_decoder_runs_the_translated_mode_when_asked_to(hide_dali, folder):
    options = {"shuffle": True, "seed": 1, "mode": "translated", "decoder": "daliforge"}
    expected = list(DataLoader(folder, 8, **options))
    hide_dali()
    torch.testing.assert_close(list(DataLoader(folder, 8, **options)), expected, atol=0, rtol=0)


@pytest.mark.parametrize("size", [(3, 20, 28), (1, 24, 24)])
def test_evaluation_is_timms(hide_dali, photos, size):
    hide_dali()
    dataset = timm.data.create_dataset(
        "", str(photos), input_img_mode="RGB" if size[0] > 1 else "L"
    )
    ours = create_loader(dataset, size, 10, interpolation="bicubic", **DEFERRED)
    found = [[one.cpu() for one in batch] for batch in ours]
    options = {"num_workers": 0, "persistent_workers": False, "device": torch.device("cpu")}
    theirs = timm.data.create_loader(dataset, size, 10, interpolation="bicubic", **options)
    torch.testing.assert_close(found, list(theirs), atol=1e-5, rtol=0)
    assert_deferred(ours._engine.tally.report())


def test_timms_augmentation_is_deferred_and_a_state_resumes_it(hide_dali, photos):
    hide_dali()

    def loader(**options):
        mixup = FastCollateMixup(0.8, 1.0, num_classes=4)
        options = {**DEFERRED, **AUGMENTED, "collate_fn": mixup, "seed": 3, **options}
        return create_loader(photos, 24, 8, is_training=True, interpolation="random", **options)

    first = loader(num_workers=2)
    epochs = [list(first) for _ in range(4)]
    assert_deferred(first._engine.tally.report())
    assert not same(epochs[0], epochs[1])
    by_pillow = loader(decoder=None, backend="dali-cpu")
    assert same(by_pillow, epochs[0])
    assert by_pillow._engine.tally.report()["deferred"] == 0
    next(iter(by_pillow))
    first.load_state_dict(json.loads(json.dumps(by_pillow.state_dict())))
    assert same(pickle.loads(pickle.dumps(first)), epochs[1][1:])
    assert same(first, epochs[1][1:])


@pytest.mark.parametrize("rank", [0, 1])
def test_a_ranks_samples_mixing_and_erasing_are_the_pipelines(hide_dali, photos, monkeypatch, rank):
    if not has_dali():
        pytest.skip("DALI is absent")
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.get_world_size", lambda: 2)
    monkeypatch.setattr("torch.distributed.get_rank", lambda: rank)
    monkeypatch.setattr("torch.distributed.all_gather_object", lambda every, own: None)

    def epochs():
        whole = {"scale": (9, 9), "ratio": (1, 1), "hflip": 0, "color_jitter": None}  # No draws.
        mixup = FastCollateMixup(0.8, 1.0, mode="elem", num_classes=4)
        options = {"collate_fn": mixup, "re_prob": 0.5, "img_dtype": torch.bfloat16, **whole}
        loader = create_loader(photos, 16, 4, True, distributed=True, seed=2, **options, **DEFERRED)
        mixed = list(loader)
        loader.mixup_enabled = False
        loader.sampler.set_epoch(5)
        return [*mixed, *loader]

    with_dali = epochs()
    hide_dali()
    assert same(epochs(), with_dali)


@pytest.mark.parametrize("kind", ["paths", "bytes", "shards"])
def test_corrupt_files_are_replaced_named_or_left_out(hide_dali, tmp_path, kind):
    hide_dali()
    files = [numbered(0), b"", numbered(2), numbered(3)]
    if kind == "shards":
        members = {f"{n}.png": one for n, one in enumerate(files)}
        shard = write_shard(
            tmp_path / "a.tar",
            dict(sorted({**members, **{f"{n}.cls": b"0" for n in range(4)}}.items())),
        )
        dataset, name = ConcatDataset([create_dataset("", shard)]), r"a\.tar/1\.png"
    elif kind == "paths":
        dataset = [(write(tmp_path / f"{n}.png", one), 0) for n, one in enumerate(files)]
        name = r"1\.png"
    else:
        dataset, name = [(one, 0) for one in files], "sample 1 of the list"
    options = {**RAW, "num_workers": 0}
    assert sorted(numbers(create_loader(dataset, 8, 2, True, True, **options))) == [0, 2, 2, 3]
    with pytest.raises(CorruptImageError, match=name):
        list(create_loader(dataset, 8, 1, **options))
    skipping = create_loader(dataset, 8, 1, skip_corrupt=True, **options)
    assert numbers(skipping) == [0, 2, 3]
    assert len(skipping.corrupt_files) == 1


def test_a_file_that_only_the_decoder_finds_corrupt_is_treated_alike(
    hide_dali, tmp_path, monkeypatch, caplog
):
    hide_dali()
    for number, file in enumerate([JPEGS[0], damaged(), JPEGS[1]]):
        write(tmp_path / f"class{number}" / f"{number}.jpg", file)
    options = {"transform": CenterCrop(200), "mode": "deferred"}
    twice = DataLoader(tmp_path, 3, **options)
    assert same(twice, twice)
    assert caplog.text.count(f"Corrupt JPEG data in {tmp_path}/class1/1.jpg") == 1

    def load(image, load=ImageFile.ImageFile.load):
        if image.size == (160, 120):
            raise OSError("broken data stream")
        return load(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load", load)
    ((_, labels),) = DataLoader(tmp_path, 3, shuffle=True, **options)
    assert sorted(labels.tolist()) == [0, 2, 2]
    ((_, labels),) = create_loader(tmp_path, 8, 3, skip_corrupt=True, **DEFERRED)
    assert labels.tolist() == [0, 2]
    with pytest.raises(CorruptImageError, match=r"1\.jpg: broken data stream"):
        list(DataLoader(tmp_path, 3, **options))


def test_deep_learning_examples_validation_has_the_images_centre(hide_dali, tmp_path):
    hide_dali()
    image = Image.new("RGB", (40, 20), "blue")
    image.paste("red", (14, 4, 26, 16))
    write(tmp_path / "val" / "a" / "0.png", encode(image, "PNG"))
    get, last = get_dali_val_loader(dali_cpu=True), torch.channels_last
    ((images, targets),), _ = get(
        tmp_path, 12, 4, 3, True, crop_padding=8, workers=0, memory_format=last
    )
    assert images.is_contiguous(memory_format=last)
    red = torch.tensor([(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225])
    torch.testing.assert_close(images.cpu(), red.view(1, 3, 1, 1).expand(1, 3, 12, 12))
    assert targets.tolist() == [[1, 0, 0]]
