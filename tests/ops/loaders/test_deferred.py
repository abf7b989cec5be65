"""The deferred mode: what it defers, what it reports, and what it leaves as it was."""

import gc
import inspect
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import timm.data
import torch
from beside_pytorch import JPEGS, Photos, assert_alike, assert_deferred, compare, seed_all
from made_up import DEVICE, encode, textured, write
from PIL import Image, ImageFile, ImageFilter, ImageOps
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import daliforge_ops as ops
from daliforge_ops.data import CorruptImageError, DataLoader
from daliforge_ops.loading.record import pixels
from daliforge_ops.loading.replay import program

NORMAL = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
SMALL = v1.Compose([v1.Resize((12, 16)), v1.ToTensor()])


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def recipes(t):
    floats = [v1.ToTensor(), t.Normalize(*NORMAL)]
    typed = [t.PILToTensor(), t.ConvertImageDtype(torch.float), t.Normalize(*NORMAL)]
    crop = [t.RandomResizedCrop(24), t.RandomHorizontalFlip()]
    colours = [t.ColorJitter(0.4, 0.4, 0.2, 0.1), t.RandomGrayscale(0.4), blur]
    warps = [t.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 9), t.RandomRotation(30, expand=True)]
    pads = [t.RandomCrop(24, 4, padding_mode="reflect"), t.Pad(2, 9)]
    return {
        "colours": [*crop, *colours, t.RandomSolarize(99), *floats],
        "evaluation": [t.Resize(30), t.CenterCrop(36), *floats],
        "policies": [*crop, t.RandAugment(4), t.TrivialAugmentWide(), t.AutoAugment(), *floats],
        "erasing": [*crop, *typed, t.RandomErasing(0.7), t.RandomErasing(0.7, value="random")],
        "warps": [*warps, *crop, *floats],
        "padding": [t.Resize(20), *pads, *floats],
    }


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", recipes(v1))
def test_torchvisions_transforms_are_deferred(t, name):
    assert_deferred(compare(Photos(t.Compose(recipes(t)[name])), shuffle=True, epochs=4))


@pytest.mark.parametrize("policy", ["rand-m9-mstd0.5-inc1", "original", None])
def test_timms_transforms_are_deferred(policy):
    options = {
        "auto_augment": policy,
        "re_prob": 0.5,
        "re_mode": "pixel",
        "interpolation": "random",
    }
    transform = timm.data.create_transform(24, is_training=True, **options)
    assert_deferred(compare(Photos(transform), num_workers=2, epochs=3))


@pytest.mark.parametrize("mix", [v2.MixUp(num_classes=6), v2.CutMix(num_classes=6)])
def test_mixing_in_a_collate_fn_is_deferred(mix):
    assert_deferred(compare(Photos(SMALL), collate_fn=lambda all: mix(*data.default_collate(all))))


@dataclass
class Sample:
    views: list
    target: dict
    caption: str


@pytest.mark.parametrize("workers", [0, 2])
def test_masks_boxes_and_the_users_own_classes_come_through(workers):
    types = {tv_tensors.Image: torch.float16, "others": None}
    fill = {Image.Image: (9, 99, 199), "others": 0}
    steps = v2.Compose(
        [v2.RandomZoomOut(fill, p=1), v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(types)]
    )

    def work(image):
        box = tv_tensors.BoundingBoxes([[1, 2, 9, 8]], format="XYXY", canvas_size=image.size[::-1])
        mask = tv_tensors.Mask(torch.rand(image.size[::-1]) < 0.5)
        first, target = steps(image, {"boxes": box, "mask": mask})
        return Sample([first, SMALL(image)], target, "a photo")

    assert_deferred(compare(Photos(work), collate_fn=lambda all: all, num_workers=workers))


def test_views_of_a_file_share_one_decode_in_programs_of_bounded_size(monkeypatch):
    written = []
    write_all = program.Writer.write
    monkeypatch.setattr(program, "_MOST_PIXELS", 10_000)
    monkeypatch.setattr(
        program.Writer, "write", lambda self, all: (write_all(self, all), written.append(self))
    )
    view = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])
    assert_deferred(compare(Photos(lambda image: [view(image) for _ in range(10)]), 6))
    (writer,) = written
    assert [len(one.files) for one in writer.programs] == [3, 2, 1]


