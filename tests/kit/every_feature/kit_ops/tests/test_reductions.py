"""Reductions, types, lists and results of varying length, against NumPy."""

import numpy as np
import pytest

import kit_ops
from kit_ops import fn
from kit_ops.tests.test_features import RNG, TABLES, same

SAMPLES = [RNG.integers(3, 250, shape, np.uint8) for shape in [(2,), (300, 7), (1100, 1001)]]


def stretched(values, top):
    values = values.astype("f")
    return (values - values.min()) / np.ptp(values) * np.float32(top)


def test_a_reduction_comes_before_the_map(device):
    found = kit_ops.stretch(SAMPLES, dtype="float32", top=3, device=device)
    for one, values in zip(found, SAMPLES, strict=True):
        same(one, stretched(values, 3))


@pytest.mark.parametrize("dtype", [None, "float16", np.float64, np.dtype("int8"), "uint64", bool])
@pytest.mark.parametrize("top", [300, -300])
def test_dtype_chooses_the_type_and_integers_round_and_saturate(device, dtype, top):
    expected, kind = stretched(SAMPLES[1], top), np.dtype(dtype or "uint8")
    if kind.kind in "iu":
        expected = np.clip(np.rint(expected), np.iinfo(kind).min, min(np.iinfo(kind).max, 999))
    same(kit_ops.stretch(SAMPLES[1], dtype=dtype, top=top, device=device), expected.astype(kind))


def test_atomic_adds_lose_nothing(device):
    counts, totals = kit_ops.histogram([*SAMPLES, np.uint8([])], device=device)
    same(totals, np.array([*(one.sum() for one in SAMPLES), 0], float))
    for found, values in zip(counts, SAMPLES, strict=False):
        same(found, np.bincount(values.ravel(), minlength=256))


@pytest.mark.parametrize("factors", [[], [0.1], (1 / 3, 2, np.float64(1e-9)), np.arange(4)])
def test_a_list_of_doubles_keeps_every_digit(device, factors):
    x = RNG.normal(size=9)
    found = kit_ops.polynomial(x, factors=factors, offset=0.1, device=device)
    same(found, np.polyval(factors, x) + 0.1)
    same(kit_ops.polynomial(x, device=device), x)


def test_a_result_has_the_rows_that_were_kept(device):
    same(kit_ops.first_rows(TABLES[1], 9, device=device), TABLES[1][:9])
    batch = kit_ops.first_rows(np.stack([TABLES[2]] * 2), 0, device=device)
    assert [one.shape for one in batch] == [(0, 5)] * 2
    with pytest.raises(ValueError, match="first 4 rows, of at most 3"):
        kit_ops.first_rows(TABLES[2], 4, device=device)


def test_a_list_is_stacked_on_request(device):
    same(kit_ops.stretch([SAMPLES[0]] * 3, stacked=True, device=device).shape, (3, 2))
    with pytest.raises(ValueError, match="differ in shape"):
        kit_ops.stretch(SAMPLES, stacked=True, device=device)


def test_setup_may_not_read_a_device_input_on_any_device(device):
    with pytest.raises(ValueError, match=r"Setup touched an element.*HostInput"):
        kit_ops.first_rows(TABLES[2], 1, peek=True, device=device)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="factors takes at most 4 values, not 5"):
        kit_ops.polynomial(np.zeros(1), factors=[1] * 5)
    with pytest.raises(ValueError, match="dtype complex64 is not supported"):
        kit_ops.stretch(SAMPLES, dtype=np.complex64)


@pytest.mark.dali
def test_a_pipeline_gives_the_same(start):
    from nvidia.dali import types

    x, tables = list(RNG.normal(size=(3, 5))), [TABLES[1], TABLES[2], TABLES[1]]
    options = {"factors": [1 / 3, 0.1], "offset": 1e-50}
    run = start(
        lambda feed: (
            fn.stretch(feed([one.ravel() for one in SAMPLES]), dtype=types.FLOAT16),
            fn.polynomial(feed(x), **options),
            fn.polynomial(feed(x), factors=[]),
            fn.first_rows(feed(tables), rows=2),
        )
    )
    expected = (
        kit_ops.stretch([one.ravel() for one in SAMPLES], dtype=types.FLOAT16),
        kit_ops.polynomial(x, **options),
        [np.zeros(5)] * 3,
        [one[:2] for one in tables],
    )
    for _ in range(3):
        for found, wanted in zip(run(), expected, strict=True):
            for pair in zip(found, wanted, strict=True):
                same(*pair)
    with pytest.raises(ValueError, match="DALI has no bfloat16"):
        start(lambda feed: fn.stretch(feed(x), dtype="bfloat16"))
