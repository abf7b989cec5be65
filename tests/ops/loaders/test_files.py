"""What real folders hold. These checks need no timm."""

import gc
import io
import struct
from pathlib import Path

import numpy as np
import pytest
from made_up import RAW, encode, numbered, numbers, textured, write, write_numbered, write_shard
from PIL import Image

from daliforge_ops.timm import CorruptImageError, create_dataset, create_loader

SIDE = 64
IMAGE = textured(SIDE, SIDE)
JPEG = encode(IMAGE, "JPEG")
PNG = encode(IMAGE, "PNG")


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(IMAGE, "JPEG", exif=exif)


def translucent():
    image = IMAGE.copy()
    image.putalpha(textured(SIDE, SIDE, seed=1).convert("L"))
    return encode(image, "PNG")


def animated(mode):
    """Its first frame is not the picture that a viewer without animation shows."""
    frames = [textured(SIDE, SIDE, seed).convert(mode) for seed in (1, 2)]
    options = {"save_all": True, "append_images": frames, "default_image": True}
    return encode(IMAGE.convert(mode), "PNG", **options)


def bmp_of_16_bits():
    pixels = np.random.default_rng(0).integers(0, 1 << 15, SIDE * SIDE, "<u2").tobytes()
    header = struct.pack("<IIIIiiHHII", 54 + len(pixels), 0, 54, 40, SIDE, SIDE, 1, 16, 0, 0)
    return b"BM" + header + bytes(16) + pixels


UNUSUAL = {
    "animated.png": animated("RGB"),
    "animated-palette.png": animated("P"),
    "16-bit-bmp.jpg": bmp_of_16_bits(),
    "100-levels-pgm.jpg": b"P5 64 64 100\n" + bytes(range(64)) * 64,
    "ppm.jpg": encode(IMAGE, "PPM"),
    "gray.jpg": encode(IMAGE.convert("L"), "JPEG"),
    "cmyk.jpg": encode(IMAGE.convert("CMYK"), "JPEG"),
    "progressive.jpg": encode(IMAGE, "JPEG", progressive=True),
    "turned.jpg": turned(),
    "trailer.jpg": JPEG + b"\0a camera's notes" * 9,
    "UPPER.JPG": JPEG,
    "größe 图片 'x'.jpeg": JPEG,
    "not-utf8-\udcff.jpg": JPEG,
    "png.JPEG": PNG,
    "alpha.png": translucent(),
    "palette.png": encode(IMAGE.convert("P"), "PNG", transparency=3),
    "one-bit.png": encode(IMAGE.convert("1"), "PNG"),
    "16-bit.png": encode(Image.fromarray(np.asarray(IMAGE)[..., 0].astype(np.uint16) * 2), "PNG"),
    "gif.jpg": encode(IMAGE, "GIF"),
    "webp.jpg": encode(IMAGE, "WEBP"),
    "bmp.jpg": encode(IMAGE, "BMP"),
    "tiff.jpg": encode(IMAGE, "TIFF"),
}

