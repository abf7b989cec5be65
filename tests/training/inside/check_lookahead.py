"""Fetching ahead on a thread changes no batch, and leaves nothing running. These need no timm."""

import gc
import itertools
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import wait

import pytest
import torch
from made_up import COUNT, DEVICE, RAW, numbers, same, write_numbered

from daliforge_ops import _work_queues
from daliforge_ops.loading import lookahead
from daliforge_ops.timm import CorruptImageError, create_dataset, create_loader

PATIENCE = 120


@pytest.fixture
def delay(monkeypatch):
    return lambda seconds: monkeypatch.setattr(lookahead, "delay_after", lambda _: seconds)


def settle(ahead):
    assert wait([ahead._guess.outcome], PATIENCE).done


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


def test_a_right_guess_is_made_once_and_off_the_callers_thread(delay):
    delay(0)
    ahead, make = lookahead.Lookahead(), Maker()
    for request in range(3):
        assert ahead.take(make, request, request + 1) == f"made {request}"
        settle(ahead)
    assert make.calls == [(0, True), (1, False), (2, False), (3, False)]


def test_a_caller_that_comes_early_does_not_wait_out_the_delay(delay):
    delay(PATIENCE)
    ahead, make = lookahead.Lookahead(), Maker()
    assert [ahead.take(make, n, n + 1) for n in range(2)] == ["made 0", "made 1"]
    ahead._guess.called_off.set()
    assert make.calls == [(0, True), (1, True)]


def test_an_error_is_raised_only_to_whoever_asks_for_that_batch(delay):
    delay(0)
    ahead, make = lookahead.Lookahead(), Maker(failing=1)
    ahead.take(make, 0, 1)
    settle(ahead)
    assert ahead.take(make, 5, 1) == "made 5"
    settle(ahead)
    with pytest.raises(OSError, match="1"):
        ahead.take(make, 1, 2)
    make.failing = None
    assert ahead.take(make, 1, 2) == "made 1"


def test_the_delay_follows_the_callers_step_and_has_a_limit(monkeypatch):
    now, delays = [100.0], []
    ahead = lookahead.Lookahead()
    monkeypatch.setattr(lookahead, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(ahead, "_begin", lambda _make, _request, delay: delays.append(delay))

    def make(request):
        now[0] += 5  # Time spent in the loader is no part of the step.
        return request

    for step in (7, 0.05, 0, 600):
        now[0] += step
        ahead.take(make, 1, 2)
    assert delays == pytest.approx([0, 0.03, 0, 0.2])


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
        loader._engine._lookahead._guess.called_off.set()
        return batches

    delay(PATIENCE)
    expected = run(iter)
    delay(0)
    assert len(expected) == 6 + 2 + 6 + 6 + 4
    assert same(expected, run(slowly))


def test_a_batch_outlasts_the_kernels_that_are_queued_for_it(folder, delay):
    delay(0)
    loader, copies = create_loader(folder, 16, 5, **RAW), []
    for images, _ in slowly(loader):
        if DEVICE == "cuda":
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


def test_a_dropped_loader_ends_its_thread(folder):
    before = set(threading.enumerate())
    loader = create_loader(folder, 16, 8, **RAW)
    next(iter(loader))
    (thread,) = set(threading.enumerate()) - before
    del loader
    gc.collect()
    thread.join(PATIENCE)
    assert not thread.is_alive()


def test_a_child_forked_during_the_delay_does_not_wait_for_its_parents_thread(folder, delay):
    delay(PATIENCE)
    loader = create_loader(folder, 16, 8, **{**RAW, "device": "cpu"})
    next(iter(loader))
    delay(0)

    def child():
        torch.set_num_threads(1)
        assert numbers(loader) == list(range(COUNT))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(PATIENCE / 2)
    status = process.exitcode
    process.kill()
    assert status == 0
    assert numbers(loader) == list(range(COUNT))


def test_a_program_ends_in_mid_epoch_and_its_other_threads_train_on(folder):
    code = f"""
import sys, threading
from daliforge_ops.timm import create_loader

def train():
    threading.main_thread().join()
    print(sum(len(labels) for _, labels in second))

first, second = (create_loader(sys.argv[1], 16, 8, device="{DEVICE}") for _ in range(2))
next(iter(first))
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


def test_only_gpu_decoding_warns_of_too_few_work_queues(folder, monkeypatch, caplog):
    monkeypatch.delenv(_work_queues.VARIABLE, raising=False)
    create_loader(folder, 16, 8, **RAW)
    assert ("export CUDA_DEVICE_MAX_CONNECTIONS=32" in caplog.text) == (DEVICE == "cuda")
