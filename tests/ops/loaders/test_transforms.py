"""Translated transforms give torchvision's pixels, as often as torchvision gives them."""

import io
from collections import Counter

import numpy as np
import pytest
import torch
from made_up import DEVICE, encode, textured
from PIL import Image
from scipy import stats
from torchvision import transforms as v1
from torchvision.models import ResNet50_Weights
from torchvision.transforms import v2

from daliforge_ops.data import DataLoader, DatasetError, UnsupportedError

NEAREST, BILINEAR, BICUBIC = (v1.InterpolationMode(n) for n in ("nearest", "bilinear", "bicubic"))
MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
IMAGE = textured(20, 14)
SHAPES = [textured(*size) for size in ((83, 61), (40, 97), (32, 32), (19, 45), (333, 250))]
UNLIKELY = 1e-4

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


@pytest.fixture(params=[v1, v2], ids=["v1", "v2"])
def t(request):
    return request.param


def ours(transform, images):
    pairs = [(encode(image, "PNG"), 0) for image in images]
    loader = DataLoader(pairs, 250, transform=transform, seed=1, device=DEVICE, mode="translated")
    return torch.cat([batch for batch, _ in loader]).cpu()


def drawn_by_ours(transform, count, image=IMAGE):
    pairs = [(encode(image, "BMP"), 0)] * count
    loader = DataLoader(pairs, 250, transform=transform, seed=1, mode="translated")
    return torch.cat([batch for batch, _ in loader]).cpu()


def drawn_by_torchvision(transform, count, image=IMAGE):
    torch.manual_seed(0)
    drawn = np.stack([transform(image) for _ in range(count)])
    is_pillows = drawn.dtype == np.uint8
    return torch.from_numpy(drawn.transpose(0, 3, 1, 2) if is_pillows else drawn)


def outcomes(images):
    return Counter(image.tobytes() for image in images.numpy())


def likelihood(first, second):
    """That two counts of outcomes are of one distribution."""
    table = [[counts[one] for one in {*first, *second}] for counts in (first, second)]
    return stats.chi2_contingency(table).pvalue


FIXED = {
    "evaluation": lambda t: [t.Resize(36), t.CenterCrop(32), t.ToTensor(), t.Normalize(MEAN, STD)],
    "bicubic": lambda t: [t.Resize([29], BICUBIC), t.CenterCrop((21, 26)), t.ToTensor()],
    "squashed": lambda t: [t.Resize((30, 41)), t.PILToTensor()],
    "squashed and cut": lambda t: [t.Resize((30, 41)), t.CenterCrop(25), t.PILToTensor()],
    "padded": lambda t: [t.CenterCrop(48), t.ToTensor(), t.Normalize([0.5], [0.5])],
    "twice": lambda t: [t.Resize(50), t.RandomVerticalFlip(1), t.Resize((9, 8)), t.ToTensor()],
    "flip first": lambda t: [
        t.Resize(36),
        t.RandomHorizontalFlip(1),
        t.ToTensor(),
        t.CenterCrop(9),
    ],
    "gray": lambda t: [t.Grayscale(), t.Resize((20, 20)), t.ToTensor(), t.Normalize([0.4], [0.2])],
    "gray in three": lambda t: [t.Resize((20, 20)), t.Grayscale(3), t.ToTensor()],
    "colours": lambda t: [
        *(t.ColorJitter(hue=(-0.2, -0.2)), t.RandomSolarize(99.5, 1), t.RandomPosterize(5, 1)),
        *(t.CenterCrop(18), t.RandomAdjustSharpness(1.7, 1), t.RandomAutocontrast(1)),
        *(t.RandomEqualize(1), t.RandomInvert(1), t.PILToTensor()),
    ],
    "reference": lambda t: [
        *(t.Compose([t.Resize(40), t.CenterCrop(30)]), t.PILToTensor()),
        *(t.ConvertImageDtype(torch.float), t.Normalize(MEAN, STD)),
    ],
}


