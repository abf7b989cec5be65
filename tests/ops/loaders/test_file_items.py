"""Items that hold files mean the same in every mode."""

import pytest
import torch
from beside_pytorch import JPEGS, Photos, compare
from made_up import encode, numbered, numbers, textured, write, write_numbered
from PIL import Image
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from daliforge_ops.data import CorruptImageError, DataLoader, UnsupportedError

SMALL = v1.Compose([v1.Resize((6, 8)), v1.PILToTensor()])
MODES = pytest.mark.parametrize("mode", ["translated", "deferred", "pytorch"])


class Listing(data.Dataset):
    def __init__(self, items, transform=None):
        self.items, self.transform = items, transform

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


@MODES
def test_each_kind_of_item_gives_images_and_labels(tmp_path, mode):
    path = write(tmp_path / "no suffix", JPEGS[3])
    expected = SMALL(Image.open(path).convert("RGB"))
    kinds = [
        ((path, [1, 2]), [1, 2]),
        ((str(path), 0.5), 0.5),
        ({"img": JPEGS[3], "y": 4}, 4),
        (torch.frombuffer(bytearray(JPEGS[3]), dtype=torch.uint8), -1),
    ]
    for item, label in kinds:
        for dataset, transform in (([item], SMALL), (Listing([item], SMALL), None)):
            (batch,) = DataLoader(dataset, transform=transform, mode=mode, decoder="daliforge")
            assert type(batch) is list and batch[1].tolist() == [label]
            assert torch.equal(batch[0][0].cpu(), expected)


@MODES
def test_a_corrupt_file_is_replaced_left_out_or_named(tmp_path, mode, caplog):
    write_numbered(tmp_path, 6)
    bad = [str(write(tmp_path / "class0" / f"{n}.png", numbered(n)[:90])) for n in (2, 3)]
    for dataset in (tmp_path, ImageFolder(tmp_path).samples):
        with pytest.raises(CorruptImageError, match=r"2\.png"):
            list(DataLoader(dataset, 2, mode=mode))
        assert sorted(numbers(DataLoader(dataset, 2, True, mode=mode))) == [0, 1, 4, 4, 4, 5]
        loader = DataLoader(dataset, 2, skip_corrupt=True, mode=mode)
        assert [numbers([batch]) for batch in loader] == [[0, 1], [4, 5]]
        assert loader.corrupt_files == bad and "Left out 2 corrupt file(s)" in caplog.text
    loader = DataLoader(ImageFolder(tmp_path, SMALL), 3, skip_corrupt=True, mode=mode)
    assert numbers(loader) == [0, 1, 4, 5] and loader.corrupt_files == bad


def test_the_first_fetch_shows_that_a_data_set_gives_files():
    dataset = Listing([(numbered(n), n) for n in range(9)], SMALL)
    loader = DataLoader(dataset, 2, sampler=iter(range(8, -1, -1)), num_workers=1)
    assert numbers(loader) == list(range(8, -1, -1))
    assert loader.report() == {"mode": "translated", "images": 9, "deferred": 9, "reasons": {}}


def test_further_fields_are_kept_and_a_collate_fn_gets_the_items_as_they_are():
    items = [{"image": file, "label": 1, "name": "cat"} for file in JPEGS]
    (batch,) = DataLoader(items, 6, transform=SMALL)
    assert batch["image"].shape == (6, 3, 6, 8) and batch["name"] == ["cat"] * 6
    assert list(DataLoader(items, 6, collate_fn=list)) == [items]
    ((first, *_),) = DataLoader(items, 6, collate_fn=list, transform=SMALL)
    assert first.keys() == items[0].keys() and first["image"].shape == (3, 6, 8)


def test_a_path_beside_decoded_fields_is_only_a_text(tmp_path):
    path, views = str(write(tmp_path / "a.jpg", JPEGS[0])), [torch.ones(3, 2, 2)] * 2
    for item in (
        {"views": views, "path": path},
        {"features": torch.ones(4), "path": path},
        (path, views),
    ):
        compare([item], mode=None)


