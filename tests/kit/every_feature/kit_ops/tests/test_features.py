"""The kit's features, against NumPy. These tests travel in the shim, so they also run on GPUs."""

import numpy as np
import pytest

import kit_ops
from kit_ops import fn

RNG = np.random.default_rng(0)
TABLES = [RNG.integers(-99, 99, shape, np.int32) for shape in [(1, 5), (700, 5), (3, 5)]]
FILES = [bytes([3, 7, 0, 9, 200, 1]), b"", bytes([1, 2])]
DECODED = [[7] * 3 + [1] * 200, [], [2]]


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.numpy()


def test_noise_is_normal_and_independent(device):
    noise = kit_ops.add_noise(np.zeros((2, 600_000), "f"), stacked=True, seed=1, device=device)
    assert abs(noise.mean()) < 0.004
    assert noise.std() == pytest.approx(1, abs=0.004)
    assert (abs(noise) > 2).mean() == pytest.approx(0.0455, abs=0.001)
    assert abs(np.corrcoef(noise[0], noise[1])[0, 1]) < 0.006
    assert abs(np.corrcoef(noise[0, 1:], noise[0, :-1])[0, 1]) < 0.006


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_noise_follows_seed_and_key_on_any_device(device, dtype):
    values = [RNG.normal(size=shape).astype(dtype) for shape in [(), (7,), (2, 3, 400)]]
    options = {"sigma": [0.5, 1, 2], "shift": True, "seed": 5}
    expected = kit_ops.add_noise(values, **options)
    for found, wanted in zip(
        kit_ops.add_noise(values, **options, device=device), expected, strict=True
    ):
        same(found, wanted)
    same(kit_ops.add_noise(values[2], sigma=2, shift=True, seed=5, key=[2]), expected[2])
    assert (kit_ops.add_noise(values, **options | {"seed": 6})[2] != expected[2]).any()
    assert (kit_ops.add_noise(values[2]) != kit_ops.add_noise(values[2])).any()


def test_a_sample_draws_once_for_all_its_elements(device):
    shifts = kit_ops.add_noise(
        np.zeros((50, 9), "f"), sigma=0, shift=True, stacked=True, seed=0, device=device
    )
    assert (shifts == shifts[:, :1]).all()
    assert len(set(shifts[:, 0])) == 50


def test_every_float16_survives_a_round_trip(device):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    same(kit_ops.add_noise(values, sigma=0, device=device), values)


def test_strides_do_not_matter():
    values = RNG.normal(size=(4, 5, 6)).astype("f")
    for view in (values[::-1, 1::2], values.T, np.broadcast_to(values[0, 0], (3, 6))):
        same(kit_ops.add_noise(view, sigma=0), view)


@pytest.mark.parametrize("weights", [None, np.int32([1, -2, 3, 0, 5])])
def test_work_for_each_sample(device, weights):
    given = None if weights is None else [weights] * 3
    sums, largest = kit_ops.row_sums(TABLES, given, device=device)
    for table, found, most in zip(TABLES, sums, largest, strict=True):
        expected = (table * (1 if weights is None else weights)).sum(axis=1)
        same(found, expected[::-1])
        same(most, np.array(expected.max()))


@pytest.mark.parametrize("shape", [(3, 1, 7), (2, 1000, 601), (0, 2, 2), (2, 0, 3)])
def test_an_element_may_write_several_outputs(device, shape):
    values = RNG.integers(-500, 500, shape, np.int16)
    magnitudes, negative = kit_ops.split_signs(values, device=device)
    same(magnitudes, abs(values))
    same(negative, values < 0)


def test_bytes_are_decoded_to_the_device(device):
    decoded = kit_ops.decode_runs(FILES, device=device)
    assert [isinstance(one, np.ndarray) for one in decoded] == [device == "cpu"] * 3
    assert [on_host(one).tolist() for one in decoded] == DECODED
    swapped = kit_ops.decode_runs(bytearray([9, 2]), order="value-first", device=device)
    assert on_host(swapped).tolist() == [9, 9]
    assert kit_ops.decode_runs([], device=device) == []


def test_a_batch_whose_results_differ_in_shape_gives_a_list():
    assert [one.tolist() for one in kit_ops.decode_runs(np.uint8([[1, 5], [2, 6]]))] == [
        [5],
        [6, 6],
    ]
    same(kit_ops.decode_runs(np.uint8([[2, 5], [2, 6]])), np.uint8([[5, 5], [6, 6]]))


