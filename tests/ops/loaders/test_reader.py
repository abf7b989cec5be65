"""The native reader: slow storage, the order of its work, and its memory."""

import io
import json
import os
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from made_up import DEVICE, encode, numbered, same, status_when_forked, textured, write
from PIL import Image
from torchvision import transforms

from daliforge_ops._native_extras import extras
from daliforge_ops.data import DataLoader
from daliforge_ops.loading.pipeline import array_lane
from daliforge_ops.loading.pipeline.feeder import Job

SLOW_OPEN = Path(__file__).parents[3] / "benchmarks" / "slow_open.c"
ON_SLOW_STORAGE = """
import ctypes, json, sys, torch
from torchvision import transforms
from daliforge_ops.bench import ours
from daliforge_ops.bench.workload import Workload
from daliforge_ops.data import DataLoader
from daliforge_ops.loading.pipeline.placement import place
from daliforge_ops.loading.pipeline.tuning import Tuning
from daliforge_ops.timm import create_dataset, create_loader

folder, device = sys.argv[1:]
delay, most = (ctypes.c_int.in_dll(ctypes.CDLL(None), f"slow_open_{name}")
               for name in ("microseconds", "most_at_once"))
recipe = transforms.Compose([transforms.RandomResizedCrop(8), transforms.ToTensor()])
found = {}
for decoder in ("daliforge", "dali"):
    options = dict(device=device, seed=1, decoder=decoder, num_threads=1)
    for name, make in {
        "timm": lambda: create_loader(folder, 8, 8, is_training=True, **options),
        "DataLoader": lambda: DataLoader(folder, 8, True, transform=recipe, **options),
    }.items():
        epochs = []
        for delay.value in (0, 30_000):
            most.value = 0
            epochs.append([torch.cat(part) for part in zip(*make())])
        found[f"{name} {decoder}"] = most.value, all(map(torch.equal, *epochs))
work = Workload(create_dataset("", folder), place("cpu", None), 8, 8, None, 0, 0.05)
print(json.dumps([found, ours.reading(work, Tuning(1, 3, 1.0))]))
"""


def test_reads_on_slow_storage_overlap_across_batches_and_give_the_same_ones(tmp_path):
    for number in range(400):
        write(tmp_path / "data" / str(number % 7) / f"{number}.jpg", numbered(number % 256))
    library = tmp_path / "slow_open.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SLOW_OPEN, "-ldl"], check=True)
    command = [sys.executable, "-c", ON_SLOW_STORAGE, tmp_path / "data", DEVICE]
    printed = subprocess.check_output(command, env=os.environ | {"LD_PRELOAD": str(library)})
    found, reading = json.loads(printed.splitlines()[-1])
    assert len(found) == 4
    # One thread was asked for, and the default settings have three batches of 8 under way.
    assert all(at_once > 32 and unchanged for at_once, unchanged in found.values()), found
    assert reading["latency"] >= 0.03 and reading["in_flight"] > 32


def start(reader, places, offset=0):
    rows = np.array([[offset, -1, 0, 0, 0]] * len(places), np.int64)
    return reader.start(tuple(map(os.fsencode, places)), rows.tobytes(), True, None, 0)


def verdicts(reading):
    return np.frombuffer(reading.outcomes(), np.int64)[::4].tolist()


def test_what_is_no_file_is_doubtful_and_holds_nothing_up(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    sound = write(tmp_path / "sound", numbered(1))
    places = [tmp_path / "pipe", tmp_path, tmp_path / "missing", "", f"{sound}\0.png", sound]
    assert verdicts(start(extras().Reader(1, -1), places)) == [1, 1, 1, 1, 1, 0]


def test_reading_ahead_stops_at_a_gibibyte_and_goes_on_for_the_batch_that_is_due():
    reader, file = extras().Reader(1, -1), encode(Image.new("L", (4096, 4096)), "PPM")
    rows = np.array([[-1, len(file), 0, 0, 0]] * 8, np.int64).tobytes()
    batches = [reader.start((file,) * 8, rows, False, None, 0) for _ in range(12)]  # 128 MiB each.
    assert verdicts(batches[-1]) == [0] * 8
    for batch in batches[:3]:
        batch.outcomes()
    assert not batches[-2].is_ready()
    assert verdicts(batches[-2]) == [0] * 8


def test_a_batch_outlives_its_reader_and_a_dropped_one_stops(tmp_path):
    reader, path = extras().Reader(2, -1), write(tmp_path / "a", encode(textured(900, 900), "PNG"))
    dropped, kept = start(reader, [path] * 100_000), start(reader, [path])
    del dropped
    assert verdicts(kept) == [0]
    threads = len(os.listdir("/proc/self/task"))  # noqa: PTH208
    del reader
    assert verdicts(kept) == [0] and len(os.listdir("/proc/self/task")) < threads  # noqa: PTH208


@pytest.mark.parametrize("first", [transforms.RandomVerticalFlip(), transforms.Grayscale(3)])
def test_whole_images_go_through_their_resize_in_parts(monkeypatch, first):
    files = [(encode(textured(60 + n, 50, n), "PNG" if n % 3 else "JPEG"), n) for n in range(8)]
    recipe = transforms.Compose([first, transforms.RandomResizedCrop(9), transforms.ToTensor()])
    options = {"transform": recipe, "seed": 1, "decoder": "daliforge", "device": DEVICE}
    whole, parts, decoded = list(DataLoader(files, 8, **options)), [], array_lane._decoded
    monkeypatch.setattr(extras(), "PART_BYTES", 60_000)
    monkeypatch.setattr(array_lane, "_decoded", lambda *all: parts.append(all[1]) or decoded(*all))
    assert same(whole, DataLoader(files, 8, **options))
    parts = [part for part in parts if part != slice(0, 1)]  # One sample may follow an epoch.
    assert parts == [slice(first, first + 2) for first in range(0, 8, 2)]


@pytest.mark.gpu
def test_large_photographs_take_bounded_memory_and_a_huge_one_gives_its_memory_back():
    def most_reserved(size, count):
        image = textured().resize(size, Image.Resampling.BILINEAR)
        file, resize = encode(image, "JPEG"), transforms.Resize((32, 32))
        recipe = transforms.Compose([resize, transforms.PILToTensor()])
        torch.cuda.empty_cache()
        before = torch.cuda.memory_reserved()
        expected = recipe(Image.open(io.BytesIO(file)))
        for images, _ in DataLoader([(file, 0)] * 3 * count, count, transform=recipe):
            assert (images.cpu() == expected).all()
        return torch.cuda.memory_reserved() - before

    assert most_reserved((4000, 3000), 64) < 1.5 * 2**30  # Decoded, one batch has 2.1 GiB.
    assert most_reserved((10_000, 8900), 1) < 2**26


def test_a_fork_while_a_thread_waits_for_a_batch_leaves_the_child_able_to_load():
    waiting, over = threading.Event(), threading.Event()
    slow = types.SimpleNamespace(outcomes=lambda: (waiting.set(), over.wait(), bytes(32))[-1])
    job = Job(*[None] * 6, slow, frozenset())
    threading.Thread(target=lambda: job.is_sound).start()
    waiting.wait()
    loader = DataLoader([(numbered(1), 0)], 1, decoder="daliforge", device="cpu")
    status = status_when_forked(lambda: list(loader), 20)
    over.set()
    assert status == 0
