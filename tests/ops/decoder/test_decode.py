"""The decoder against live Pillow."""

import jpegs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jpegs import SAMPLINGS, assert_like_pillow, decode, marker, noise, pillows, saved, written
from made_up import DEVICE
from PIL import Image

from daliforge_ops import _operators
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same

examples = settings(max_examples=200, deadline=None, derandomize=True, database=None)
sides = st.integers(1, 70)
seeds = st.integers(0, 2**32)


@examples
@given(
    sides,
    sides,
    seeds,
    st.sampled_from([0, 10, 255]),
    st.sampled_from(["RGB", "L"]),
    st.fixed_dictionaries(
        {
            "quality": st.sampled_from([1, 5, 50, 96, 100]),
            "subsampling": st.integers(0, 2),
            "optimize": st.booleans(),
            "progressive": st.booleans(),
            "restart_marker_blocks": st.sampled_from([0, 0, 1, 3, 20]),
        }
    ),
)
def test_pillows_files(height, width, seed, strength, mode, options):
    assert_like_pillow(saved(noise(height, width, seed, strength).convert(mode), **options), seed)


@examples
@given(sides, sides, st.sampled_from(SAMPLINGS), seeds, st.integers(0, 3), st.integers(0, 2))
def test_every_sampling_with_long_codes(height, width, factors, seed, restart, fill):
    assert_like_pillow(written(height, width, factors, seed, restart, fill=fill), seed)


@pytest.mark.parametrize("ids", [b"\1\2\3", b"RGB"])
@pytest.mark.parametrize("jfif", [b"", marker(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0")])
@pytest.mark.parametrize("adobe", [None, 0, 1])
def test_the_colour_space_is_chosen_as_pillow_does(ids, jfif, adobe):
    extra = jfif + (b"" if adobe is None else marker(0xEE, [*b"Adobe\0d\0\0\0\0", adobe]))
    assert_like_pillow(written(9, 9, [(1, 1)] * 3, ids=ids, extra=extra))


@pytest.mark.parametrize("subsampling", [0, 2])
@pytest.mark.parametrize("restart", [0, 1, 7, 900])
def test_scans_of_many_groups(subsampling, restart):
    """Flat bands never synchronise by themselves, and noise at quality 100 does so late."""
    pixels = np.array(noise(1400, 900))
    pixels[100:1000], pixels[1100:, 200:] = 255, 0
    options = {"subsampling": subsampling, "restart_marker_blocks": restart}
    for seed, more in enumerate([{"quality": 100}, {"quality": 60, "optimize": True}]):
        assert_like_pillow(saved(Image.fromarray(pixels), **options, **more), seed)


def test_a_flat_scan_that_spans_groups():
    flat = Image.new("RGB", (5000, 4000), (200, 30, 90))
    file = saved(flat, subsampling=0, optimize=True)
    assert len(file) > 3 * 2**16
    assert_same(decode([file], crop=(3990, 0, 10, 5000)), [pillows(file)[3990:]])


def test_a_corrupted_file_is_flagged_or_gives_pillows_bytes():
    random, outcomes = np.random.default_rng(0), []
    for name, file in jpegs.every_kind().items():
        if name in ("flat", "several-groups", "progressive-groups", "png", "one-pixel"):
            continue
        for _ in range(100):
            changed = bytearray(file)
            at = random.integers(file.index(b"\xff\xda") + 14, len(file))
            changed[at] ^= 1 << random.integers(8)
            if not _operators.prepare([changed])[-1][0]:  # Its script is no longer valid.
                continue
            (image,), (flag,) = decode([changed], flag_damaged=True)
            outcomes.append(int(flag))
            if not flag:
                assert_same(image, pillows(bytes(changed)))
    assert 50 < sum(outcomes) < len(outcomes) - 50


@pytest.mark.parametrize("name", ["restarts", "progressive", "separate-scans"])
def test_a_file_cut_anywhere_is_refused(name):
    file = jpegs.every_kind()[name]
    for size in range(0, len(file), 3):
        with pytest.raises(ValueError, match="cannot decode"):
            decode([file[:size]])


def test_other_kinds_of_jpeg_are_named():
    plain = saved(noise(8, 8))
    for file, reason in [
        (saved(noise(8, 8).convert("CMYK")), "CMYK"),
        (plain.replace(b"\xff\xc0", b"\xff\xc9"), "arithmetic-coded"),
        (plain.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "8 bits a sample"),
        (jpegs.without(plain, 0xDB), "lacks a quantization table"),
        (written(8, 8, [(3, 1), (2, 1), (1, 1)]), "not whole multiples"),
    ]:
        with pytest.raises(ValueError, match=reason):
            decode([file])


def test_an_opened_image_is_refused_with_advice():
    with pytest.raises(TypeError, match=r"read_bytes.*sample 1 is of the type Image"):
        decode([saved(noise(8, 8)), noise(8, 8)])


def test_the_stored_pixels_are_what_this_pillow_gives():
    with np.load(cases.STORED_JPEGS) as stored:
        for name in jpegs.every_kind():
            assert_same(stored[f"{name}.pixels"], pillows(stored[name].tobytes()))


def test_bytes_that_are_not_prepared_are_refused():
    file = jpegs.every_kind()["several-groups"]
    (prepared,), _, _ = _operators.prepare([file])
    for wrong in (np.frombuffer(file[:8192], np.uint8).copy(), prepared[:8192], prepared[:16]):
        with pytest.raises(ValueError, match="must be Prepare's"):
            _operators.decode([wrong], prepared=True, device=DEVICE)
