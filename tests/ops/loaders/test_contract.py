"""PyTorch's arguments mean what they mean there, and failures and states behave."""

import gc
import inspect
import itertools
import json
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from beside_pytorch import JPEGS, Photos, assert_alike, assert_deferred, compare, outcome, seed_all
from made_up import DEVICE, same, write
from PIL import Image
from torch.utils import data
from torchvision import transforms as t

from daliforge_ops.data import DataLoader

CROP = t.Compose([t.RandomResizedCrop(8), t.RandomHorizontalFlip(), t.PILToTensor()])
MANY = JPEGS * 4

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def drawing(image):
    return CROP(image), np.random.rand(), random.random()


def generator(seed=5):
    return torch.Generator().manual_seed(seed)


def note_worker(number):
    info = data.get_worker_info()
    info.dataset.mode = "L"
    np.random.seed(info.seed % 1000 + number)


class Eager:
    """It draws when it is started, and from NumPy."""

    def __iter__(self):
        return iter(np.random.permutation(24).reshape(-1, 4).tolist())


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        assert info is None or info.dataset is self
        indices = range(info.id, 11, info.num_workers) if info else range(11)
        return map(Photos(drawing, MANY).__getitem__, indices)


def test_it_is_pytorchs_class_with_its_arguments():
    theirs, ours = (inspect.signature(one).parameters for one in (data.DataLoader, DataLoader))
    shape = lambda parameters: [(p.name, p.kind, p.default) for p in parameters.values()]  # noqa: E731
    assert issubclass(DataLoader, data.DataLoader) and shape(ours)[: len(theirs)] == shape(theirs)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "more",
    [
        lambda: {"shuffle": True, "drop_last": True},
        lambda: {"shuffle": True, "generator": generator(), "worker_init_fn": note_worker},
        lambda: {"sampler": data.WeightedRandomSampler(range(24), 9)},
        lambda: {"batch_sampler": Eager()},
    ],
)
def test_orders_and_draws_are_pytorchs(more, workers):
    def make(kind, **own):
        size = 1 if "batch_sampler" in more() else 5
        seed_all()
        return kind(Photos(drawing, MANY), size, num_workers=workers, **more(), **own)

    expected = outcome(make(data.DataLoader), epochs=2)
    for mode in ("deferred", None):
        assert_alike(outcome(loader := make(DataLoader, mode=mode), epochs=2), expected)
        assert loader.report()["mode"] == (mode or ("deferred" if DEVICE == "cuda" else "pytorch"))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3},
        {"batch_size": 4, "num_workers": 2, "drop_last": True},
        {"batch_size": None, "num_workers": 2, "persistent_workers": True},
    ],
)
def test_iterable_data_sets_and_unbatched_samples(options):
    assert compare(Stream(), **options, epochs=2)["deferred"] >= 16
    assert_deferred(compare(Photos(drawing), **options, shuffle=True, epochs=2))


def test_spawned_workers_defer_too():
    seed_all()
    expected = list(data.DataLoader(Photos(CROP), 3, num_workers=1))  # A fork draws the same.
    seed_all()
    ours = DataLoader(
        Photos(CROP), 3, num_workers=1, multiprocessing_context="spawn", mode="deferred"
    )
    assert_alike(list(ours), expected)
    assert_deferred(ours.report())


def test_texts_and_plain_tensors_are_no_files():
    rows = [("a text about a.jpg", 0), ("/", 1), ("", 2)]
    compare(rows, mode=None)
    compare(
        data.TensorDataset(torch.arange(40, dtype=torch.uint8).view(4, 10), torch.ones(4)),
        mode=None,
    )
    compare([{"text": "a", "path": __file__}] * 3, mode=None)


def test_unbatched_items_stay_as_they_are(tmp_path):
    compare(Photos(lambda image: image.rotate(9)), None)
    compare([[str(write(tmp_path / f"{n}.jpg", JPEGS[n])) for n in range(2)]], None, mode=None)


def test_without_workers_a_batch_may_hold_anything():
    marker, lock = object(), multiprocessing.Lock()
    loader = DataLoader(
        Photos(CROP), 6, collate_fn=lambda all: [marker, lock, all], mode="deferred"
    )
    ((same_marker, same_lock, samples),) = loader
    assert same_marker is marker and same_lock is lock and samples[0][0].device.type == DEVICE


