"""The reader's decoders for PNG, WebP, BMP and PNM, beside Pillow. It needs no PyTorch."""

import itertools
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jpegs import noise, pillows, saved

from daliforge_ops._native_extras import extras
from daliforge_ops._runtime import kit
from daliforge_ops._runtime.kit.places import HOST, Place

READER = extras().Reader(2, HOST)
CROP = {"crop": "random", "size": [9, 11], "scale": [0.01, 1], "ratio": [0.2, 5]}
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7.append((0, 1, 1, 2))
# The colour type, its channels, and the bits of each.
KINDS = [(kind, 1, bits) for kind in (0, 3) for bits in (1, 2, 4, 8)]
KINDS += [(2, 3, 8), (4, 2, 8), (6, 4, 8)]
SIDES = st.integers(1, 40)
QUICKLY = settings(max_examples=150, deadline=None, database=None)


def loaded(file, resize=None, key=0):
    """None for a file that is left to Pillow."""
    constants = resize and kit.constants("Resize", resize)
    rows = np.array([-1, len(file), 0, key, 0], np.int64).tobytes()
    reading = READER.start((file,), rows, True, constants, 7)
    doubtful, height, width, _ = np.frombuffer(reading.outcomes(), np.int64)
    if doubtful:
        return None
    pixels, flag = np.empty((height, width, 3), np.uint8), np.zeros(1, np.uint8)
    reading.decode(Place(HOST), 0, 1, pixels.ctypes.data, flag.ctypes.data)
    return pixels


def assert_as_pillow(file, resize=CROP, keys=3):
    whole = pillows(file)
    np.testing.assert_array_equal(loaded(file), whole)
    for key in range(keys):
        (expected,) = kit.on_arrays("Resize", {"images": [whole], **resize}, 7, [key])
        np.testing.assert_array_equal(loaded(file, resize, key), expected)


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(width, height, kind, interlaced=False, seed=0, filters=5, colours=256, lost=0):
    """Any bytes are a filter's output, so noise gives every case of every filter."""
    random, (number, channels, bits) = np.random.default_rng(seed), kind
    rows = b""
    for left, top, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        length = -(-len(range(left, width, across)) * channels * bits // 8)
        for _ in range(top, height, down) if length else ():
            spread = random.choice([3, 256])  # Ties between Paeth's distances need small steps.
            row = random.integers(spread, size=length, dtype=np.uint8) - np.uint8(1)
            rows += bytes([random.integers(filters)]) + row.tobytes()
    stream = zlib.compress(rows[: len(rows) - lost])
    cuts = sorted([0, *random.integers(len(stream), size=3), len(stream)])
    header = struct.pack(">IIBBBBB", width, height, bits, number, 0, 0, interlaced)
    chunks = [chunk(b"IHDR", header)]
    chunks += [chunk(b"PLTE", random.bytes(3 * min(colours, 1 << bits)))] * (number == 3)
    chunks += [chunk(b"IDAT", stream[a:b]) for a, b in itertools.pairwise(cuts)]
    return b"\x89PNG\r\n\x1a\n" + b"".join([*chunks, chunk(b"IEND", b"")])


def from_the_top(bitmap):
    return bitmap[:22] + struct.pack("<i", -struct.unpack("<i", bitmap[22:26])[0]) + bitmap[26:]


def with_alpha(image):
    image.putalpha(image.getchannel("G"))
    return image


WRITERS = {
    "lossy WebP": lambda image: saved(image, "WEBP", quality=60),
    "lossless WebP": lambda image: saved(image, "WEBP", lossless=True, method=0),
    "WebP with alpha": lambda image: saved(with_alpha(image), "WEBP"),
    "BMP": lambda image: saved(image, "BMP"),
    "BMP from the top": lambda image: from_the_top(saved(image, "BMP")),
    "gray BMP": lambda image: saved(image.convert("L"), "BMP"),
    "BMP with a palette": lambda image: saved(image.convert("P"), "BMP"),
    "PPM": lambda image: saved(image, "PPM"),
    "PGM": lambda image: saved(image.convert("L"), "PPM"),
    "PNG with a transparent colour": lambda image: saved(image, "PNG", transparency=(1, 2, 3)),
}


@QUICKLY
@given(SIDES, SIDES, st.sampled_from(KINDS), st.booleans(), st.integers(0, 99))
def test_every_kind_of_png_equals_pillows(width, height, kind, interlaced, seed):
    assert_as_pillow(png(width, height, kind, interlaced, seed))


@QUICKLY
@given(SIDES, SIDES, st.sampled_from(list(WRITERS)), st.integers(0, 99))
def test_the_other_formats_equal_pillows(width, height, writer, seed):
    assert_as_pillow(WRITERS[writer](noise(height, width, seed)))


@pytest.mark.parametrize("crop", ["random", "center"])
@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_a_large_image_is_resized_on_the_host_with_the_same_result(kind, crop):
    file = saved(noise(900, 1100, strength=9), kind, compress_level=1, method=0)
    assert_as_pillow(file, {"crop": crop, "size": [40, 50], "scale": [0.8, 1]}, keys=1)


SOUND = png(20, 20, (2, 3, 8))
FOR_PILLOW = {
    "a wrong checksum": SOUND[:60] + bytes([SOUND[60] ^ 1]) + SOUND[61:],
    "too few rows": png(20, 20, (2, 3, 8), lost=5),
    "an unknown filter": png(20, 20, (2, 3, 8), filters=9),
    "a colour beyond the palette": png(20, 20, (3, 1, 8), colours=5),
    "16 bits": png(20, 20, (0, 1, 16)),
    "no pixels": png(0, 20, (2, 3, 8)),
    "an animation": saved(noise(9, 9), "WEBP", save_all=True, append_images=[noise(9, 9, 1)]),
    "a short bitmap": saved(noise(9, 9), "BMP")[:-1],
}


@pytest.mark.parametrize("name", FOR_PILLOW)
def test_what_is_damaged_or_unusual_is_left_to_pillow(name):
    assert loaded(FOR_PILLOW[name]) is None


def with_right_checksums(file):
    at, mended = 8, file[:8]
    while (end := at + 12 + int.from_bytes(file[at : at + 4], "big")) <= len(file):
        mended, at = mended + chunk(file[at + 4 : at + 8], file[at + 8 : end - 4]), end
    return mended + file[at:]


def test_corrupted_files_are_decoded_or_left_and_never_crash():
    """The `sanitizers` run repeats this under ASan and UBSan."""
    random, outcomes = np.random.default_rng(0), []
    files = [png(30, 23, kind, interlaced) for kind in KINDS for interlaced in (False, True)]
    files += 2 * [write(noise(23, 30)) for write in WRITERS.values()]
    for key, file in enumerate(files * 60):
        changed = np.frombuffer(file, np.uint8).copy()
        places = random.integers(random.choice([64, len(file)]), size=random.integers(1, 4))
        changed[places] ^= np.uint8(1) << random.integers(8, size=len(places), dtype=np.uint8)
        file = changed.tobytes()
        file = with_right_checksums(file) if file.startswith(b"\x89PNG") else file
        if np.prod(extras().claimed_size(file), dtype=float) < 1e5:
            outcomes.append(loaded(file, CROP, key) is None)
    assert min(outcomes.count(True), outcomes.count(False)) > 300
