"""Our `create_loader` beside timm's."""

import inspect
import os
import re
from pathlib import Path

import pytest
import timm
import torch
from made_up import RAW, encode, numbers, textured, write
from PIL import Image
from timm.data import FastCollateMixup

import daliforge_ops
from daliforge_ops.loading.pipeline import tuning
from daliforge_ops.timm import DatasetError, UnsupportedError, create_loader

CPU = torch.device("cpu")


def theirs(root, *arguments, **options):
    dataset = timm.data.create_dataset("", str(root))
    options = {"num_workers": 0, "persistent_workers": False, "device": CPU, **options}
    return timm.data.create_loader(dataset, *arguments, **options)


def images_of(loader, epochs=1):
    return torch.cat([images for _ in range(epochs) for images, _ in loader])


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    for seed, size in enumerate([(83, 61), (61, 83), (40, 40), (17, 23), (301, 47), (50, 57)]):
        write(root / "a" / f"{seed}.jpg", encode(textured(*size, seed), "JPEG"))
    return root


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    root = tmp_path_factory.mktemp("copies")
    for number in range(200):
        write(root / "a" / f"{number}.png", encode(textured(32, 32), "PNG"))
    return root


@pytest.fixture(scope="module")
def plain(copies):
    return images_of(create_loader(copies, 32, 200, crop_pct=1.0, device=CPU))[:1]


def test_the_signature_is_timms():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    theirs = dict(positional(timm.data.create_loader)) | {"distributed": None}
    assert positional(daliforge_ops.timm.create_loader) == list(theirs.items())


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (32, {}),
        ((3, 32, 32), {"interpolation": "bicubic", "crop_pct": 0.8}),
        ((3, 32, 32), {"crop_mode": "squash", "crop_pct": 0.95}),
        ((3, 24, 40), {"mean": (0.5, 0.4, 0.3), "std": (0.5, 0.2, 0.9)}),
        ((3, 24, 40), {"interpolation": "bicubic", "crop_pct": 1.0}),
        (32, {"use_prefetcher": False, "img_dtype": torch.float16}),
        (32, {"is_training": True, "no_aug": True, "re_prob": 1.0, "interpolation": "random"}),
        ((3, 32, 32), {"is_training": True, "no_aug": True, "interpolation": "bicubic"}),
    ],
)
def test_pixels_without_randomness_are_timms(shapes, size, options):
    def ordered(loader):
        images = images_of(loader)
        return images[images.sum((1, 2, 3)).argsort()]

    ours = ordered(create_loader(shapes, size, 3, device=CPU, **options))
    torch.testing.assert_close(ours, ordered(theirs(shapes, size, 3, **options)), atol=1e-5, rtol=0)


WHOLE = {"scale": (1.0, 1.0), "ratio": (1.0, 1.0), "hflip": 0.0, "color_jitter": None}


@pytest.mark.parametrize(
    "options",
    [
        {"hflip": 0.3},
        {"vflip": 0.7},
        {"scale": (0.5, 0.7)},
        {"scale": (0.4, 0.4), "ratio": (2.0, 2.2), "interpolation": "random"},
        {"color_jitter": 0.4},
        {"color_jitter": (0.1, 0.1, 0.1, 0.3), "color_jitter_prob": 0.5},
        {"grayscale_prob": 0.4},
        {"gaussian_blur_prob": 0.6},
        {"auto_augment": "rand-m9-mstd0.5", "color_jitter": 0.9},
        {"auto_augment": "3a", "color_jitter": 0.9},
        {"re_prob": 0.6, "re_mode": "pixel", "re_count": 2},
        {"re_prob": 1.0, "re_mode": "const"},
    ],
    ids=str,
)
def test_each_augmentation_changes_images_as_often_and_as_much_as_in_timm(copies, plain, options):
    timm.utils.random_seed(0)
    options = {"is_training": True, "device": CPU, **WHOLE, **options}
    ours, reference = (
        (images_of(make(copies, 32, 100, **options), epochs=2) - plain).abs().mean((1, 2, 3))
        for make in (create_loader, theirs)
    )
    assert reference.mean() > 0.01
    for measure in (lambda change: change, lambda change: (change > 1e-4).float()):
        a, b = measure(ours), measure(reference)
        assert abs(a.mean() - b.mean()) <= 4 * ((a.var() + b.var()) / len(a)).sqrt() + 1e-4


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"img_dtype": torch.float16}, torch.float16),
        ({"img_dtype": torch.bfloat16}, torch.bfloat16),
        ({"fp16": True}, torch.float16),
    ],
)
def test_dtype(shapes, options, dtype):
    exact = images_of(create_loader(shapes, 32, 3, device=CPU))
    images = images_of(create_loader(shapes, 32, 3, device=CPU, **options))
    torch.testing.assert_close(images, exact.to(dtype))