@pytest.mark.parametrize("mode", ["deferred", "translated"])
def test_endless_samplers_and_several_iterators(mode):
    endless = (index for _ in itertools.count() for index in torch.randperm(6).tolist())
    pairs, options = list(zip(JPEGS, range(6), strict=True)), {"transform": CROP, "mode": mode}
    batches = itertools.islice(DataLoader(pairs, 3, sampler=endless, **options), 10)
    assert torch.cat([labels for _, labels in batches]).bincount().tolist() == [5] * 6

    loader = DataLoader(pairs, 1, shuffle=True, generator=generator(), **options)
    first, second = zip(
        *((a.item(), b.item()) for (_, a), (_, b) in zip(loader, loader, strict=True)), strict=True
    )
    assert first != second and sorted(first) == sorted(second) == list(range(6))
    assert not same(*(DataLoader(pairs, 6, shuffle=True, **options) for _ in range(2)))


def test_a_seed_fixes_every_batch_whatever_the_workers_and_moves_no_generator():
    def epochs(**options):
        loader = DataLoader(Photos(drawing, MANY), 5, True, seed=3, **options)
        return [[(*views, index) for views, index in loader] for _ in range(2)]

    before = torch.get_rng_state(), random.getstate()
    first, second = epochs(mode="deferred")
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()
    assert not torch.equal(first[0][1], second[0][1]) and not torch.equal(first[0][1], first[0][2])
    for options in ({"mode": "pytorch"}, {"num_workers": 2, "persistent_workers": True}):
        assert all(map(same, epochs(**options), (first, second)))


def test_a_seed_fixes_a_sampler_that_draws_from_numpy():
    first, second = (DataLoader(range(24), batch_sampler=Eager(), seed=1) for _ in range(2))
    epochs = [[torch.cat(list(loader)).tolist() for _ in range(2)] for loader in (first, second)]
    assert epochs[0] == epochs[1] and epochs[0][0] != epochs[0][1]


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "order",
    [
        lambda: {"batch_size": 4, "shuffle": True},
        lambda: {"batch_size": 4, "shuffle": True, "generator": generator()},
        lambda: {"batch_size": 4, "sampler": data.RandomSampler(MANY, generator=generator())},
        lambda: {"batch_sampler": Eager()},
    ],
)
def test_a_state_resumes_at_the_right_sample(order, workers, seed):
    def make(number):
        seed_all(number)
        return DataLoader(
            Photos(CROP, MANY), **order(), num_workers=workers, seed=seed, mode="deferred"
        )

    loader = make(1)
    list(loader)
    batches = iter(loader)
    next(batches), next(batches)
    state, rest = json.loads(json.dumps(loader.state_dict())), list(batches)
    resumed = make(2)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    found = list(resumed)
    assert len(found) == 4 and same(
        *([one[seed is None :] for one in each] for each in (found, rest))
    )


@pytest.mark.parametrize("mode", ["translated", "deferred", "pytorch"])
def test_a_state_of_format_1_resumes_with_the_samples_that_its_release_gave(mode):
    state = {"format": 1, "epoch": 1, "step": 1, "samples": 10, "global_batch": 3}
    state |= {"shuffle_seed": 7, "draw_seed": 7, "draw_seed_rank": -1}
    pairs = [(JPEGS[0], number) for number in range(10)]
    for order, expected in (
        ({"shuffle": True}, [[6, 7, 1], [3, 4, 2], [5]]),
        ({"sampler": data.RandomSampler(pairs)}, [[4, 0, 5], [9, 7, 6], [2]]),
    ):
        (loader := DataLoader(pairs, 3, **order, mode=mode)).load_state_dict(state)
        assert [labels.tolist() for _, labels in loader] == expected


def test_an_order_that_cannot_be_drawn_again_is_refused():
    class Unrepeatable:
        def __iter__(self):
            return iter(random.SystemRandom().sample(range(24), 24))

    loader = DataLoader(Photos(CROP, MANY), 8, sampler=Unrepeatable())
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match=r"does not give the order.*set_epoch\(1\)"):
        list(loader)


def test_an_iterable_data_set_resumes_with_a_seed():
    loader, resumed = (DataLoader(Stream(), 2, num_workers=2, seed=1) for _ in range(2))
    flat = lambda batches: [(*views, index) for views, index in batches]  # noqa: E731
    next(batches := iter(loader))
    resumed.load_state_dict(pickle.loads(pickle.dumps(loader)).state_dict())
    assert same(flat(resumed), flat(batches))


def held():
    gc.collect()
    files = [path.resolve().name for path in Path("/proc/self/fd").iterdir()]
    mapped = Path("/proc/self/maps").read_text().count("daliforge-batch")
    return len(multiprocessing.active_children()), mapped + sum(
        "daliforge-batch" in one for one in files
    )


def failing(image):
    if image.width == 32:
        raise KeyError("the user's own")
    return CROP(image)


def killed(image):
    return os.kill(os.getpid(), signal.SIGKILL) if image.width == 32 else CROP(image)


