"""Our draws against timm's and torchvision's own, by two-sample tests with fixed seeds.

Each check also runs with a parameter that is slightly wrong on our side, and must then fail.
"""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from timm.data import auto_augment
from timm.data.mixup import Mixup
from timm.data.random_erasing import RandomErasing
from timm.data.transforms import RandomResizedCropAndInterpolation
from torchvision.transforms import ColorJitter

import daliforge_ops
from daliforge_ops import _options
from daliforge_ops._native_extras import draws

COUNT = 8000
SIZE = (37, 50)
AGREES, DIFFERS = 1e-4, 1e-7


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def p_value(ours, theirs):
    if not (ours and theirs):
        return 0.0
    if not isinstance(ours[0], str):
        return stats.ks_2samp(np.round(ours, 5), np.round(theirs, 5), method="asymp").pvalue
    counts = Counter(ours), Counter(theirs)
    table = [[count[name] for name in {*ours, *theirs}] for count in counts]
    return stats.chi2_contingency(table).pvalue


def least_p_value(ours, theirs):
    """Each side yields (feature, value) pairs: a string is a category, else a number."""
    features = defaultdict(lambda: ([], []))
    for side, pairs in enumerate((ours, theirs)):
        for feature, value in pairs:
            features[feature][side].append(value)
    return min((p_value(*sides), feature) for feature, sides in features.items())


def check(ours, theirs, options, mistakes):
    """`ours(options)` must agree with `theirs`, and must not with any one of the mistakes."""
    theirs = list(theirs)
    p, feature = least_p_value(ours(options), theirs)
    assert p > AGREES, feature
    for mistake in mistakes:
        assert least_p_value(ours(options | mistake), theirs)[0] < DIFFERS, mistake


def our_augments(options):
    return draws("augment", _options.augment(options), 1, range(COUNT), SIZE)


def chain_features(chains):
    for chain in chains:
        names = [name for name, *_ in chain]
        yield "length", str(len(chain))
        yield "repeats", str(len(names) - len(set(names)))
        for place, (name, value, interpolation) in enumerate(chain):
            yield f"operation {place}", name
            if value is not None:
                yield name, value
                yield f"{name}'s magnitude", abs(value)
            if name.startswith(("Rotate", "Shear", "Translate")):
                yield "interpolation", interpolation


def our_chains(options):
    return chain_features(chain for _, _, chain, _ in our_augments(options))


def recorder(name):
    """Stands in for one of timm's operations; the "image" is the list of steps so far."""

    def record(chain, value=None, resample=None, **_):
        if name == "GaussianBlurRand":
            value = random.uniform(0.1, 2.0 * value)
        chosen = auto_augment._interpolation({"resample": resample})
        plain = name.removesuffix("Increasing").removesuffix("Original").removesuffix("Rand")
        return [*chain, (plain, value, chosen.name.lower())]

    return record


@pytest.mark.parametrize(
    ("policy", "mistakes"),
    [
        ("rand", ["rand-m9", "rand-p0.6", "rand-n3", "rand-inc1"]),
        ("rand-m9-mstd0.5-inc1", ["rand-m9-mstd1-inc1", "rand-m9-mstd0.5-mmax9-inc1"]),
        ("rand-m14-n3-p0.9-mstd4-mmax20", ["rand-m14-n3-p0.9-mstd4-mmax15"]),
        ("rand-m30-mstd101-mmax30-inc1-p1", ["rand-m30-mstd100-mmax30-inc1-p1"]),
        ("rand-n4-p1-mstd2-tweights", ["rand-n4-p1-mstd2-inc1"]),
        ("rand-m5-mstd2-t3aw", ["rand-m5-mstd2-t3a"]),
        ("rand-m5-mstd2-t3a", ["rand-m6-mstd2-t3a"]),
        ("original", ["originalr"]),
        ("originalr-mstd0.5", ["originalr"]),
        ("v0", ["v0r"]),
        ("v0r-mstd1", ["originalr-mstd1"]),
        ("3a", ["3a-mstd1"]),
    ],
)
def test_policies(monkeypatch, policy, mistakes):
    for name in auto_augment.NAME_TO_OP:
        monkeypatch.setitem(auto_augment.NAME_TO_OP, name, recorder(name))
    is_rand = policy.startswith("rand")
    make = auto_augment.rand_augment_transform if is_rand else auto_augment.auto_augment_transform
    transform = make(policy)
    theirs = chain_features(transform([]) for _ in range(COUNT))
    options = {"policy": policy, "interpolation": "random"}
    check(our_chains, theirs, options, [{"policy": mistake} for mistake in mistakes])


