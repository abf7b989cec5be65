"""Files of several scans against live Pillow."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jpegs import SAMPLINGS, assert_like_pillow, decode, noise, pillows, saved
from made_up import DEVICE
from PIL import Image
from scans import Scan, random_script, scripted, with_many_scans

from daliforge_ops import _operators
from daliforge_ops.tests.cases import assert_same, to_host

examples = settings(max_examples=80, deadline=None, derandomize=True, database=None)
sides = st.integers(1, 50)
seeds = st.integers(0, 2**32)
samplings = st.sampled_from(
    [[(1, 1)], [(2, 2)], [(1, 1)] * 3, [(2, 2), (1, 1), (1, 1)], *SAMPLINGS]
)
PLAIN = saved(noise(40, 50), progressive=True)


@examples
@given(sides, sides, samplings, seeds, st.booleans())
def test_any_progressive_script(height, width, factors, seed, unsent):
    script = random_script(len(factors), seed, unsent)
    assert_like_pillow(scripted(height, width, factors, script, seed), seed)


@examples
@given(
    sides,
    sides,
    st.sampled_from([[(1, 1)] * 3, [(4, 4), (1, 1), (2, 2)], *SAMPLINGS]),
    st.sampled_from([[(0,), (1,), (2,)], [(2,), (0,), (1,)], [(0,), (1, 2)], [(1, 2), (0,)]]),
    seeds,
    st.integers(0, 3),
)
def test_a_baseline_file_in_several_scans(height, width, factors, members, seed, restart):
    script = [Scan(components, restart=restart) for components in members]
    assert_like_pillow(scripted(height, width, factors, script, seed), seed)


def test_ends_of_band_that_cover_thousands_of_blocks():
    pixels = np.full((2400, 1000, 3), 90, np.uint8)
    pixels[:40], pixels[2300:] = noise(40, 1000), noise(100, 1000)
    assert_like_pillow(saved(Image.fromarray(pixels), progressive=True, subsampling=0))


def test_a_prepared_file_gives_any_crop():
    prepared, _, _ = _operators.prepare([PLAIN])
    images, _ = _operators.decode(prepared, prepared=True, crop=(19, 21, 9, 25), device=DEVICE)
    assert_same(to_host(images), [pillows(PLAIN)[19:28, 21:46]])


def test_scans_that_stop_early_or_are_out_of_order_are_left_to_other_decoders():
    starts = [at for at in range(len(PLAIN)) if PLAIN.startswith(b"\xff\xda", at)]
    for file, reason in [
        (PLAIN[: starts[-1]] + PLAIN[-2:], "its scans stop before"),
        (PLAIN[: starts[4]] + PLAIN[starts[5] :], "its scans are out of order"),
    ]:
        with pytest.raises(ValueError, match=reason):
            decode([file], flag_damaged=True)
        assert not _operators.prepare([file])[-1][0]


def test_256_scans_are_taken():
    script = [Scan((0,), 0, 0, 3), *(Scan((0,), k, k, 3) for k in range(1, 64))]
    script += [one._replace(shift=shift, refines=True) for shift in (2, 1, 0) for one in script]
    file = scripted(9, 17, [(1, 1)], script)
    assert_like_pillow(file)
    with pytest.raises(ValueError, match="more than 256 scans"):
        decode([with_many_scans(file, 257)], flag_damaged=True)


@pytest.mark.parametrize(
    ("mode", "frame"), [("RGB", b"\xff\xc2"), ("CMYK", b"\xff\xc2"), ("RGB", b"\xff\xca")]
)
def test_no_decoder_gets_a_small_file_that_asks_for_minutes(mode, frame):
    file = saved(noise(60, 80).convert(mode), progressive=True).replace(b"\xff\xc2", frame, 1)
    huge = file.replace(b"\0\x3c\0\x50", (13000).to_bytes(2, "big") * 2, 1)
    for many, reason in [
        (with_many_scans(file, 257), "more than 256 scans"),
        (with_many_scans(huge, 30), "too many scans for an image of its size"),
    ]:
        with pytest.raises(ValueError, match=reason):
            _operators.prepare([many])
