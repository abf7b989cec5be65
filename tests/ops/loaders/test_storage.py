"""The deferred mode on slow storage and on large files. The clock is a stand-in."""

import gc
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from beside_pytorch import JPEGS, Photos, compare, seed_all
from made_up import numbered, numbers, same, write, write_numbered, write_shard
from torch.utils import data
from torchvision import datasets, transforms

from daliforge_ops.data import CorruptImageError, DataLoader
from daliforge_ops.loading.batches import throttle
from daliforge_ops.loading.datasets import reading
from daliforge_ops.loading.replay import shipment

CROP = transforms.Compose([transforms.RandomCrop(8), transforms.PILToTensor()])
IN_FLIGHT = 40


@pytest.fixture
def storage(monkeypatch):
    """With a `latency`, the first reads on other threads end only once IN_FLIGHT have begun."""
    state = SimpleNamespace(latency=0.0, now=0.0, own=0, ahead=0, lock=threading.Lock())
    state.full = threading.Event()

    class Opened(reading._Opened):
        def __init__(self, *extent):
            if threading.current_thread() is threading.main_thread():
                state.now, state.own = state.now + state.latency, state.own + 1
            else:
                with state.lock:
                    state.ahead += 1
                    if state.ahead == IN_FLIGHT:
                        state.full.set()
                assert state.full.wait(20)
            super().__init__(*extent)

    monkeypatch.setattr(reading, "_Opened", Opened)
    monkeypatch.setattr(reading, "time", SimpleNamespace(perf_counter=lambda: state.now))
    return state


class Paths(data.Dataset):
    def __init__(self, folder):
        self.paths = sorted(folder.rglob("*.png"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return {"image": self.paths[index], "label": torch.rand(())}


def shard_of(folder, tmp_path):
    members = [((f"{n}.png", numbered(n)), (f"{n}.cls", b"1")) for n in range(50)]
    return write_shard(tmp_path / "a.tar", dict(one for pair in members for one in pair))


@pytest.mark.parametrize(
    ("source", "batch_size"),
    [
        (lambda folder, _: folder, 4),
        (shard_of, 4),
        (lambda folder, _: data.Subset(datasets.ImageFolder(folder), range(50)), 1),
        (lambda folder, _: [(path, 0) for path in sorted(folder.rglob("*.png"))], 4),
        (lambda folder, _: Paths(folder), 50),
    ],
    ids=["folder", "shard", "ImageFolder", "list", "items"],
)
def test_slow_files_are_read_ahead_once_and_give_the_same_batches(
    folder, tmp_path, storage, source, batch_size
):
    dataset = source(folder, tmp_path)

    def batches():
        seed_all()
        return list(DataLoader(dataset, batch_size, True, transform=CROP, mode="deferred"))

    expected = batches()
    assert (storage.own, storage.ahead) == (50, 0)
    storage.latency, storage.own = 0.02, 0
    assert same(batches(), expected)
    assert (storage.own, storage.ahead) == (2, 48)


def open_files():
    return len([*Path("/proc/self/fd").iterdir()])


def test_reading_ahead_is_bounded_and_ends_when_storage_is_fast(folder, storage, monkeypatch):
    monkeypatch.setattr(reading, "_LARGEST_HELD", 0)  # Each file is then only opened.
    monkeypatch.setattr(reading, "_READS_UNTIL_RETRIAL", 200)
    pairs = [(path, 0) for path in sorted(folder.rglob("*.png"))] * 6
    gc.collect()
    storage.latency, before = 0.02, open_files()
    held = []
    probe = lambda image: held.append(open_files() - before) or CROP(image)  # noqa: E731
    batches = iter(DataLoader(pairs, 150, transform=probe, device="cpu"))
    first = next(batches)
    storage.latency = 0
    assert numbers([first, *batches]) == list(range(50)) * 6
    assert IN_FLIGHT // 4 < max(held) <= reading.MOST_AHEAD + 8
    assert (storage.own, storage.ahead) == (100, 200)


def test_a_missing_file_is_met_in_its_turn_and_used_once_it_is_back(tmp_path, storage):
    root = write_numbered(tmp_path, 50)
    ours, theirs = DataLoader(root, 10, mode="deferred"), datasets.ImageFolder(root, CROP)
    (root / "class3" / "35.png").unlink()
    storage.latency, batches = 0.02, iter(ours)
    assert numbers(next(batches) for _ in range(3)) == list(range(30))
    with pytest.raises(CorruptImageError, match=r"35\.png: .*No such file"):
        next(batches)
    with pytest.raises(FileNotFoundError, match=r"35\.png"):
        list(DataLoader(theirs, 10, mode="deferred"))
    write(root / "class3" / "35.png", numbered(35))
    assert numbers(ours) == list(range(50))


class Counted(Photos):
    def __init__(self):
        super().__init__(CROP, JPEGS[:1] * 24)
        self.begun = torch.zeros(24, dtype=torch.bool).share_memory_()

    def __getitem__(self, index):
        self.begun[index] = True
        return super().__getitem__(index)


class Stream(data.IterableDataset):
    """Its workers end at different times."""

    def __iter__(self):
        photos = Photos(CROP)
        return (photos[index] for index in range(len(photos) * data.get_worker_info().id // 2))


def test_large_batches_are_made_fewer_at_a_time_and_stay_pytorchs(monkeypatch):
    monkeypatch.setattr(throttle, "MOST_BYTES", 4 * len(JPEGS[0]))
    dataset = Counted()
    loader = DataLoader(dataset, num_workers=2, prefetch_factor=12, mode="deferred")
    for done, _ in enumerate(loader, 1):
        assert dataset.begun.sum() <= done + 4
    assert dataset.begun.all()
    compare(Photos(CROP), 1, num_workers=3, shuffle=True, persistent_workers=True, epochs=2)
    compare(Stream(), 1, num_workers=3)


def test_small_batches_are_made_as_far_ahead_as_in_pytorch():
    loader = DataLoader(Counted(), num_workers=1, prefetch_factor=12, mode="deferred")
    next(batches := iter(loader))
    assert batches.started()._fetched._send_idx == 1 + 12


def test_bytes_in_memory_are_copied_only_into_the_batchs_shipment(monkeypatch):
    shipped, of = [], shipment.Shipment.of
    monkeypatch.setattr(
        shipment.Shipment, "of", lambda *given: shipped.extend(given[1]) or of(*given)
    )
    list(DataLoader([(file, 0) for file in JPEGS], 6, transform=CROP, mode="deferred"))
    assert {*map(id, JPEGS)} <= {id(content) for _, content in shipped}


def test_a_batchs_files_are_freed_on_another_thread(monkeypatch):
    monkeypatch.setattr(shipment, "_WORTH_A_THREAD", 0)
    gc.collect()
    compare(Photos(CROP))
    for thread in threading.enumerate():
        if thread.name == "daliforge-free":
            thread.join()
    assert "daliforge-batch" not in Path("/proc/self/maps").read_text()