def test_jitter():
    jitter, names = (
        ColorJitter(1.2, 0.3, (0.5, 0.9), 0.1),
        ["Brightness", "Contrast", "Color", "Hue"],
    )

    def their_chain():
        order, *values = jitter.get_params(
            jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue
        )
        return [(names[i], values[i], None) for i in order.tolist()]

    theirs = chain_features(their_chain() for _ in range(COUNT))
    mistakes = [{"color_jitter": (1.2, 0.35, (0.5, 0.9), 0.1)}, {"color_jitter_prob": 0.95}]
    check(our_chains, theirs, {"color_jitter": (1.2, 0.3, (0.5, 0.9), 0.1)}, mistakes)


def test_flips_gray_and_blur_are_independent_chances():
    chances = {"hflip": 0.5, "vflip": 0.2, "grayscale_prob": 0.3, "blur_prob": 0.6}

    def ours(options):
        for hflip, vflip, chain, _ in our_augments(options):
            values = {name: value for name, value, _ in chain}
            yield "which", str([hflip, vflip, "Grayscale" in values, "GaussianBlur" in values])
            if "GaussianBlur" in values:
                yield "radius", values["GaussianBlur"]

    theirs = [("which", str([random.random() < p for p in chances.values()])) for _ in range(COUNT)]
    theirs += [("radius", random.uniform(0.1, 2)) for _ in range(COUNT)]
    check(ours, theirs, chances, [{name: p + 0.08} for name, p in chances.items()])


def box_features(top, left, bottom, right):
    height, width = bottom - top, right - left
    yield from {"top": top, "left": left, "bottom": bottom, "right": right}.items()
    yield from {"area": height * width, "aspect": np.arctan2(height, width)}.items()


@pytest.mark.parametrize(
    ("size", "scale", "ratio", "mistakes"),
    [
        ((375, 500), (0.08, 1.0), (3 / 4, 4 / 3), [{"scale": (0.15, 1.0)}, {"ratio": (0.65, 1.5)}]),
        ((40, 300), (0.15, 1.0), (3 / 4, 4 / 3), [{"ratio": (3 / 4, 1.4)}]),  # mostly the fallback
        ((300, 40), (0.2, 0.9), (0.5, 2.0), [{"interpolation": "bicubic"}]),
    ],
)
def test_crops(size, scale, ratio, mistakes):
    def ours(options):
        plain = _options.resized_crop(224, **options)
        for box, interpolation in draws("resize", plain, 1, range(COUNT), size):
            yield from box_features(*box)
            yield "interpolation", interpolation

    def theirs():
        image = Image.new("RGB", size[::-1])
        for _ in range(COUNT):
            top, left, height, width = RandomResizedCropAndInterpolation.get_params(
                image, scale, ratio
            )
            yield from box_features(top, left, top + height, left + width)
            yield "interpolation", random.choice(["bilinear", "bicubic"])

    check(ours, theirs(), {"scale": scale, "ratio": ratio, "interpolation": "random"}, mistakes)


class BoxRecorder(list):
    """Stands in for an image, and keeps the boxes that are written to it."""

    shape = (3, *SIZE)

    def __setitem__(self, index, _):
        _, rows, columns = index
        self.append((rows.start, columns.start, rows.stop, columns.stop))