def assert_equals_torchvision(transform):
    expected = torch.stack([transform(image) for image in SHAPES])
    torch.testing.assert_close(ours(transform, SHAPES), expected)


@pytest.mark.parametrize("name", FIXED)
def test_without_randomness_the_batches_are_torchvisions(t, name):
    assert_equals_torchvision(t.Compose(FIXED[name](t)))


@pytest.mark.parametrize(
    "ending",
    [
        [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD), v2.ToPureTensor()],
        [v2.ToDtype(torch.float32), v2.Normalize([120, 110, 90], [60, 50, 70])],
        [v2.ToDtype(torch.uint8, scale=True), v2.Identity()],
        [v2.ToDtype(torch.float16, scale=True)],
        [v2.ToDtype(torch.bfloat16, scale=True)],
    ],
)
def test_the_v2_forms_of_to_tensor(ending):
    assert_equals_torchvision(v2.Compose([v2.Resize((16, 16)), v2.ToImage(), *ending]))


def test_to_image_first_gives_pillows_pixels_and_says_so(caplog):
    steps = [v2.Resize(36), v2.CenterCrop(32), v2.RandomHorizontalFlip(1)]
    usual = v2.Compose([v2.ToImage(), *steps])
    found = ours(usual, SHAPES)
    assert "has Resize after the conversion to a tensor" in caplog.text
    assert torch.equal(found, torch.stack([v2.Compose([*steps, v2.ToImage()])(x) for x in SHAPES]))
    torch.testing.assert_close(found, torch.stack([usual(x) for x in SHAPES]), atol=1, rtol=0)


def test_a_pretrained_models_own_transform():
    assert_equals_torchvision(ResNet50_Weights.IMAGENET1K_V2.transforms())


def jitter(t):
    return t.ColorJitter((1.4, 1.4), (0.6, 0.6), (1.8, 1.8), (0.1, 0.1))


# Each has few enough outcomes for torchvision to give them all. `off` makes a parameter wrong.
DISCRETE = {
    "flips": lambda t, off: [t.RandomHorizontalFlip(0.3 + off / 8), t.RandomVerticalFlip()],
    "jitter's order": lambda t, off: [t.RandomApply([jitter(t)], 0.8 - off / 5)],
    "gray": lambda t, off: [t.RandomSolarize(128, 0.4), t.RandomGrayscale(0.2 + off / 8)],
    "crop": lambda t, off: [t.Resize(9), t.RandomCrop((7, 9), padding=off)],
    "padded crop": lambda t, off: [t.RandomCrop((14, 20), padding=(1, 0, 2 + off, 3))],
    "small crop": lambda t, off: [t.RandomCrop((17, 18), padding=off, pad_if_needed=True)],
    "rand": lambda t, off: [t.RandAugment(1, 9 + off), t.RandomHorizontalFlip()],
    "rand, bicubic": lambda t, off: [t.RandAugment(1, 30, 31, BICUBIC, fill=[9, 99 + off, 199])],
    "trivial": lambda t, off: [t.TrivialAugmentWide(4 + off)],
    "trivial, bilinear": lambda t, off: [t.TrivialAugmentWide(3 + off, BILINEAR, fill=77)],
    "auto": lambda t, off: [t.AutoAugment(v1.AutoAugmentPolicy("svhn" if off else "imagenet"))],
}


@pytest.mark.parametrize("name", DISCRETE)
def test_each_outcome_is_one_of_torchvisions_and_as_frequent(name):
    wrong = outcomes(drawn_by_ours(v1.Compose(DISCRETE[name](v1, 1)), 2000))
    for t in (v1, v2):
        right = t.Compose(DISCRETE[name](t, 0))
        expected = outcomes(drawn_by_torchvision(right, 2000))
        found = outcomes(drawn_by_ours(right, 2000))
        # torchvision may have missed one of AutoAugment's rarest. Wrong pixels would miss far more.
        missed = sum(found[one] for one in found.keys() - expected.keys())
        assert missed <= (5 if name == "auto" else 0), t
        assert likelihood(found, expected) > UNLIKELY > likelihood(wrong, expected), t


