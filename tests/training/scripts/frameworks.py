"""Run by torchrun. Writes down the samples that a rank gets under each framework."""

import json
import logging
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
logging.getLogger("daliforge_ops").addHandler(logging.FileHandler(Path(output, f"{rank}.log")))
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


# These loaders are made before there is a process group.
unsharded = create_loader(folder, 8, 4, is_training=True, device="cpu")
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = pytorch_lightning.Trainer(accelerator="cpu", devices=2, max_epochs=2, **quiet)
trainer.fit(Model(), make(shuffle=True), make())

accelerator = accelerate.Accelerator(cpu=True)
assert accelerator.num_processes == 2
run("accelerate", accelerator.prepare(make(shuffle=True)))

run("torchrun", make(shuffle=True))
run("a random sampler", make(sampler=RandomSampler(range(17))))
run("not sharded", make(shard=False))
sampler = DistributedSampler(range(17))
run("a distributed sampler", make(sampler=sampler), sampler)
record["that sampler"] = list(sampler)
next(iter(unsharded))
Path(output, f"{rank}.json").write_text(json.dumps(record))