INDICES, SQUARES = np.uint8([[3, 4]]), np.arange(256.0) ** 2
UNALIGNED = np.zeros(9, np.uint8)[1:].view("f")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: kit_ops.add_noise(SQUARES),
            TypeError,
            "values must be float32 or float16, not float64",
        ),
        (lambda: kit_ops.add_noise(np.zeros(2, ">f4")), TypeError, "values must be .* not >f4"),
        (lambda: kit_ops.add_noise([UNALIGNED, SQUARES]), TypeError, "values must have one type"),
        (lambda: kit_ops.add_noise(UNALIGNED), ValueError, "values is not aligned"),
        (lambda: kit_ops.add_noise(np.zeros([1] * 7, "f")), ValueError, "at most 6 dimensions"),
        (
            lambda: kit_ops.add_noise(np.zeros(2, "f"), shift="no"),
            TypeError,
            "shift must be True or False",
        ),
        (
            lambda: kit_ops.add_noise([np.zeros(2, "f")], sigma=[1, 2]),
            ValueError,
            "sigma needs one entry for each of 1 values, not 2",
        ),
        (
            lambda: kit_ops.row_sums(TABLES, [TABLES[0][0]]),
            ValueError,
            "weights needs one entry for each of 3 samples, not 1",
        ),
        (
            lambda: kit_ops.row_sums(TABLES[0][0]),
            ValueError,
            r"table must have 2 dimensions.*\(5,\)",
        ),
        (lambda: kit_ops.row_sums(None), TypeError, "table must be a NumPy array"),
        (
            lambda: kit_ops.row_sums(TABLES, device="tpu"),
            ValueError,
            "device must be 'cpu' or 'gpu'",
        ),
        (lambda: kit_ops.decode_runs([b"", b"1"]), ValueError, r"cut short \(sample 1\)"),
        (lambda: kit_ops.decode_runs(b"", order="any"), ValueError, "order 'any' is not supported"),
        (
            lambda: kit_ops.look_up(INDICES, SQUARES, device="gpu"),
            ValueError,
            "LookUp runs only on the CPU",
        ),
        (
            lambda: kit_ops.look_up(INDICES, SQUARES, forget=True),
            ValueError,
            "Setup must give the output found a shape",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_on_arrays_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_operator_in_a_cpp_file_runs_on_the_cpu():
    same(kit_ops.look_up(INDICES, SQUARES), np.array([[9.0, 16.0]]))


@pytest.mark.dali
def test_a_pipeline_counts_samples_and_keeps_the_layout(start):
    values, sigmas = RNG.normal(size=(3, 4, 5)).astype("f"), np.float32([1, 2, 3])
    run = start(
        lambda feed: fn.add_noise(feed(values, layout="HW"), sigma=feed(sigmas, "cpu"), seed=4)
    )
    for keys in (range(3), range(3, 6)):
        expected = kit_ops.add_noise(values, sigma=sigmas, seed=4, key=keys, stacked=True)
        same(np.stack(run()[0]), expected)
    assert run.layouts == ["HW"]


@pytest.mark.dali
def test_a_pipeline_with_scratch_and_an_optional_input(start):
    weights = [np.int32([1, 0, 2, 0, 3])] * 3
    run = start(
        lambda feed: (*fn.row_sums(feed(TABLES)), *fn.row_sums(feed(TABLES), feed(weights, "cpu")))
    )
    expected = (*kit_ops.row_sums(TABLES), *kit_ops.row_sums(TABLES, weights))
    for found, wanted in zip(run(), expected, strict=True):
        assert [one.tolist() for one in found] == [one.tolist() for one in wanted]


@pytest.mark.dali
def test_a_decoder_is_a_mixed_operator(start, device):
    files = [np.frombuffer(one, np.uint8).copy() for one in FILES]

    def graph(feed):
        decoded = fn.decode_runs(feed(files, "cpu"), device="mixed" if device == "gpu" else None)
        assert decoded.device == device
        return decoded

    run = start(graph)
    assert [one.tolist() for one in run()[0]] == DECODED
    assert run.layouts == ["W"]


@pytest.mark.dali
def test_a_checkpoint_resumes_random_and_stateless_operators(start, device):
    from nvidia import dali

    if not hasattr(dali.Pipeline, "checkpoint"):
        pytest.xfail("this DALI has no checkpoints")

    def graph(_):
        zeros = dali.types.Constant(np.zeros(4, "f"), device=device)
        return fn.add_noise(zeros), *fn.row_sums(dali.types.Constant(TABLES[0], device=device))

    first = start(graph, seed=1, enable_checkpointing=True)
    earlier = first()[0]
    second = start(graph, seed=2, enable_checkpointing=True, checkpoint=first.pipeline.checkpoint())
    later = np.stack(first()[0])
    same(np.stack(second()[0]), later)
    assert (later != earlier).all()


@pytest.mark.dali
@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda feed: fn.add_noise(feed(TABLES)), "values must be float32 or float16, not int32"),
        (lambda feed: fn.row_sums(feed(TABLES[2])), "table must have 2 dimensions, not 1"),
        (lambda feed: fn.row_sums(TABLES[0]), "table must be a DALI DataNode, not ndarray"),
        (lambda feed: fn.row_sums(feed(TABLES), seed=1), "unexpected keyword argument 'seed'"),
        (lambda feed: fn.row_sums(feed(TABLES).gpu(), device="cpu"), "table must be on the CPU"),
        (lambda feed: fn.row_sums(feed(TABLES), device="mixed"), "device must be 'cpu' or 'gpu'"),
        (lambda feed: fn.decode_runs(feed(TABLES).gpu()), "files must be on the CPU"),
        (
            lambda feed: fn.decode_runs(feed(TABLES, "cpu"), order="any"),
            "order 'any' is not supported",
        ),
        (
            lambda feed: fn.add_noise(feed(TABLES), sigma=feed(TABLES).gpu()),
            "sigma must be a DALI DataNode on the CPU",
        ),
        (
            lambda feed: fn.add_noise(feed(np.zeros((3, 2), "f")), sigma=feed(TABLES[2], "cpu")),
            "sigma must hold one value for each sample, not 5",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_a_pipeline_is_named(start, graph, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        start(graph)()
