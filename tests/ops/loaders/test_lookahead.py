"""Fetching ahead on a thread changes no batch, and leaves nothing running. These need no timm."""

import contextlib
import functools
import gc
import itertools
import subprocess
import sys
import threading
import time
import weakref

import pytest
import torch
from made_up import (
    COUNT,
    DEVICE,
    RAW,
    encode,
    numbers,
    same,
    status_when_forked,
    textured,
    write,
    write_numbered,
)

from daliforge_ops import _work_queues
from daliforge_ops.loading.batches import lookahead
from daliforge_ops.loading.batches.loader import Loader
from daliforge_ops.loading.order.sample_order import SampleOrder
from daliforge_ops.loading.pipeline.placement import Placement
from daliforge_ops.loading.pipeline.tuning import Tuning
from daliforge_ops.timm import CorruptImageError, create_dataset, create_loader

PATIENCE = 120


@pytest.fixture
def delay(monkeypatch):
    return lambda seconds: monkeypatch.setattr(lookahead, "delay_after", lambda _: seconds)


def settle(ahead):
    deadline = time.monotonic() + PATIENCE
    while ahead._enabled and ahead._ready is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def slowly(loader):
    """As a slow training step does, leaves time for every batch to be fetched ahead."""
    for batch in loader:
        settle(loader._engine._lookahead)
        yield batch


class Maker:
    def __init__(self, failing=None):
        self.failing, self.calls = failing, []

    def __call__(self, request):
        self.calls.append((request, threading.current_thread() is threading.main_thread()))
        if request == self.failing:
            raise OSError(request)
        return f"made {request}"


def test_a_prepared_thread_makes_each_later_batch_once(delay):
    delay(0)
    make = Maker()
    ahead = lookahead.Lookahead(make, lambda: make("thread"))
    for request in range(2):
        assert ahead.take(request, request + 1) == f"made {request}"
        settle(ahead)
    assert make.calls == [(0, True), ("thread", False), (1, False), (2, False)]


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"decoder": "dali"}, {"backend": "dali-cpu"}])
def test_a_loader_does_not_break_a_capture(tmp_path, delay, options):
    pause = 1.5 if "decoder" in options else 0.1  # DALI's threads must have done their prefetching.
    delay(pause + 0.05)
    for number in range(64):
        write(tmp_path / "a" / f"{number}.jpg", encode(textured(300 + 20 * number, 400), "JPEG"))
    static = torch.zeros(8, 3, 16, 16, device="cuda")
    for images, _ in create_loader(tmp_path, 16, 8, **RAW, **options):
        static.copy_(images)
        time.sleep(pause)  # As torch.cuda.graph does: it waits for the GPU and collects garbage.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            doubled = static * 2
            time.sleep(0.1)  # The next batch is fetched meanwhile.
            graph.capture_end()
        graph.replay()
        assert torch.equal(doubled, images * 2)


def test_a_caller_that_comes_early_does_not_wait_out_the_delay(delay):
    delay(PATIENCE)
    ahead = lookahead.Lookahead(make := Maker())
    assert [ahead.take(n, n + 1) for n in range(2)] == ["made 0", "made 1"]
    assert make.calls == [(0, True), (1, True)]


def test_the_variable_switches_it_off(monkeypatch):
    before = set(threading.enumerate())
    monkeypatch.setenv("DALIFORGE_LOOKAHEAD", "0")
    ahead = lookahead.Lookahead(Maker())
    assert ahead.take(0, 1) == "made 0"
    assert set(threading.enumerate()) <= before
    monkeypatch.setenv("DALIFORGE_LOOKAHEAD", "no")
    with pytest.raises(ValueError, match="DALIFORGE_LOOKAHEAD must be 0 or 1, not 'no'"):
        lookahead.Lookahead(Maker())


