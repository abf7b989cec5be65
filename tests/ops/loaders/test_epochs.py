"""An epoch is right. These checks need no timm."""

import copy
import gc
import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from made_up import COUNT, RAW, numbers, same, status_when_forked

from daliforge_ops.loading.order.sample_order import Position, SampleOrder
from daliforge_ops.timm import DatasetError, create_loader

AUGMENTED = {"auto_augment": "rand-m9-mstd0.5", "re_prob": 0.5, "re_mode": "pixel"}


def training(folder, batch_size=8, **options):
    options = {**RAW, "color_jitter": None, "seed": 1, **options}
    return create_loader(folder, 16, batch_size, is_training=True, **options)


def test_length_is_exact_and_labels_follow_their_images(folder):
    loader = training(folder)
    batches = list(loader)
    assert len(loader) == len(batches) == COUNT // 8
    assert len(set(numbers(batches))) == 48
    labels = torch.cat([labels for _, labels in batches])
    assert labels.dtype == torch.int64
    assert labels.tolist() == [number // 10 for number in numbers(batches)]


def test_each_epoch_has_a_new_global_shuffle(folder):
    loader = training(folder)
    epochs = [numbers(loader) for _ in range(12)]
    assert len({tuple(epoch) for epoch in epochs}) == 12
    assert {number // 10 for epoch in epochs for number in epoch[:2]} == set(range(5))
    assert set(itertools.chain(*epochs)) == set(range(COUNT))


def test_a_sample_is_augmented_anew_each_epoch(folder):
    loader = training(folder, batch_size=COUNT)
    (first,), (second,) = list(loader), list(loader)
    one, other = (batch[0][np.argsort(numbers([batch]))] for batch in (first, second))
    assert not any(torch.equal(a, b) for a, b in zip(one, other, strict=True))


def test_evaluation_sees_each_sample_once_in_order_every_time(folder):
    loader = create_loader(folder, 16, 8, **RAW)
    assert len(loader) == 7
    assert numbers(loader) == numbers(loader) == list(range(COUNT))
    next(iter(loader))
    assert numbers(loader) == list(range(COUNT))


def test_a_loop_after_break_is_the_whole_next_epoch(folder):
    loader, reference = training(folder), training(folder)
    list(itertools.islice(loader, 2))
    reference.set_epoch(1)
    assert same(loader, reference)


def test_seed_and_epoch_fix_the_batches_whatever_the_tuning(folder):
    loader = training(folder, **AUGMENTED, num_threads=1, prefetch_depth=1, pipelines=1)
    other = training(folder, **AUGMENTED, num_threads=3, prefetch_depth=4, pipelines=4)
    third = [list(loader) for _ in range(3)][-1]
    other.sampler.set_epoch(2)
    assert same(third, other)
    reseeded = training(folder, **AUGMENTED, seed=2)
    reseeded.set_epoch(2)
    assert not same(third, reseeded)


def test_the_default_seed_is_pytorchs(folder):
    def first_epoch(seed):
        torch.manual_seed(seed)
        return numbers(training(folder, seed=None))

    assert first_epoch(5) == first_epoch(5) != first_epoch(6)


@pytest.mark.parametrize("done", [0, 2, 6])
def test_a_run_resumes_bit_for_bit(folder, done):
    loader = training(folder, **AUGMENTED)
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, done))
    state = json.loads(json.dumps(loader.state_dict()))
    expected = [*batches, *loader, *loader][:8]

    resumed = training(folder, **AUGMENTED, seed=99)
    resumed.load_state_dict(state)
    resumed.set_epoch(state["epoch"])
    assert same(expected, [*resumed, *resumed][:8])


def test_a_state_that_does_not_fit_is_refused(folder):
    loader, other = training(folder), training(folder, batch_size=4)
    other.load_state_dict(loader.state_dict())
    next(iter(loader))
    with pytest.raises(ValueError, match="global_batch=8"):
        other.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="samples=7"):
        loader.load_state_dict({**loader.state_dict(), "samples": 7})
    with pytest.raises(ValueError, match="format is 2"):
        loader.load_state_dict({**loader.state_dict(), "format": 2})
    with pytest.raises(ValueError, match=r"step 6 of epoch 0, but .* have 6 steps"):
        loader.load_state_dict({**loader.state_dict(), "step": 6})