def test_other_files_in_a_batch_are_left_to_pillow_and_reported(caplog):
    def work(image):
        if image.width == 32:
            image.paste(0, (0, 0, 4, 4))
        return SMALL(image)

    photo = textured()
    others = [encode(photo, "PNG"), encode(photo, "JPEG", progressive=True)]
    report = compare(
        Photos(work, [*JPEGS, *others, encode(photo.convert("CMYK"), "JPEG")]), 9, epochs=2
    )
    line = inspect.getsourcelines(work)[1] + 2
    assert report == {
        "mode": "deferred",
        "images": 18,
        "deferred": 12,
        "reasons": {
            f"Pillow's paste, in work (test_deferred.py:{line})": 2,
            "a PNG file": 2,
            "a JPEG that is CMYK, or is read as a draft": 2,
        },
    }
    (message,) = caplog.messages
    assert "deferred 6 of its first 9 images" in message and "Pillow's paste" in message


def test_what_rounds_in_its_own_way_is_not_deferred():
    for step in (
        v1.GaussianBlur(3),
        v1.Compose([v1.PILToTensor(), v1.Resize((9, 9)), v1.ToPILImage()]),
    ):
        assert compare(Photos(v1.Compose([step, SMALL])))["deferred"] == 0


@pytest.mark.parametrize(
    "work",
    [
        lambda image: (image.draft("RGB", (16, 16)), image.convert("RGB"))[1],
        lambda image: (image.thumbnail((20, 20)), image.convert("RGB"))[1],
        lambda image: (image.load(), image.draft("L", (8, 8)), image.convert("RGB"))[2],
        lambda image: ImageOps.exif_transpose(image).convert("RGB"),
        lambda image: (ImageOps.exif_transpose(image, in_place=True), image.convert("RGB"))[1],
        lambda image: Image.new("RGB", (4, 4), (len(image.format), image.layers, image.width)),
        lambda image: Image.open(io.BytesIO(encode(image, "JPEG", quality=30))).convert("RGB"),
    ],
)
def test_an_opened_file_is_still_pillows_own_kind(work):
    exif = Image.Exif()
    exif[274] = 6
    files = [*JPEGS, encode(textured(), "JPEG", exif=exif)]
    compare(Photos(lambda image: SMALL(work(image)), files, mode=None))


def test_images_and_tensors_that_a_data_set_keeps_serve_later_batches_and_the_script():
    class Caching(Photos):
        def __getitem__(self, index):
            if index not in self.kept:
                image = super().__getitem__(index)[0]
                self.kept[index] = image, SMALL(image)
            return SMALL(self.kept[index][0]), self.kept[index][1]

    dataset = Caching(lambda image: image)
    dataset.kept = {}
    loader = DataLoader(dataset, 6, mode="deferred")
    (first,), (second,) = loader, loader
    expected = torch.stack([SMALL(image) for image, _ in Photos(lambda image: image)])
    assert_alike([first, second], [[expected, expected]] * 2)
    assert (loader.report()["images"], loader.report()["deferred"]) == (6, 6)
    image, tensor = dataset.kept[0]
    assert torch.equal(tensor + 1, expected[0] + 1)
    assert type(image.resize((3, 3))) is Image.Image and torch.equal(SMALL(image), expected[0])


def test_what_outlives_its_batch_is_computed_once_and_lets_go_of_its_files():
    kept, means = {}, [0]

    def work(image):
        small = kept.setdefault(image.size, image.resize((20, 20)))
        return SMALL(small), np.array(small.crop((0, 0, 2, 2)))

    def collate(samples):
        means[0] = 0.5 * means[0] + torch.stack([image for (image, _), _ in samples])
        return means[0]

    def held():
        gc.collect()
        files = [one for one in gc.get_objects() if type(one) is pixels.File]
        return len(files), sum(one._computed is not None for one in files)

    before, loader = held()[0], DataLoader(Photos(work), 6, collate_fn=collate, mode="deferred")
    list(loader)
    assert held() == (before + 6, 0)
    list(loader), list(loader)
    assert held() == (before, 0) and {type(one) for one in kept.values()} == {Image.Image}


def padded(samples, blank):
    images = [image for image, _ in samples]
    batch = blank(images[0], (len(images), 3, 97, 130))
    for image, place in zip(images, batch, strict=True):
        place[:, : image.shape[1], : image.shape[2]].copy_(image)
    return batch


@pytest.mark.parametrize(
    "blank",
    [
        lambda image, shape: torch.zeros(shape, dtype=image.dtype, device=image.device),
        lambda image, shape: image.new(*shape).fill_(7),
        lambda image, shape: image.new_full(shape, 2),
    ],
)
def test_padding_into_a_blank_batch_is_deferred(blank):
    assert_deferred(compare(Photos(v1.ToTensor()), collate_fn=partial(padded, blank=blank)))