@pytest.mark.parametrize("lasting", [True, False])
def test_an_error_ahead_reaches_the_caller_only_if_it_lasts(delay, lasting):
    delay(0)
    ahead = lookahead.Lookahead(make := Maker(failing=1))
    ahead.take(0, 1)
    settle(ahead)
    make.failing = 1 if lasting else None
    with pytest.raises(OSError, match="1") if lasting else contextlib.nullcontext():
        assert ahead.take(1, 2) == "made 1"
    assert make.calls == [(0, True), (1, False), (1, True)]


def test_the_delay_follows_the_callers_step_and_has_a_limit(monkeypatch):
    now, delays = [100.0], []

    def make(request):
        now[0] += 5  # Time spent in the loader is no part of the step.
        return request

    monkeypatch.setattr(lookahead, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    ahead = lookahead.Lookahead(make)
    monkeypatch.setattr(ahead, "_send", lambda order: delays.append(order.due - now[0]))
    for step in (0.05, 0, 600):
        now[0] += step
        ahead.take(1, 2)
    assert delays == pytest.approx([0.03, 0, 0.2])


@pytest.mark.parametrize("victim", range(5))
def test_an_interrupt_at_any_call_leaves_it_sound(delay, victim):
    delay(0)
    busy, overlaps, calls = threading.Lock(), [], itertools.count()

    def make(request):
        overlaps.append(busy.locked())
        with busy:
            time.sleep(0.002)
        return request

    def interrupt(*_):
        if next(calls) == victim:
            raise KeyboardInterrupt

    ahead = lookahead.Lookahead(make)
    ahead.take(0, 1)
    with pytest.raises(KeyboardInterrupt):
        sys.settrace(interrupt)  # Python unsets it when it raises.
        ahead.take(7, 1)
    assert [ahead.take(n, n + 1) for n in (5, 6, 1)] == [5, 6, 1]
    assert not any(overlaps)


@pytest.mark.parametrize("pipelines", [1, 2])
def test_batches_are_the_same_whoever_fetches_them(folder, delay, pipelines):
    def run(batches_of):
        options = {**RAW, "auto_augment": "rand-m9", "seed": 1, "pipelines": pipelines}
        loader = create_loader(folder, 16, 8, is_training=True, **options)
        batches = [*batches_of(loader), *itertools.islice(batches_of(loader), 2)]
        state = loader.state_dict()
        batches += batches_of(loader)
        loader.set_epoch(7)
        batches += batches_of(loader)
        loader.load_state_dict(state)
        batches += batches_of(loader)
        return batches

    delay(PATIENCE)
    expected = run(iter)
    delay(0)
    assert len(expected) == 6 + 2 + 6 + 6 + 4
    assert same(expected, run(slowly))


@pytest.mark.gpu
def test_a_batch_outlasts_the_kernels_that_are_queued_for_it(folder, delay):
    delay(0)
    loader, copies = create_loader(folder, 16, 5, **RAW), []
    for images, _ in slowly(loader):
        torch.cuda._sleep(100_000_000)
        copies.append((images.clone(), None))
    assert numbers(copies) == list(range(COUNT))


def test_evaluation_raises_at_the_corrupt_files_batch_and_not_before(tmp_path, delay):
    delay(0)
    dataset = create_dataset("", write_numbered(tmp_path, 12))
    (tmp_path / "class0" / "9.png").write_bytes(b"")
    batches = []
    with pytest.raises(CorruptImageError, match=r"9\.png"):
        batches.extend(slowly(create_loader(dataset, 16, 4, **RAW)))
    assert numbers(batches) == list(range(8))


def test_files_that_are_away_between_epochs_are_not_taken_for_corrupt(tmp_path, delay):
    delay(0.1)
    root = write_numbered(tmp_path / "here", 12)
    options = {**RAW, "color_jitter": None, "prefetch_depth": 1}
    loader = create_loader(root, 16, 4, is_training=True, **options)
    for _ in range(3):
        assert sorted(numbers(loader)) == list(range(12))
        root.rename(tmp_path / "away")
        time.sleep(0.3)
        assert loader._engine._lookahead._order is None
        (tmp_path / "away").rename(root)


def test_batches_are_plain_tensors_whichever_thread_makes_them(folder):
    with torch.inference_mode():
        batches = list(slowly(create_loader(folder, 16, 8, **RAW)))
    assert not any(tensor.is_inference() for batch in batches for tensor in batch)


def test_a_loader_dropped_during_the_delay_is_freed_and_ends_its_thread(folder, delay):
    delay(PATIENCE * 2)
    before = set(threading.enumerate())
    loader = create_loader(folder, 16, 8, **RAW)
    next(iter(loader))
    (thread,) = set(threading.enumerate()) - before
    ahead = weakref.ref(loader._engine._lookahead)
    del loader
    gc.collect()
    assert ahead() is None
    thread.join(PATIENCE)
    assert not thread.is_alive()


@pytest.mark.parametrize("collects", [True, False])
def test_a_forked_child_frees_none_of_its_parents_garbage(collects, request):
    def child():
        assert gc.isenabled() == collects
        gc.collect(1)
        assert left() is not None

    request.addfinalizer(gc.enable)
    request.addfinalizer(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(10**9)
    (gc.enable if collects else gc.disable)()
    garbage = Maker()
    garbage.cycle, garbage.batch, left = garbage, torch.ones(9, device=DEVICE), weakref.ref(garbage)
    del garbage
    assert status_when_forked(child, PATIENCE) == 0
    assert gc.isenabled() == collects
    gc.collect()
    assert left() is None


def test_a_forked_child_does_not_wait_for_its_parents_thread(folder, delay):
    delay(PATIENCE)
    loader = create_loader(folder, 16, 8, **{**RAW, "device": "cpu"})
    next(iter(loader))
    delay(0)

    def child():
        assert numbers(slowly(loader)) == list(range(COUNT))

    with loader._engine._lookahead._lock:  # As while the parent's thread is fetching.
        assert status_when_forked(child, PATIENCE / 2) == 0
    assert numbers(loader) == list(range(COUNT))


def test_a_program_ends_in_mid_epoch_and_its_other_threads_train_on(folder):
    code = f"""
import sys, threading
from daliforge_ops.timm import create_loader

def train():
    threading.main_thread().join()
    print(sum(len(labels) for _, labels in second))

first, second = (create_loader(sys.argv[1], 16, 2, device="{DEVICE}") for _ in range(2))
list(zip(range(20), first))
threading.Thread(target=train).start()
"""
    command = [sys.executable, "-c", code, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stdout.strip()) == (0, str(COUNT)), done.stderr


def test_work_queues_are_left_alone_beside_an_mps_daemon(tmp_path, monkeypatch):
    monkeypatch.setattr(_work_queues, "_MPS_SOCKET", tmp_path / "control")
    assert _work_queues.wanted({})
    (tmp_path / "control").touch()
    assert not _work_queues.wanted({})


@pytest.mark.parametrize(
    ("late", "gpu_decoding", "decoder", "warns"),
    [
        (True, True, "dali", True),
        (True, True, "daliforge", False),
        (True, False, "dali", False),
        (False, True, "dali", False),
    ],
)
def test_nvjpeg_warns_of_too_few_work_queues(
    monkeypatch, caplog, late, gpu_decoding, decoder, warns
):
    monkeypatch.setattr("daliforge_ops.loading.batches.engine.QUEUES_CAME_LATE", late)
    monkeypatch.setattr("daliforge_ops.loading.batches.engine._Lanes._start", lambda _: None)
    placement = Placement(torch.device("cuda", 0), gpu_decoding)
    Loader([], SampleOrder(8, 4, True), None, placement, Tuning(1, 1, 1.0, decoder=decoder))
    assert ("export CUDA_DEVICE_MAX_CONNECTIONS=32" in caplog.text) == warns