def mixing(folder, collate_fn, **options):
    options = {"is_training": True, "color_jitter": None, "seed": 0, **RAW, **options}
    return create_loader(folder, 16, 10, collate_fn=collate_fn, **options)


@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
@pytest.mark.parametrize("kind", [{}, {"mixup_alpha": 0, "cutmix_alpha": 1.0}])
def test_images_are_mixed_in_the_proportion_of_their_targets(tmp_path, mode, kind):
    for number in range(20):
        red = Image.new("RGB", (16, 16), (50 * (number % 5), 0, 0))
        write(tmp_path / str(number % 5) / f"{number}.png", encode(red, "PNG"))
    loader = mixing(tmp_path, FastCollateMixup(**kind, mode=mode, label_smoothing=0, num_classes=5))
    images, targets = map(torch.cat, zip(*loader, *loader, strict=True))
    expected = targets @ torch.arange(0.0, 250, 50, device=targets.device)
    torch.testing.assert_close(images[:, 0].mean((1, 2)), expected, atol=0.51, rtol=0)
    assert (targets.max(1).values < 0.9).sum() >= 5


def test_mixup_can_be_switched_off_and_leaves_smoothed_targets(folder):
    collate_fn = FastCollateMixup(label_smoothing=0.1, num_classes=5)
    loader = mixing(folder, collate_fn)
    assert loader.mixup_enabled
    assert min(targets.max(1).values.min() for _, targets in loader) < 0.8
    loader.mixup_enabled = False
    assert not loader.mixup_enabled
    assert not collate_fn.mixup_enabled
    batches = list(loader)
    assert sorted(numbers(batches)) == list(range(50))
    classes = torch.tensor(numbers(batches)) // 10
    expected = torch.nn.functional.one_hot(classes, 5) * 0.9 + 0.02
    torch.testing.assert_close(torch.cat([targets for _, targets in batches]).cpu(), expected)


def test_erasing_follows_mixing(folder):
    loader = mixing(folder, FastCollateMixup(num_classes=5), re_prob=1.0, mean=-1.0)
    assert all((image == 0).any() for image in images_of(loader))


@pytest.mark.parametrize(
    ("name", "value"), [("mode", "half"), ("correct_lam", False), ("multi_label", True)]
)
def test_mixing_that_cannot_be_honoured_is_refused_by_name(folder, name, value):
    with pytest.raises(UnsupportedError, match=f"collate_fn.{name}="):
        mixing(folder, FastCollateMixup(cutmix_alpha=1.0, num_classes=5, **{name: value}))


