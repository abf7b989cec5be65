"""The loaders' native reader on each device, without PyTorch. On a GPU it pins its memory."""

import numpy as np

from daliforge_ops._native_extras import extras
from daliforge_ops._runtime.kit.places import Place
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import address_of, assert_same, number_of, to_device, to_host

IN_MEMORY = -1


def test_a_batch_of_several_formats_gives_pillows_pixels(device):
    with np.load(cases.STORED_JPEGS) as stored:
        names = ["420", "png", "gray", "progressive", "restarts"]
        files = tuple(stored[name].tobytes() for name in names)
        expected = np.concatenate([stored[f"{name}.pixels"].ravel() for name in names])
    rows = np.int64([[IN_MEMORY, len(file), 0, 0, 0] for file in files])
    reader = extras().Reader(2, number_of(device))
    reading = reader.start(files, rows.tobytes(), True, None, 0)
    verdicts = np.frombuffer(reading.outcomes(), np.int64)[::4]
    assert not verdicts.any()

    results = to_device([np.zeros_like(expected), np.zeros(len(files), np.uint8)], device)
    _kept = reading.decode(Place(number_of(device)), 0, len(files), *map(address_of, results))
    pixels, damaged = to_host(results)
    assert not damaged.any()
    assert_same(pixels, expected)
