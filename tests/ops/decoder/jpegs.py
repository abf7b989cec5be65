"""Writes JPEG files of every kind. Run it to make the shim's stored files again.

Pillow writes only three samplings, and no unusual framing, so this has a small encoder too.
"""

import io
import struct
import sys

import numpy as np
from PIL import Image
from scans import Scan, marker, random_script, scripted

import daliforge_ops
from daliforge_ops.tests.cases import assert_same, to_host

SAMPLINGS = [
    *([luma, (1, 1), (1, 1)] for luma in [(1, 2), (4, 1), (1, 4), (4, 2), (2, 4), (3, 1), (2, 3)]),
    [(2, 2), (2, 1), (1, 2)],
    [(1, 1), (2, 2), (1, 1)],
    [(2, 1), (2, 1), (2, 1)],
    [(4, 1), (2, 1), (1, 1)],
]


def noise(height, width, seed=0, strength=255):
    """Ramps with noise on them."""
    y, x, c = np.ogrid[:height, :width, :3]
    added = np.random.default_rng(seed).integers(strength + 1, size=(height, width, 3))
    return Image.fromarray(((y * (3 + c) + x * (5 - 2 * c) + added) % 256).astype(np.uint8))


def saved(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pillows(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def decode(files, **options):
    from made_up import DEVICE  # It imports PyTorch, which the tests of other formats do without.

    return to_host(daliforge_ops.decode(files, device=DEVICE, **options))


def assert_like_pillow(file, seed=0):
    expected, random = pillows(file), np.random.default_rng(seed)
    top, left = random.integers(expected.shape[:2])
    height, width = 1 + random.integers(np.subtract(expected.shape[:2], (top, left)))
    crops = [(0, 0, *expected.shape[:2]), (top, left, height, width)]
    part = expected[top : top + height, left : left + width]
    assert_same(decode([file, file], crop=np.array(crops).tolist()), [expected, part])


def without(file, code):
    """The file without the markers of one kind in its header."""
    at, kept = 2, file[:2]
    while file[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(file[at + 2 : at + 4], "big")
        kept += file[at:end] if file[at + 1] != code else b""
        at = end
    return kept + file[at:]


def written(height, width, factors, seed=0, restart=0, ids=(1, 2, 3), extra=b"", fill=0):
    """Random coefficients with any sampling. Its AC codes are up to 16 bits long.

    `extra` goes into the header, and `fill` bytes of FF before each marker of the scan.
    """
    random = np.random.default_rng(seed)
    dc_symbols = range(12)
    ac_symbols = [0, 0xF0, *(run << 4 | size for size in range(1, 6) for run in range(16))]
    dc_counts, ac_counts = [0, 0, 0, 12, *[0] * 12], [0, 1, 1, 2, 2, 2, 4, 4, 6, *[8] * 6, 12]
    dc_codes, ac_codes = _codes(dc_counts, dc_symbols), _codes(ac_counts, ac_symbols)
    widest, tallest = (max(side) for side in zip(*factors, strict=True))
    mcus = -(-width // (8 * widest)) * -(-height // (8 * tallest))
    scan = b""
    for number, first in enumerate(range(0, mcus, restart or mcus)):
        bits, levels = "", [0] * len(factors)
        for _ in range(min(restart or mcus, mcus - first)):
            for c, (across, down) in enumerate(factors):
                for _ in range(across * down):
                    level = int(random.integers(-200, 200))
                    bits += _symbol(dc_codes, 0, level - levels[c]) + _ac_bits(ac_codes, random)
                    levels[c] = level
        bits += "1" * (-len(bits) % 8)
        scan += b"\xff" * fill + bytes([0xFF, 0xD0 + (number - 1) % 8]) if number else b""
        scan += int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    frame = struct.pack(">BHHB", 8, height, width, len(factors))
    frame += b"".join(bytes([ids[c], x << 4 | y, 0]) for c, (x, y) in enumerate(factors))
    selectors = b"".join(bytes([ids[c], 0]) for c in range(len(factors)))
    header = [
        marker(0xDB, b"\x10" + struct.pack(">64H", *[3] * 64)),
        marker(0xC1, frame),
        marker(0xC4, [0, *dc_counts, *dc_symbols, 0x10, *ac_counts, *ac_symbols]),
        marker(0xDD, struct.pack(">H", restart)),
        marker(0xDA, bytes([len(factors)]) + selectors + b"\0\x3f\0"),
    ]
    return b"\xff\xd8" + extra + b"".join(header) + scan + b"\xff" * fill + b"\xff\xd9"


def _codes(counts, symbols):
    codes, code = [], 0
    for length, count in enumerate(counts, 1):
        codes += [f"{code + i:0{length}b}" for i in range(count)]
        code = 2 * (code + count)
    return dict(zip(symbols, codes, strict=True))


def _symbol(codes, run, value):
    size = abs(value).bit_length()
    field = value if value > 0 else value + (1 << size) - 1
    return codes[run << 4 | size] + (f"{field:0{size}b}" if size else "")


def _ac_bits(codes, random):
    bits, last = "", 0
    for place in sorted(random.choice(63, random.integers(12), replace=False) + 1):
        sixteens, run = divmod(int(place) - last - 1, 16)
        value = int(random.integers(1, 32) * random.choice([-1, 1]))
        bits += codes[0xF0] * sixteens + _symbol(codes, run, value)
        last = int(place)
    return bits if last == 63 else bits + codes[0]


SEPARATE = [Scan((0,), restart=2), Scan((1, 2))]
# One of the scripts that mozjpeg chooses from.
MOZJPEG = [
    *(Scan((c,), 0, 0) for c in range(3)),
    *(Scan((c,), *band, 2 * (c == 0)) for c in range(3) for band in [(1, 8), (9, 63)]),
    *(Scan((0,), 1, 63, shift, refines=True) for shift in (1, 0)),
]


def every_kind():
    image = noise(35, 41, strength=40)
    return {
        "444": saved(image, quality=96, subsampling=0, optimize=True),
        "422": saved(image, subsampling=1),
        "420": saved(image, subsampling=2),
        "440": written(19, 21, [(1, 2), (1, 1), (1, 1)]),
        "411": written(11, 45, [(4, 1), (1, 1), (1, 1)]),
        "gray": saved(image.convert("L")),
        "rgb": saved(image, keep_rgb=True),
        "restarts": saved(image, subsampling=0, restart_marker_blocks=2),
        "default-tables": without(saved(image), 0xC4),
        "one-pixel": saved(noise(1, 1)),
        "flat": saved(Image.new("RGB", (900, 700), (9, 99, 200)), optimize=True, subsampling=0),
        "several-groups": saved(_stripes(), quality=100, subsampling=2),
        "progressive": saved(image, progressive=True),
        "progressive-gray": saved(image.convert("L"), progressive=True, quality=100),
        "progressive-restarts": saved(
            image, progressive=True, subsampling=0, restart_marker_blocks=2
        ),
        "progressive-groups": saved(_stripes().crop((0, 0, 150, 120)), progressive=True),
        "progressive-mozjpeg": scripted(20, 23, [(2, 2), (1, 1), (1, 1)], MOZJPEG),
        "progressive-any": scripted(19, 21, [(1, 2), (1, 1), (1, 1)], random_script(3, 1, True)),
        "separate-scans": scripted(19, 21, [(2, 2), (1, 1), (1, 1)], SEPARATE),
        "png": saved(image, "PNG"),
    }


def _stripes():
    """A long scan that compresses well, and so do its pixels."""
    return Image.fromarray(np.tile(np.asarray(noise(16, 48)), (20, 10, 1)))


if __name__ == "__main__":
    arrays = {}
    for name, file in every_kind().items():
        arrays |= {name: np.frombuffer(file, np.uint8), f"{name}.pixels": pillows(file)}
    np.savez_compressed(sys.argv[1], **arrays)