@pytest.mark.parametrize(
    ("seed", "saver", "restarted_with"), [(None, 0, 43), (None, 1, 7), (5, 0, 7)]
)
def test_a_rank_resumes_from_any_ranks_state(folder, monkeypatch, seed, saver, restarted_with):
    """timm seeds PyTorch with `seed + rank`, and saves on rank 0."""

    def loader_of(rank, torch_seed):
        monkeypatch.setattr("torch.distributed.get_rank", lambda: rank)
        torch.manual_seed(torch_seed)
        return training(folder, **AUGMENTED, distributed=True, seed=seed)

    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.get_world_size", lambda: 2)
    monkeypatch.setattr("torch.distributed.all_gather_object", lambda every, own: None)
    expected = list(loader_of(1, 43))[1:]
    saving = loader_of(saver, 42 + saver)
    next(iter(saving))
    resumed = loader_of(1, restarted_with)
    resumed.load_state_dict(saving.state_dict())
    assert same(expected, resumed)


def test_numpys_integers_serve_and_leave_a_plain_state(folder):
    loader = training(folder, np.int64(8), seed=np.int64(1), num_threads=np.int64(1))
    assert json.dumps(loader.state_dict()) == json.dumps(training(folder).state_dict())
    loader.load_state_dict({name: np.int64(n) for name, n in loader.state_dict().items()})
    assert same(loader, training(folder))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_as_the_original_does(folder, duplicate):
    loader = training(folder, **AUGMENTED)
    list(loader)
    assert same(duplicate(loader), loader)


@pytest.mark.parametrize("used", [False, True])
def test_a_forked_child_can_use_or_free_a_loader_and_the_parent_goes_on(folder, used):
    loaders = [create_loader(folder, 16, 8, **{**RAW, "device": "cpu"})]
    next(iter(loaders[0]))

    def child():
        assert not used or numbers(loaders[0]) == list(range(COUNT))
        loaders.clear()
        gc.collect()

    assert status_when_forked(child, 120) == 0
    assert numbers(loaders[0]) == list(range(COUNT))


def test_loops_on_several_threads_each_get_the_whole_epoch(folder):
    loader = create_loader(folder, 16, 8, **RAW)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(numbers, [loader] * 3)) == [list(range(COUNT))] * 3


def test_a_kept_batch_is_not_overwritten(folder):
    loader = training(folder)
    kept = [(batch, [tensor.clone() for tensor in batch]) for _ in range(3) for batch in loader]
    assert same(*zip(*kept, strict=True))


def test_two_loops_at_once_do_not_disturb_each_other(folder):
    loader = create_loader(folder, 16, 8, **RAW)
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert numbers(first) == numbers(second) == list(range(COUNT))


def test_too_small_a_data_set_is_refused(folder):
    with pytest.raises(DatasetError, match="50 samples do not fill one batch of 64"):
        training(folder, batch_size=64)


@pytest.mark.parametrize("is_training", [True, False])
def test_ranks_get_disjoint_samples_and_equal_steps(is_training):
    for count, batch, ranks in itertools.product(range(20, 42), (1, 2, 5), (1, 2, 3, 4)):
        plans = [SampleOrder(count, batch, is_training, rank, ranks) for rank in range(ranks)]
        (steps,) = {plan.steps for plan in plans}
        batches = [plan.indices(Position(3, step)) for plan in plans for step in range(steps)]
        seen = np.concatenate(batches).tolist()
        assert all(1 <= len(indices) <= batch for indices in batches)
        if is_training:
            assert len(set(seen)) == len(seen) == count - count % (batch * ranks)
        elif batch > 1:
            assert sorted(seen) == list(range(count))
        else:  # Batches of one cannot be evened out.
            assert set(seen) == set(range(count))
            assert len(seen) < count + ranks


def test_repeated_augmentation_gives_ranks_the_same_image_with_other_draws():
    plans = [SampleOrder(600, 4, True, rank, 3, repeats=3) for rank in range(3)]
    start = Position(0, 0)
    assert plans[0].steps == 512 // 12
    assert len({tuple(plan.indices(start)) for plan in plans}) == 1
    assert len({key for plan in plans for key in plan.keys(start)}) == 12


@pytest.mark.parametrize(
    ("repeats", "pattern"), [(3.0, [0, 0, 0, 1, 1, 1]), (1.5, [0, 0, 1, 2, 2, 3])]
)
def test_repeats_may_be_the_float_that_train_py_passes(folder, repeats, pattern):
    order = numbers(training(folder))
    assert numbers(training(folder, num_aug_repeats=repeats))[:6] == [order[i] for i in pattern]