def erasure_features(images):
    for boxes in images:
        yield "count", str(len(boxes))
        for box in boxes:
            yield from box_features(*box)


@pytest.mark.parametrize("count", [1, 3])
def test_erased_boxes(count):
    erasing, images = RandomErasing(0.6, max_count=count, device="cpu"), []
    for _ in range(COUNT):
        images.append(BoxRecorder())
        erasing._erase(images[-1], *BoxRecorder.shape, torch.float32)
    check(
        lambda options: erasure_features(boxes for *_, boxes in our_augments(options)),
        erasure_features(images),
        {"erase_prob": 0.6, "erase_count": count},
        [{"erase_prob": 0.68}, {"erase_count": count + 1}],
    )


@pytest.mark.parametrize(("mode", "count", "side"), [("pixel", 40, 128), ("rand", 20000, 6)])
def test_erasing_noise_is_standard_normal(mode, count, side):
    white = np.full((count, side, side, 3), 255, np.uint8)
    options = {"erase_prob": 1, "erase_mode": mode, "std": 0.01, "layout": "HWC", "seed": 1}
    images = daliforge_ops.augment(white, **options)
    kept = slice(None) if mode == "pixel" else slice(1)
    pixels = np.concatenate([image[image[..., 0] < 50][kept] for image in images])
    assert stats.kstest(pixels.ravel(), "norm").pvalue > AGREES
    assert stats.kstest(pixels.ravel() * 1.08, "norm").pvalue < DIFFERS
    assert abs(stats.kurtosis(pixels.ravel())) < 0.08
    neighbours = np.corrcoef(np.hstack([pixels[1:], pixels[:-1]]), rowvar=False)
    assert np.abs(neighbours - np.eye(6)).max() < 4 / np.sqrt(len(pixels))


def mix_features(mixes):
    for share, box in mixes:
        cut = box is not None and share < 1
        yield "kind", "cutmix" if cut else "none" if share > 1 - 1e-6 else "mixup"
        yield f"lambda, cut {cut}", share
        if cut:
            yield from box_features(*box)


def their_mixes(options):
    """Read off timm's result of mixing an image of ones with one of zeros."""
    mixup = Mixup(**options, num_classes=2, label_smoothing=0)
    for _ in range(COUNT // 2):
        images = torch.tensor([1.0, 0.0]).repeat_interleave(SIZE[0] * SIZE[1]).view(2, 1, *SIZE)
        mixed, targets = mixup(images, torch.tensor([0, 1]))
        share, (rows, columns) = targets[0, 0].item(), np.nonzero(mixed[0, 0].numpy() == 0)
        whole = len(rows) in (0, SIZE[0] * SIZE[1])
        yield share, None if whole else (rows[0], columns[0], rows[-1] + 1, columns[-1] + 1)


@pytest.mark.parametrize(
    ("options", "mistakes"),
    [
        ({"mixup_alpha": 0.2, "mode": "batch"}, [{"mixup_alpha": 0.3}, {"prob": 0.8}]),
        ({"mixup_alpha": 0, "cutmix_alpha": 1.0, "mode": "pair"}, [{"cutmix_alpha": 2.0}]),
        (
            {
                "mixup_alpha": 3,
                "cutmix_alpha": 0.5,
                "prob": 0.8,
                "switch_prob": 0.3,
                "mode": "elem",
            },
            [{"switch_prob": 0.4}],
        ),
        ({"mixup_alpha": 0, "cutmix_minmax": (0.2, 0.7)}, [{"cutmix_minmax": (0.2, 0.8)}]),
    ],
)
def test_mixes(options, mistakes):
    def ours(options):
        plain = {**options, "num_classes": 2}
        return mix_features(draws("mix", plain, 1, [key, -key], SIZE)[0] for key in range(COUNT))

    check(ours, mix_features(their_mixes(options)), options, mistakes)
