"""Accelerate, Fabric and Lightning take the DataLoader for their own. tests/training has ranks."""

import itertools
import pickle
from functools import partial

import pytest
import torch
from beside_pytorch import JPEGS, Photos, assert_alike, seed_all
from made_up import DEVICE, same
from test_contract import CROP, MANY, Stream
from torch.utils import data

from daliforge_ops.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore")
PAIRS = list(zip(MANY, range(24), strict=True))
make = partial(DataLoader, PAIRS, 4, True, transform=CROP, seed=2, mode="deferred")


@pytest.fixture
def accelerator():
    return pytest.importorskip("accelerate").Accelerator(cpu=DEVICE == "cpu")


def test_accelerate_gives_a_new_epoch_after_a_break_and_takes_streams(accelerator):
    prepared, expected = accelerator.prepare(make()), make()
    for _ in range(3):
        assert same(itertools.islice(prepared, 2), itertools.islice(expected, 2))
    assert len(list(accelerator.prepare(DataLoader(Stream(), 4)))) == 3
    assert same(accelerator.skip_first_batches(make(), 2), list(make())[2:])


@pytest.mark.parametrize("framework", ["accelerate", "lightning_fabric"])
def test_a_state_outlasts_a_frameworks_own_count_of_epochs(accelerator, framework):
    library = pytest.importorskip(framework)
    prepare = (
        accelerator.prepare
        if framework == "accelerate"
        else library.Fabric(devices=1).setup_dataloaders
    )
    prepared = prepare(saving := make())
    list(prepared), list(prepared), next(batches := iter(prepared))
    (resumed := make()).load_state_dict(saving.state_dict())
    resumed = prepare(resumed)
    assert same(resumed, batches) and same(resumed, prepared)


def test_accelerate_keeps_the_loader_and_its_options(accelerator):
    pairs = [*zip(MANY, range(24), strict=True), (b"<html>", 24)]
    made = partial(DataLoader, pairs, 5, True, transform=CROP, seed=2, skip_corrupt=True)
    expected, ours = made(mode="deferred"), made()
    prepared = accelerator.prepare(ours)
    assert same(prepared, expected) and same(prepared, expected)
    assert same(accelerator.skip_first_batches(prepared, 2), list(expected)[2:])
    assert ours.report()["mode"] == "deferred" and ours.report()["deferred"] > 48
    assert len(list(pickle.loads(pickle.dumps(prepared)))) == 5
    seed_all()
    theirs = [
        [part.cpu() for part in one]
        for one in accelerator.prepare(data.DataLoader(Photos(CROP), 2, True))
    ]
    seed_all()
    assert_alike(list(accelerator.prepare(DataLoader(Photos(CROP), 2, True))), theirs)


def test_lightning_makes_the_loader_again_with_its_options():
    lightning = pytest.importorskip("pytorch_lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.seen, self.weight = [], torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch, _):
            self.seen.append((*batch[0].shape, self.trainer.train_dataloader.report()["deferred"]))
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    loader = DataLoader(JPEGS, 2, True, transform=CROP, mode="deferred")
    trainer = lightning.Trainer(max_epochs=2, overfit_batches=1, devices=1, **quiet)
    trainer.fit(model := Model(), loader)
    assert trainer.train_dataloader is not loader
    assert model.seen == [(2, 3, 8, 8, 2), (2, 3, 8, 8, 4)]