def test_a_random_crop_of_a_tensor_has_torchvisions_pixels_by_default(tmp_path):
    for number in range(4):
        write(tmp_path / "class" / f"{number}.jpg", JPEGS[number])
    compare(ImageFolder(tmp_path, v2.Compose([v2.ToImage(), v2.RandomResizedCrop(24)])), mode=None)


def test_masks_and_boxes_are_transformed_with_their_image():
    mask = tv_tensors.Mask((torch.arange(83) < 2).expand(61, 83))
    box = tv_tensors.BoundingBoxes([[0, 0, 3, 8]], format="XYXY", canvas_size=(61, 83))
    flip = v2.Compose([v2.RandomHorizontalFlip(1), v2.ToImage()])
    ((_, masks),) = DataLoader([(JPEGS[0], mask)], transform=flip)
    (batch,) = DataLoader([{"image": JPEGS[0], "boxes": box, "id": 1}], transform=flip)
    assert masks[0, 0].nonzero().flatten().tolist() == [81, 82]
    assert batch["boxes"].tolist() == [[[80, 0, 83, 8]]]
    with pytest.raises(UnsupportedError, match="leave the masks and boxes behind"):
        list(DataLoader([(JPEGS[0], mask)], transform=SMALL))


@MODES
@pytest.mark.parametrize("colours", [None, "L"])
def test_hugging_faces_rotation_and_mode_are_followed(tmp_path, mode, colours):
    datasets = pytest.importorskip("datasets")
    images = []
    for turn in (1, 3, 6, 8):
        exif = Image.Exif()
        exif[274] = turn
        file = encode(textured(seed=turn), "JPEG", exif=exif)
        path = str(write(tmp_path / f"{turn}.jpg", file))
        images.append({"bytes": file, "path": None} if turn % 2 else {"bytes": None, "path": path})
    dataset = datasets.Dataset.from_dict({"photo": images, "label": range(4)})
    dataset = dataset.cast_column("photo", datasets.Image(colours))
    ((found, labels),) = DataLoader(dataset, 4, transform=SMALL, mode=mode, decoder="daliforge")
    assert torch.equal(found.cpu(), torch.stack([SMALL(row["photo"]) for row in dataset]))
    assert labels.tolist() == [0, 1, 2, 3]
    if mode != "translated":  # A format is the user's own transform.
        compare(dataset.with_format("numpy"), 1, mode=mode)
        compare(dataset.with_format(None, columns=["label"]), mode=mode)


def test_a_transform_replaces_the_data_sets_own_or_is_refused(folder):
    class Own(ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], index

    dataset = Own(folder, own := v1.ToTensor())
    assert next(iter(DataLoader(dataset, 2, transform=SMALL)))[0].shape == (2, 3, 6, 8)
    assert dataset.transform is own

    class Captioned(Listing):
        def __getitem__(self, index):
            return "a caption", self.transform(textured())

    assert next(iter(DataLoader(Captioned([0]), transform=SMALL)))[1].shape == (1, 3, 6, 8)
    ((images, _),) = DataLoader(Photos(lambda image: image), 6, transform=SMALL)
    assert images.shape == (6, 3, 6, 8)
    with pytest.raises(UnsupportedError, match="does not call its attribute `transform`"):
        list(DataLoader(Photos(own), transform=SMALL))


def test_each_loop_looks_at_the_data_set_anew(folder):
    dataset = ImageFolder(folder, SMALL)
    loader = DataLoader(dataset, 8, True)
    list(loader)
    dataset.transform = v1.Compose([v1.CenterCrop(5), v1.PILToTensor()])
    dataset.samples = [(path, 9) for path, _ in dataset.samples * 2]
    assert {(images.shape[-1], *labels.unique().tolist()) for images, labels in loader} == {(5, 9)}
    assert loader.report() == {"mode": "translated", "images": 150, "deferred": 150, "reasons": {}}
    del dataset.samples[5:]
    assert sorted(numbers(loader)) == list(range(5))
    dataset.transform = lambda image: torch.zeros(2)
    assert next(iter(loader))[0].shape == (5, 2) and loader.report()["mode"] != "translated"