def test_labels_beyond_mixups_classes_are_refused(folder):
    with pytest.raises(DatasetError, match="num_classes=3"):
        mixing(folder, FastCollateMixup(num_classes=3))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("re_split", True),
        ("num_aug_splits", 3),
        ("train_crop_mode", "rkrc"),
        ("crop_mode", "border"),
        ("crop_border_pixels", 4),
        ("tf_preprocessing", True),
        ("input_size_choices", [16, 32]),
        ("num_batches", 3),
        ("interpolation", "lanczos"),
        ("input_size", (2, 16, 16)),
        ("mean", (0.1, 0.2)),
        ("img_dtype", torch.uint8),
        ("collate_fn", list),
        ("device", "meta"),
        ("device", "gpu"),
        ("num_aug_repeats", -1),
        ("backend", "dali"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(folder, name, value):
    options = {"input_size": 16, "batch_size": 4, "is_training": True, "device": CPU, name: value}
    with pytest.raises(UnsupportedError, match=f"{name}="):
        create_loader(folder, **options)


@pytest.mark.parametrize(
    "name", ["input_size", "batch_size", "seed", "num_workers", "num_threads", "hw_decoder_load"]
)
def test_a_number_given_as_text_is_named(folder, name):
    with pytest.raises(TypeError, match=f"{name} must be"):
        create_loader(folder, **{"input_size": 16, "batch_size": 4, "device": CPU, name: "16"})


def test_an_unknown_policy_is_refused_at_once(folder):
    with pytest.raises(ValueError, match="augmix"):
        create_loader(folder, 16, 4, is_training=True, auto_augment="augmix-m5", device=CPU)


@pytest.mark.parametrize(
    ("variable", "text"), [("NUM_THREADS", "0"), ("PREFETCH_DEPTH", "x"), ("HW_DECODER_LOAD", "65")]
)
def test_a_bad_tuning_variable_is_named(folder, monkeypatch, variable, text):
    monkeypatch.setenv(f"DALIFORGE_{variable}", text)
    with pytest.raises(ValueError, match=f"DALIFORGE_{variable}"):
        create_loader(folder, 16, 4, device=CPU)


def test_tuning_arguments_beat_the_environment(folder, monkeypatch, caplog):
    monkeypatch.setenv("DALIFORGE_NUM_THREADS", "3")
    monkeypatch.setenv("DALIFORGE_PREFETCH_DEPTH", "5")
    with caplog.at_level("INFO", "daliforge_ops"):
        create_loader(folder, 16, 4, device=CPU, prefetch_depth=1)
    assert re.search("num_threads=3, prefetch_depth=1,", caplog.text)


@pytest.mark.parametrize(
    ("quota", "variables", "cores"),
    [
        ("max 100000", {}, 64),
        ("1150000 100000", {"LOCAL_WORLD_SIZE": "4", "WORLD_SIZE": "32"}, 3),
        ("max 100000", {"WORLD_SIZE": "32"}, 8),
    ],
)
def test_ranks_share_the_cores_that_the_container_has(
    tmp_path, monkeypatch, quota, variables, cores
):
    monkeypatch.setattr(tuning, "_CPU_QUOTA", write(tmp_path / "cpu.max", quota.encode()))
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tuning.cores_per_rank() == cores


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE") == "1", reason="it downloads a model")
def test_a_pretrained_model_sees_photographs_as_through_timms_loader(tmp_path):
    photographs = Path(pytest.importorskip("skimage").__file__).with_name("data")
    for path in [*photographs.glob("*.jpg"), *photographs.glob("*.png")]:
        write(tmp_path / "any" / path.name, path.read_bytes())
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_data_config(model=model)
    ours = images_of(create_loader(tmp_path, batch_size=8, device=CPU, **config))
    reference = images_of(theirs(tmp_path, batch_size=8, **config))
    torch.testing.assert_close(ours, reference, atol=1e-5, rtol=0)
    with torch.inference_mode():
        top1 = model(ours).argmax(1).tolist()
        assert top1 == model(reference).argmax(1).tolist()
    names = daliforge_ops.timm.create_dataset("", tmp_path).filenames(basename=True)
    seen = dict(zip(names, top1, strict=True))
    assert seen["coffee.png"] == 967  # espresso
    assert 281 <= seen["chelsea.png"] <= 285  # the cats