@pytest.mark.parametrize("interpolation", [NEAREST, BILINEAR, BICUBIC])
@pytest.mark.parametrize("size", [(331, 57), (48, 48)])
def test_every_magnitude_of_every_operation_gives_torchvisions_pixels(interpolation, size):
    """The outcomes are listed, not drawn, so the image can be large enough to show rounding."""
    image = textured(*size)
    for transform, bins in (
        (v1.TrivialAugmentWide(13, interpolation), range(13)),
        (v1.RandAugment(1, 17, interpolation=interpolation), [17]),
    ):
        sides = [] if len(bins) > 1 else [size[::-1]]
        space = transform._augmentation_space(transform.num_magnitude_bins, *sides)
        expected = [
            v1.autoaugment._apply_op(image, name, sign * value, interpolation, None)
            for name, (values, signed) in space.items()
            for value in (values[list(bins)].tolist() if values.ndim else [0.0])
            for sign in ((1, -1) if signed else (1,))
        ]
        listed = outcomes(torch.stack([v1.functional.pil_to_tensor(one) for one in expected]))
        found = outcomes(drawn_by_ours(transform, 50 * len(bins) + 200, image))
        assert found.keys() <= listed.keys()
        assert len(found) > 0.8 * len(listed)


def coordinates():
    """Red is the column and green the row, times eight, so a crop's corners say where it was."""
    rows, columns = np.mgrid[:24, :32] * 8
    return Image.fromarray(np.dstack([columns, rows, rows * 0 + 200]).astype(np.uint8))