CORRUPT = {
    "empty": b"",
    "web page": b"<html>404</html>",
    "cut JPEG": JPEG[: len(JPEG) - 200],
    "cut PNG": PNG[: len(PNG) // 2],
    "damaged inside": PNG[:60] + bytes(200) + PNG[260:],
    "missing": None,
    "a folder": None,
}


def test_unusual_files_give_pillows_pixels(tmp_path):
    for name, content in UNUSUAL.items():
        write(tmp_path / "κλάση" / name, content)
    for stray in ("Thumbs.db", ".DS_Store", "κλάση/notes.txt", "κλάση/._gray.jpg", "left.tar"):
        write(tmp_path / stray, b"stray")
    dataset = create_dataset("", tmp_path)
    names = dataset.filenames(basename=True)
    assert sorted(names) == sorted(UNUSUAL)

    loader = create_loader(dataset, SIDE, 4, crop_pct=1.0, **RAW)
    for _ in range(2):
        images = [image for batch, _ in loader for image in batch.permute(0, 2, 3, 1).round()]
        for name, image in zip(names, images, strict=True):
            expected = Image.open(io.BytesIO(UNUSUAL[name])).convert("RGB")
            assert np.array_equal(image.cpu().numpy(), np.asarray(expected)), name


def test_a_warning_of_pillows_names_its_file(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", SIDE * SIDE - 1)
    path = write(tmp_path / "large.jpg", UNUSUAL["cmyk.jpg"])
    list(create_loader(tmp_path, 16, 1, **RAW))
    assert f"Pillow warns of {path}: Image size" in caplog.text


@pytest.fixture(params=CORRUPT)
def spoilt(request, tmp_path):
    """Twelve samples, of which number 9, the last of its class, is corrupt."""
    dataset = create_dataset("", write_numbered(tmp_path, 12))
    path = tmp_path / "class0" / "9.png"
    path.unlink()
    if CORRUPT[request.param] is not None:
        path.write_bytes(CORRUPT[request.param])
    if request.param == "a folder":
        path.mkdir()
    return dataset, str(path)


def test_training_names_a_corrupt_file_and_takes_the_next(spoilt, caplog):
    dataset, path = spoilt
    loader = create_loader(dataset, 16, 4, is_training=True, color_jitter=None, **RAW)
    for _ in range(2):
        batches = list(loader)
        assert sorted(numbers(batches)) == [*range(9), 10, 10, 11]
        labels = [label for _, labels in batches for label in labels.tolist()]
        assert labels == [number // 10 for number in numbers(batches)]
    assert caplog.text.count(f"Cannot load {path}") == 1


def test_evaluation_raises_at_a_corrupt_file_and_works_once_it_is_mended(spoilt, tmp_path):
    dataset, path = spoilt
    loader = create_loader(dataset, 16, 4, **RAW)
    batches = []
    with pytest.raises(CorruptImageError, match=path):
        batches.extend(loader)
    assert numbers(batches) in ([], list(range(4)), list(range(8)))  # DALI 1 may fail ahead.
    if Path(path).is_dir():
        Path(path).rmdir()
    write(tmp_path / path, numbered(9))
    assert numbers(loader) == list(range(12))


@pytest.mark.parametrize("seed", range(3))
def test_many_damaged_files_are_survived_and_leave_no_threads_behind(tmp_path, seed):
    for number in range(5):
        write(tmp_path / "damaged" / f"{number}" / "image.png", CORRUPT["damaged inside"])
        write(tmp_path / "damaged" / f"{number}" / "sound.png", PNG)
    loader = create_loader(tmp_path, 16, 1, is_training=True, num_threads=4, seed=seed, **RAW)
    next(iter(loader))
    loader._engine.rest()  # Or the count may fall between two pipelines.
    gc.collect()
    before = len(list(Path("/proc/self/task").iterdir()))
    list(loader)
    assert len(list(Path("/proc/self/task").iterdir())) <= before + 4


def test_a_file_that_only_pillow_decodes_is_rewritten(tmp_path):
    """The reader passes an animated WebP, which DALI does not claim to decode."""
    write_numbered(tmp_path, 6)
    frames = [Image.new("RGB", (20, 20), (number, 0, 0)) for number in (4, 200)]
    animated = encode(frames[0], "WEBP", save_all=True, append_images=frames[1:], lossless=True)
    write(tmp_path / "class0" / "4.png", animated)
    assert numbers(create_loader(tmp_path, 16, 2, **RAW)) == list(range(6))


def test_training_stops_when_nothing_loads(tmp_path):
    for number in range(30):
        write(tmp_path / "a" / f"{number}.jpg", b"")
    with pytest.raises(CorruptImageError, match="20 samples in a row"):
        list(create_loader(tmp_path, 16, 4, is_training=True, **RAW))


def test_a_corrupt_member_of_a_shard_is_named(tmp_path):
    members = {"a.png": numbered(0), "a.cls": b"0", "b.jpg": JPEG[:300], "b.cls": b"1"}
    write_shard(tmp_path / "0.tar", members)
    with pytest.raises(CorruptImageError, match=r"0\.tar/b\.jpg"):
        list(create_loader(tmp_path, 16, 2, **RAW))


def test_an_image_too_large_for_the_operators_is_named(tmp_path, caplog):
    write_numbered(tmp_path, 4)
    write(tmp_path / "class0" / "1.png", encode(Image.new("RGB", (16385, 2)), "PNG"))
    loader = create_loader(tmp_path, 16, 4, is_training=True, color_jitter=None, **RAW)
    assert sorted(numbers(loader)) == [0, 2, 2, 3]
    assert "1.png" in caplog.text
    with pytest.raises(CorruptImageError, match=r"1\.png: .*16384"):
        list(create_loader(tmp_path, 16, 4, **RAW))
