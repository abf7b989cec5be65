"""The loaders with our decoder."""

import re

import jpegs
import made_up
import pytest
import timm.data
import torch
from jpegs import noise, saved
from scans import with_many_scans
from torchvision import datasets, transforms

import daliforge_ops
from daliforge_ops.data import DataLoader
from daliforge_ops.loading.pipeline.tuning import choose_tuning
from daliforge_ops.timm import CorruptImageError, create_dataset, create_loader

DEVICE = torch.device(made_up.DEVICE)
OURS = {"decoder": "daliforge", "device": DEVICE}
DALIS = {"decoder": "dali", "device": DEVICE, "backend": "dali-cpu"}
SOUND = saved(noise(60, 80))


def folder_of(root, files):
    """Each file is a class of its own, so its label is its place."""
    for number, file in enumerate(files):
        (root / f"{number:02}").mkdir()
        (root / f"{number:02}" / "image.jpg").write_bytes(file)
    return str(root)


def assert_same_batches(first, second):
    pairs = list(zip(first, second, strict=True))
    assert pairs
    for one, other in pairs:
        assert all(torch.equal(a.cpu(), b.cpu()) for a, b in zip(one, other, strict=True))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Every kind of file, and one that Pillow decodes although a part of its scan is lost."""
    others = [saved(noise(30, 40).convert("CMYK")), SOUND[:700] + b"\0" + SOUND[-2:]]
    return folder_of(tmp_path_factory.mktemp("mixed"), [*jpegs.every_kind().values(), *others])


@pytest.mark.parametrize("interpolation", ["bilinear", "random"])
def test_decoding_the_crop_equals_decoding_whole_and_cropping(mixed, interpolation):
    options = {"is_training": True, "interpolation": interpolation, "scale": (0.3, 0.9), "seed": 5}
    ours, dalis = (create_loader(mixed, (3, 24, 20), 4, **options, **one) for one in (OURS, DALIS))
    for _ in range(3):
        assert_same_batches(ours, dalis)


def test_evaluation_equals_timms(mixed):
    options = {"input_size": 32, "batch_size": 5, "device": DEVICE}
    theirs = timm.data.create_loader(timm.data.create_dataset("", mixed), **options)
    ours = create_loader(mixed, **options, decoder="daliforge")
    # Normalising rounds in another order. One level of a pixel would be 0.017.
    torch.testing.assert_close(list(ours), list(theirs), atol=1e-5, rtol=0)


def test_only_unusual_files_go_through_pillow(mixed):
    loader = create_loader(mixed, 16, 4, **OURS)
    count = sum(len(labels) for _, labels in loader)
    assert set(loader._engine.repairs._rewritten) == {count - 2, count - 1}


@pytest.mark.parametrize(
    "corrupt",
    [SOUND[:-200], SOUND.replace(b"\0\x3c\0\x50", b"\xff" * 4, 1), SOUND[:650] + SOUND],
    ids=["cut", "huge", "second image"],
)
def test_a_corrupt_file_is_named(tmp_path, caplog, corrupt):
    dataset = create_dataset("", folder_of(tmp_path, [SOUND, corrupt, SOUND, SOUND]))
    ((_, labels),) = create_loader(dataset, 16, 4, is_training=True, **OURS)
    assert sorted(labels.tolist()) == [0, 2, 2, 3]
    assert "01/image.jpg" in caplog.text
    with pytest.raises(CorruptImageError, match=r"01/image\.jpg"):
        list(create_loader(dataset, 16, 4, **OURS))


@pytest.mark.parametrize("decoder", [OURS, DALIS], ids=["ours", "DALI's"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_pillow_finds_too_large_is_corrupt(tmp_path, monkeypatch, decoder, progressive):
    file = saved(noise(60, 80), progressive=progressive)
    huge = file.replace(b"\0\x3c\0\x50", (13500).to_bytes(2, "big") * 2, 1)
    loader = create_loader(folder_of(tmp_path, [SOUND, huge]), 16, 2, **decoder)
    monkeypatch.setattr("daliforge_ops.loading.pipeline.dali_lane.build_pipeline", None)
    with pytest.raises(CorruptImageError, match=r"01/image\.jpg.*13500x13500 pixels"):
        list(loader)


@pytest.mark.parametrize("decoder", [OURS, DALIS], ids=["ours", "DALI's"])
@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_jpeg_with_too_many_scans_is_corrupt(tmp_path, decoder, mode):
    file = with_many_scans(saved(noise(60, 80).convert(mode), progressive=True), 257)
    with pytest.raises(CorruptImageError, match=r"01/image\.jpg.*more than 256 scans"):
        list(create_loader(folder_of(tmp_path, [SOUND, file]), 16, 2, **decoder))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_the_deferred_mode_does_not_give_pillow_too_many_scans(tmp_path, mode):
    file = with_many_scans(saved(noise(60, 80).convert(mode), progressive=True), 257)
    dataset = datasets.ImageFolder(folder_of(tmp_path, [file]), transforms.ToTensor())
    with pytest.raises(OSError, match=r"00/image\.jpg.*more than 256 scans"):
        list(DataLoader(dataset, mode="deferred", device=DEVICE))


@pytest.mark.gpu
def test_large_photographs_run_in_parts_of_bounded_memory(tmp_path):
    images = [noise(300, 400, seed, 40).resize((4000, 3000)) for seed in range(3)]
    files = [saved(one, subsampling=0, progressive=i == 1) for i, one in enumerate(images)] * 8
    steps = transforms.Compose([transforms.Resize((48, 64)), transforms.PILToTensor()])
    dataset = datasets.ImageFolder(folder_of(tmp_path, files), steps)

    def with_peak(work):
        torch.cuda.reset_peak_memory_stats()
        return work(), torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()

    decoded, peak = with_peak(lambda: daliforge_ops.decode(files, device=DEVICE))
    assert peak < 420 << 20
    expected = [torch.tensor(jpegs.pillows(file), device=DEVICE) for file in files[:3]]
    assert all(map(torch.equal, decoded, expected * 8))
    loader = DataLoader(dataset, len(files), mode="deferred", device=DEVICE)
    ((batch, _),), peak = with_peak(lambda: list(loader))
    assert peak < 420 << 20
    assert torch.equal(batch.cpu(), torch.stack([dataset[i][0] for i in range(3)] * 8))


def test_training_names_a_file_that_lacks_blocks_whatever_the_crop(tmp_path, caplog):
    tall = saved(noise(800, 40))
    folder = folder_of(tmp_path, [tall[:1000] + tall[1500:]] * 8)
    list(create_loader(folder, 16, 8, is_training=True, scale=(0.02, 0.03), seed=1, **OURS))
    assert caplog.text.count("Corrupt JPEG data in") == 8


def test_the_argument_beats_the_variable_which_beats_the_default(monkeypatch):
    monkeypatch.delenv("DALIFORGE_DECODER", raising=False)
    assert choose_tuning(gpu_decoding=False).decoder == "dali"
    assert choose_tuning(gpu_decoding=True).decoder == "daliforge"
    monkeypatch.setenv("DALIFORGE_DECODER", "daliforge")
    assert choose_tuning(gpu_decoding=False).decoder == "daliforge"
    assert choose_tuning(gpu_decoding=False, decoder="dali").decoder == "dali"
    with pytest.raises(ValueError, match=r"DALIFORGE_DECODER.* 'daliforge' or 'dali', not 'nv'"):
        choose_tuning(gpu_decoding=False, decoder="nv")


@pytest.mark.parametrize(
    ("cores", "given", "expected"),
    [
        (3, {}, (2, 3)),
        (64, {}, (2, 64)),
        (8, {"pipelines": 1}, (1, 8)),
        (16, {"decoder": "dali"}, (1, 8)),
    ],
)
def test_our_decoder_gets_two_pipelines_and_every_core(monkeypatch, cores, given, expected):
    monkeypatch.setattr("daliforge_ops.loading.pipeline.tuning.cores_per_rank", lambda: cores)
    tuning = choose_tuning(gpu_decoding=True, **{"decoder": "daliforge", **given})
    assert (tuning.pipelines, tuning.num_threads) == expected


@pytest.mark.parametrize("first", [[], [transforms.Grayscale()], [transforms.RandomVerticalFlip()]])
def test_a_torchvision_transform_gets_the_same_batches(mixed, first):
    steps = [*first, transforms.RandomResizedCrop(20), transforms.ToTensor()]
    dataset = datasets.ImageFolder(mixed, transforms.Compose(steps))
    assert_same_batches(*(DataLoader(dataset, 4, seed=1, **one) for one in (OURS, DALIS)))


def test_one_channel_gets_the_same_batches(mixed):
    gray = {"is_training": True, "mean": 0.5, "std": 0.5, "seed": 1}
    assert_same_batches(
        *(create_loader(mixed, (1, 9, 9), 4, **gray, **one) for one in (OURS, DALIS))
    )


@pytest.mark.parametrize("decoder", [OURS, DALIS], ids=["ours", "DALI's"])
def test_a_damaged_file_that_still_decodes_is_named_once(tmp_path, caplog, decoder):
    files = [*jpegs.every_kind().values(), SOUND[:700] + SOUND[900:]]
    loader = create_loader(folder_of(tmp_path, files), 16, 4, **decoder)
    for _ in range(2):
        assert sum(len(labels) for _, labels in loader) == len(files)
    assert re.findall(r"Corrupt JPEG data in \S+/(\d+)/", caplog.text) == [str(len(files) - 1)]


@pytest.mark.parametrize("decoder", [OURS, DALIS], ids=["ours", "DALI's"])
def test_a_damaged_progressive_file_is_named(tmp_path, caplog, decoder):
    file = saved(noise(60, 80), progressive=True)
    list(create_loader(folder_of(tmp_path, [file[:900] + file[1000:], file]), 16, 2, **decoder))
    assert re.findall(r"Corrupt JPEG data in \S+/(\d+)/", caplog.text) == ["00"]


def test_pillow_decodes_a_file_once_although_later_batches_have_read_it(tmp_path, monkeypatch):
    loader = create_loader(folder_of(tmp_path, [saved(noise(9, 9), "GIF")] * 4), 8, 2, **OURS)
    decoded, decode = [], loader._engine.repairs._decode
    monkeypatch.setattr(loader._engine.repairs, "_decode", lambda n: decoded.append(n) or decode(n))
    assert [len(list(loader)) for _ in range(4)] == [2] * 4 and decoded == [0, 1, 2, 3]


@pytest.mark.parametrize("decoder", [OURS, DALIS], ids=["ours", "DALI's"])
def test_an_epoch_shows_what_has_changed_in_a_list_since_the_last(decoder):
    items = [(SOUND, 0)] * 64
    loader = create_loader(items, 8, 2, num_threads=16, pipelines=1, **decoder)
    list(loader)
    items[:] = [(SOUND, 1)] * 64
    assert torch.cat([labels for _, labels in loader]).all()
