"""Run by torchrun. Writes down the samples that a rank gets under each framework."""

import functools
import json
import os
import sys
from pathlib import Path

import accelerate
import pytorch_lightning
import torch
from torch.utils.data import DistributedSampler, RandomSampler

from daliforge_ops.data import DataLoader
from daliforge_ops.timm import create_loader

folder, output = sys.argv[1:]
rank = int(os.environ["RANK"])
torch.manual_seed(rank)
record = {}


def make(**options):
    return DataLoader(folder, 4, device="cpu", **options)


def note(name, epoch, batch):
    record.setdefault(name, [[], []])[epoch].append(batch[1].tolist())
    torch.distributed.all_reduce(torch.zeros(1))  # Fails if a rank has fewer steps.


def run(name, loader, sampler=None):
    for epoch in range(2):
        if sampler:
            sampler.set_epoch(epoch)
        for batch in loader:
            note(name, epoch, batch)
        assert len(record[name][epoch]) == len(loader)


class Model(pytorch_lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch, _):
        note("lightning", self.current_epoch, batch)
        return self.weight.sum()

    def validation_step(self, batch, _):
        if not self.trainer.sanity_checking:
            note("lightning's validation", self.current_epoch, batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def refusal(loader):
    try:
        next(iter(loader))
    except ValueError as error:
        return str(error)


def rates(loader):
    """A schedule that is sized before `prepare`, as in Accelerate's examples."""
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 1.0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(loader))
    optimizer, loader, schedule = accelerator.prepare(optimizer, loader, schedule)
    return [(optimizer.step(), schedule.step(), *schedule.get_last_lr())[2] for _ in loader]


# These loaders are made before there is a process group.
unsharded = create_loader(folder, 8, 4, is_training=True, device="cpu")
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = pytorch_lightning.Trainer(accelerator="cpu", devices=2, max_epochs=2, **quiet)
trainer.fit(Model(), make(shuffle=True, mode="deferred"), make())
record["deferred under lightning"] = trainer.train_dataloader.report()["deferred"]

accelerator = accelerate.Accelerator(cpu=True)
assert accelerator.num_processes == 2
run("accelerate", accelerator.prepare(ours := make(shuffle=True)))
record["deferred under accelerate"] = ours.report()["deferred"]
run("accelerate, seeded", accelerator.prepare(make(shuffle=True, seed=rank, shard=True)))
record["rates"] = rates(make()), rates(torch.utils.data.DataLoader(range(17), 4))

for mode in ("translated", "deferred"):
    divided = functools.partial(make, shard=True, mode=mode)
    run(f"{mode}", divided(shuffle=True))
    run(f"{mode}, other seeds", divided(shuffle=True, seed=rank))
    run(f"{mode}, a sampler", divided(sampler=RandomSampler(range(17))))
    own = torch.Generator().manual_seed(rank)
    run(f"{mode}, a generator", divided(sampler=RandomSampler(range(17), generator=own)))
    next(batches := iter(saving := divided(sampler=RandomSampler(range(17)))))
    torch.distributed.broadcast_object_list(state := [saving.state_dict()])
    (resumed := divided(sampler=RandomSampler(range(17)))).load_state_dict(state[0])
    assert [one[1].tolist() for one in resumed] == [one[1].tolist() for one in batches]
    files = [(path, 0) for path in sorted(Path(folder).rglob("*.jpg"))[:3]] + [(b"<html>", 0)]
    skipping = DataLoader(files, 1, skip_corrupt=True, shard=True, mode=mode, device="cpu")
    run(f"{mode}, corrupt", skipping)

run(
    "timm", create_loader(folder, 8, 4, is_training=True, distributed=True, seed=rank, device="cpu")
)
run("dealt", DataLoader(folder, batch_sampler=[[0, 1], [2], [3, 4]], shard=True, device="cpu"))
run("not sharded", make(shard=False))
sampler = DistributedSampler(range(17))
run("a distributed sampler", make(sampler=sampler, shard=True), sampler)
record["that sampler"] = list(sampler)
own_part = make(sampler=range(rank, 17, 2), shard=True)
record["refusals"] = [refusal(one) for one in (make(), unsharded, own_part)]
Path(output, f"{rank}.json").write_text(json.dumps(record))