def measures(images):
    images = images.float().contiguous().numpy()
    corners = [images[:, c, at, at] for c in (0, 1) for at in (0, -1)]
    blues = np.sort(images[:, 2].reshape(len(images), -1))
    erased = images[:, 2] != blues[:, blues.shape[1] // 2, None, None]
    sides = [erased.any(axis).sum(1) for axis in (1, 2)]
    starts = [erased.any(axis).argmax(1) for axis in (1, 2)]
    spans = [corners[1] - corners[0], corners[3] - corners[2]]
    moments = [*images.mean((2, 3)).T, *images.std((2, 3)).T]
    return (np.array([*corners, *spans, *sides, *starts, *moments]) + 3e-4).round(2)


def tensor(t):
    return [t.ToTensor(), t.Normalize(MEAN, STD)]


CONTINUOUS = {
    "scale": lambda t, off: [t.RandomResizedCrop(16, (0.08 + off / 8, 1))],
    "ratio": lambda t, off: [t.RandomResizedCrop(16, ratio=(0.5 + off / 3, 2))],
    "resized twice": lambda t, off: [t.Resize(18), t.RandomResizedCrop(16, (0.3, 1 - off / 4))],
    "jitter": lambda t, off: [t.ColorJitter(0.4 - off / 5, 0.3, 0.5, 0.1)],
    "hue": lambda t, off: [t.ColorJitter(hue=0.2 - off / 15)],
    "two layers": lambda t, off: [t.RandAugment(2 + 2 * off)],
    "erased area": lambda t, off: [*tensor(t), t.RandomErasing(0.7, (0.02, 0.33 - off / 8))],
    "erased shape": lambda t, off: [*tensor(t), t.RandomErasing(1, ratio=(0.3 + off / 2, 3.3))],
    "noise": lambda t, off: [*tensor(t), t.RandomErasing(0.9, value=0 if off else "random")],
    "erased first": lambda t, off: [t.ToTensor(), t.RandomErasing(0.5 + off / 5), tensor(t)[1]],
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_draws_follow_torchvisions_distributions(name):
    def measured(draw, count, t, off=0):
        return measures(draw(t.Compose(CONTINUOUS[name](t, off)), count, coordinates()))

    def least_likelihood(found, expected):
        return stats.ks_2samp(found, expected, method="asymp", axis=1).pvalue.min()

    wrong = measured(drawn_by_ours, 2000, v1, off=1)
    for t in (v1, v2):
        found, expected = measured(drawn_by_ours, 2000, t), measured(drawn_by_torchvision, 1000, t)
        assert least_likelihood(found, expected) > UNLIKELY > least_likelihood(wrong, expected), t


def test_a_random_resized_crop_has_the_pixels_of_torchvisions_for_its_box():
    image, size = textured(7, 6), [9, 8]
    boxes = [
        (t, s, h, w)
        for t in range(6)
        for s in range(7)
        for h in range(1, 7 - t)
        for w in range(1, 8 - s)
    ]
    crops = [v1.functional.resized_crop(image, *box, size, BICUBIC) for box in boxes]
    listed = outcomes(torch.stack([v1.functional.pil_to_tensor(crop) for crop in crops]))
    found = outcomes(drawn_by_ours(v1.RandomResizedCrop(size, interpolation=BICUBIC), 500, image))
    assert len(found) > 50
    assert found.keys() <= listed.keys()


class Flip(v1.RandomHorizontalFlip):
    pass


class Preset:
    transforms = v1.Compose([v1.ToTensor()])


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ([v1.GaussianBlur(3)], "'GaussianBlur'.*no exact translation"),
        ([v2.AugMix()], "'AugMix'"),
        ([lambda image: image], "'<lambda>'"),
        ([Flip()], "'Flip'"),
        ([Preset()], r"'Preset'.*no exact translation"),
        ([v1.Resize(8, NEAREST)], "'Resize'.*nearest"),
        ([v2.Resize(8, max_size=9)], "'Resize'.*max_size"),
        ([v2.ToImage(), v2.Resize(8, antialias=False)], "'Resize'.*antialias=True"),
        ([v2.ToImage(), v2.RandomErasing(), v2.RandomInvert()], "'RandomInvert'.*before RandomEr"),
        ([v1.ToTensor(), v1.ColorJitter(0.1)], "'ColorJitter'.*before ToTensor"),
        ([v1.RandomCrop(8, 2, padding_mode="reflect")], "'RandomCrop'.*constant"),
        ([v1.RandomApply([v1.RandomRotation(5)])], "'RandomRotation'"),
        ([v1.Normalize(MEAN, STD)], "'Normalize'.*Put ToTensor"),
        ([v1.Grayscale(), *tensor(v1)], "'Normalize'.*3 values for 1 channel"),
        ([*tensor(v1), v1.CenterCrop(8)], "'CenterCrop'.*before Normalize"),
        ([v1.ToTensor(), v2.RandomErasing(value=0.5)], "'RandomErasing'.*0 or 'random'"),
        ([v1.ToTensor(), v2.ToDtype(torch.float64)], "'ToDtype'"),
    ],
)
def test_a_forced_translation_names_what_it_lacks(transforms, message):
    with pytest.raises(UnsupportedError, match=message):
        ours(v1.Compose(transforms), [IMAGE])


def test_images_that_cannot_make_a_batch_are_explained():
    with pytest.raises(DatasetError, match=r"differ in size, such as .*End the transform"):
        ours(v1.Compose([v1.Resize(16), v1.ToTensor()]), SHAPES)
    with pytest.raises((ValueError, RuntimeError), match=r"40x40 does not fit.*pad_if_needed"):
        ours(v1.RandomCrop(40), SHAPES)


def test_a_jpeg_is_decoded_as_pillow_does():
    files = [encode(image, "JPEG") for image in SHAPES]
    transform = v1.Compose(FIXED["evaluation"](v1))
    ((images, _),) = DataLoader(files, 5, transform=transform, device=DEVICE)
    expected = torch.stack([transform(Image.open(io.BytesIO(file))) for file in files])
    torch.testing.assert_close(images.cpu(), expected)