def in_threads(image):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda side: SMALL(image.resize((side, 9))), range(9, 17)))


def catching(image):
    try:
        return v1.PILToTensor()(image)[:, :4, :4].mul_(0.5)
    except RuntimeError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "work",
    [
        v2.Compose([v2.Resize((16, 16)), v2.ToImage(), v2.JPEG(50)]),
        lambda image: torch.jit.script(v1.Normalize(*NORMAL))(SMALL(image)),
        in_threads,
        catching,
    ],
)
def test_code_that_goes_around_the_dispatcher(work):
    compare(Photos(work, JPEGS[:3]))


def test_a_batch_keeps_its_types_and_attributes_or_may_be_a_generator():
    with tv_tensors.set_return_type("TVTensor"):
        compare(Photos(v2.Compose([v2.Resize((4, 4)), v2.ToImage()])))

    def tagged(samples):
        samples[0][0].tag = "first"
        return samples[0][0], (image for image, _ in samples)

    ((first, images),) = DataLoader(Photos(SMALL), 6, collate_fn=tagged, mode="deferred")
    assert first.tag == "first" and torch.equal(next(images), first.cpu())


def test_nothing_is_replaced_outside_the_fetch_or_on_other_threads():
    functions = Image.open, v1.functional.to_tensor, ImageOps.expand
    before = [(one.__code__, one.__kwdefaults__) for one in functions]
    seen = []

    def work(image):
        other = threading.Thread(target=lambda: seen.append(Image.open(io.BytesIO(JPEGS[0]))))
        other.start(), other.join()
        return SMALL(image) if image.width != 64 else 1 / 0

    batches = iter(DataLoader(Photos(work), 3, mode="deferred"))
    assert type(next(batches)[0]) is torch.Tensor
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert [(one.__code__, one.__kwdefaults__) for one in functions] == before
    assert {type(image).__name__ for image in seen} == {"JpegImageFile"}


def test_a_cut_file_fails_where_it_does_in_pillow(monkeypatch):
    class Catching(Photos):
        def __getitem__(self, index):
            try:
                return super().__getitem__(index)
            except OSError as error:
                return torch.zeros(3, 12, 16), len(str(error))

    dataset = Catching(SMALL, [JPEGS[0], JPEGS[0][:-300], JPEGS[1][:100]])
    assert compare(dataset)["deferred"] == 1
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    compare(dataset)


def damaged():
    """Its markers are whole, so only decoding it shows the damage."""
    whole = encode(textured(160, 120), "JPEG")
    return whole[:900].rstrip(b"\xff") + whole[-900:].lstrip(b"\0")


def test_a_file_that_turns_out_damaged_gets_pillows_pixels_or_is_named(tmp_path, monkeypatch):
    files = [JPEGS[0], write(tmp_path / "bad.jpg", damaged()), JPEGS[1]]
    assert_deferred(compare(Photos(SMALL, files)))

    def fail(image):
        raise OSError("broken data stream")

    monkeypatch.setattr(ImageFile.ImageFile, "load", fail)
    with pytest.raises(CorruptImageError, match=r"bad\.jpg: broken data stream"):
        list(DataLoader(Photos(SMALL, files), 3, mode="deferred"))


def test_a_kit_operator_on_an_image_is_deferred_and_runs_once_for_the_batch(monkeypatch):
    from daliforge_ops._runtime.kit import arrays

    def work(image):
        image = ops.resized_crop(image.rotate(9), size=20)
        assert isinstance(image, Image.Image)
        image = ops.augment(ImageOps.mirror(image), policy="rand-m9")
        return SMALL(image), ops.augment(image.convert("L"), hflip=0.5, mean=0.5, std=0.2)

    assert_deferred(compare(Photos(work), num_workers=2))
    compare(Photos(lambda image: work(image)[0].numpy() + work(image)[1].sum().item()))
    calls, call = [], arrays.call

    def noting(name, values, *more):
        calls.extend([name] * isinstance(values["images"], list))
        return call(name, values, *more)

    monkeypatch.setattr(arrays, "call", noting)
    seed_all()
    ((first, _), _), *_ = DataLoader(Photos(work, JPEGS[:1] * 6), 6, mode="deferred")
    assert calls == ["Resize", "Augment", "Augment"]
    assert first.device.type == DEVICE and not torch.equal(first[0], first[1])