def test_errors_kills_and_breaks_are_as_in_pytorch_and_leave_nothing_behind():
    before = held()
    batches = iter(DataLoader(Photos(failing), 2, num_workers=2, mode="deferred"))
    assert next(batches)[1].tolist() == [0, 1]
    with pytest.raises(KeyError, match="the user's own"):
        next(batches)
    assert next(batches)[1].tolist() == [4, 5]
    gc.collect()  # Freed in the error's cycle, PyTorch's iterator would wait for each worker.
    del batches
    with pytest.raises(RuntimeError, match=r"DataLoader worker.*(Killed|exited unexpectedly)"):
        list(DataLoader(Photos(killed), 6, num_workers=1, mode="deferred"))
    assert held() == before
    for _ in DataLoader(Photos(CROP, MANY), 2, num_workers=2, mode="deferred"):
        break
    assert not multiprocessing.active_children()
    assert held() == before


def test_ctrl_c_ends_the_script_and_its_workers(tmp_path):
    script = f"""
import sys; sys.path[:0] = {sys.path!r}
import itertools, multiprocessing, signal, beside_pytorch as t
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
signal.alarm(120)
endless = itertools.cycle([0])
photos = t.Photos(lambda image: image.resize((8, 8)))  # torchvision takes seconds to import.
loader = t.DataLoader(photos, 2, sampler=endless, num_workers=2, mode="deferred")
for step, _ in enumerate(loader):
    if step == 3: print(*(one.pid for one in multiprocessing.active_children()), flush=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    command = [sys.executable, write(tmp_path / "train.py", script.encode())]
    with subprocess.Popen(command, text=True, **pipes) as process:
        workers = process.stdout.readline().split()
        os.killpg(process.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate()[1]
    assert len(workers) == 2 and not any(Path("/proc", pid).exists() for pid in workers)


def test_deferred_pixels_take_no_shared_memory():
    def collate(samples):
        images = data.default_collate([image for image, _ in samples])
        return images, Path("/proc/self/maps").read_text().count("/dev/shm/torch_")

    inherited = Path("/proc/self/maps").read_text().count("/dev/shm/torch_")
    loader = DataLoader(Photos(CROP), 6, num_workers=1, collate_fn=collate, mode="deferred")
    ((images, segments),) = loader
    assert segments <= inherited and not (images.is_cpu and images.is_shared())


@pytest.mark.parametrize("mode", ["deferred", "translated"])
def test_a_hundred_epochs_leave_no_objects_behind(mode):
    random_table = t.Lambda(lambda image: CROP(image) * random.random())
    transform = CROP if mode == "translated" else random_table
    loader = DataLoader(JPEGS * 2, 6, True, transform=transform, mode=mode)

    def objects_after(epochs):
        assert sum(len(images) for _ in range(epochs) for images, _ in loader) == 12 * epochs
        gc.collect()
        return sum(
            issubclass(type(one), (Image.Image, torch.Tensor)) for one in gc.get_objects()
        ), held()

    (early, files), (late, files_later) = objects_after(10), objects_after(90)
    assert late <= early + 1024 and files == files_later  # So many tables are kept.


@pytest.mark.gpu
def test_fetching_ahead_does_not_break_a_capture():
    static = torch.zeros(4, 3, 8, 8, device="cuda")
    for images, _ in DataLoader(Photos(CROP, MANY), 4, num_workers=2):
        static.copy_(images)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            doubled = static * 2
            time.sleep(0.15)  # The next batch is computed meanwhile.
            graph.capture_end()
        graph.replay()
        assert torch.equal(doubled, images * 2.0)


def test_a_subclass_that_repeats_its_batch_sampler_gets_new_epochs_and_keeps_its_attributes():
    class Repeating:
        def __init__(self, sampler):
            self.sampler = sampler

        def __iter__(self):
            while True:
                yield from self.sampler

    class Infinite(DataLoader):
        def __init__(self, *given, **named):
            super().__init__(*given, **named)
            object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
            self.mode, self.iterator = "train", self._get_iterator()

        def __len__(self):
            return len(self.batch_sampler.sampler)

        def __iter__(self):
            return itertools.islice(self.iterator, len(self))

    loader = Infinite(
        list(zip(JPEGS, range(6), strict=True)), 3, True, num_workers=2, seed=0, transform=CROP
    )
    epochs = []
    for epoch in range(5):
        loader.sampler.set_epoch(epoch)
        epochs.append(tuple(torch.cat([labels for _, labels in loader]).tolist()))
    assert len(set(epochs)) == 5 and all(sorted(one) == list(range(6)) for one in epochs)
