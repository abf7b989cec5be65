"""The kernels that compute the DataLoader's recorded images, without PyTorch or Pillow.

The nodes are those of cpp/operators/replay/job.h.
"""

import struct

import numpy as np
import pytest

from daliforge_ops._native_extras import extras
from daliforge_ops._runtime.kit.places import Place
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import (
    address_of,
    assert_same,
    number_of,
    picture,
    to_device,
    to_host,
)

FILE, GIVEN, CROP, TURN, RESIZE, TABLE, MAP, WARP, STORE, FIRST_STEP = range(10)
BILINEAR, BICUBIC, NEAREST = range(3)
HEIGHT, WIDTH = cases.STORED_SIZE
IMAGE = picture(HEIGHT, WIDTH)
LEVELS = np.tile(np.arange(256, dtype=np.uint8), (3, 1))
FILL = int.from_bytes(bytes(cases.FILL), "little")


def node(kind, size, *whole, real=()):
    return kind, size, [*whole, *[0] * 6][:6], [*real, *[0] * 6][:6]


def replay(device, source, *chain, table=b"", values=LEVELS, planar=False):
    """Each node reads the one before it. `table` has offset 0, and `values` gives each level's."""
    is_file = isinstance(source, tuple)
    file, pixels = source if is_file else (b"\0", source)
    root = (FILE, pixels.shape[:2], 0, len(file)) if is_file else (GIVEN, pixels.shape[:2], 1, 0, 3)
    chain = [node(*root), *chain]
    size, table = chain[-1][1], table.ljust(4096)
    chain.append(node(STORE, size, len(table), 0, 0, 3, values.itemsize, planar))
    nodes = b"".join(
        struct.pack("=4i6q6d", kind, number - 1, width, height, *whole, *real)
        for number, (kind, (height, width), whole, real) in enumerate(chain)
    )
    shape = (3, *size) if planar else (*size, 3)
    tables = np.frombuffer(table + values.tobytes(), np.uint8)
    arrays = [tables, np.zeros(1, np.uint8), np.zeros(shape, values.dtype), pixels]
    arrays, files = to_device(arrays, device), np.frombuffer(file, np.uint8)
    tables, flags, *images = map(address_of, arrays)
    place = Place(number_of(device))
    _kept = extras().replay(
        place, bytearray(nodes), len(chain), files.ctypes.data, tables, flags, images
    )
    damaged, result = to_host(arrays[1:3])
    assert not damaged.any()
    return result


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_each_level_is_stored_as_its_value(device, dtype, planar):
    values = np.random.default_rng(0).uniform(0, 255, (3, 256)).astype(dtype)
    expected = values[range(3), IMAGE]
    found = replay(device, IMAGE, values=values, planar=planar)
    assert_same(found, expected.transpose(2, 0, 1) if planar else expected)


@pytest.mark.parametrize("name", ["420", "restarts"])
def test_a_file_is_cropped_turned_and_looked_up(device, name):
    with np.load(cases.STORED_JPEGS) as stored:
        file, pixels = stored[name].tobytes(), stored[f"{name}.pixels"]
    chain = node(CROP, (9, 13), 5, 3), node(TURN, (13, 9), 1, 1, 0), node(TABLE, (13, 9), 0)
    found = replay(device, (file, pixels), *chain, table=(~LEVELS).tobytes())
    assert_same(found, ~pixels[3:12, 5:18].transpose(1, 0, 2)[:, ::-1])


def test_a_map_pads_and_repeats(device):
    columns, rows = np.int32([-1, 0, 0, WIDTH - 1, 7]), np.int32([HEIGHT - 1, 2, -1])
    expected = IMAGE[rows][:, columns]
    expected[rows < 0] = expected[:, columns < 0] = cases.FILL
    table = columns.tobytes() + rows.tobytes()
    assert_same(replay(device, IMAGE, node(MAP, (3, 5), 0, FILL), table=table), expected)


@pytest.mark.parametrize("interpolation", [BILINEAR, BICUBIC])
def test_resizes_and_warps_equal_pillows(device, interpolation):
    with np.load(cases.STORED) as stored:
        resized = stored[f"{cases.FILTERS[interpolation]}-50x23"]
        sheared = stored["steps"][interpolation][cases.CHAINS.index([("ShearX", 0.27)])]
    assert_same(replay(device, IMAGE, node(RESIZE, (50, 23), interpolation)), resized)
    shear = node(WARP, (HEIGHT, WIDTH), interpolation, FILL, real=(1, 0.27, 0, 0, 1, 0))
    assert_same(replay(device, IMAGE, shear), sheared)


@pytest.mark.gpu
@pytest.mark.parametrize("interpolation", [BILINEAR, BICUBIC, NEAREST])
def test_the_gpu_replays_a_long_chain_as_the_cpu_does(interpolation):
    size, values = (60, 70), (1.4, 0.8, 1.1, 1.7, 0.1, 0.9, 0, 0)
    steps = [node(FIRST_STEP + number, size, real=[value]) for number, value in enumerate(values)]
    warp = node(WARP, size, interpolation, FILL, real=(0.9, 0.4, -8, -0.3, 1.1, 5))
    chain = node(RESIZE, size, BICUBIC), *steps[:4], warp, *steps[4:], node(CROP, (50, 51), 4, 7)
    assert_same(replay("gpu", IMAGE, *chain), replay("cpu", IMAGE, *chain))
