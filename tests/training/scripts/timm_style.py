"""Uses timm's loaders as its train.py does, and writes down what each rank was given."""

import argparse
import json
import os
from pathlib import Path

import torch
from timm.data import create_dataset, create_loader

parser = argparse.ArgumentParser()
parser.add_argument("--data-dir")
parser.add_argument("--output", type=Path)
args = parser.parse_args()

distributed = "WORLD_SIZE" in os.environ
rank = int(os.environ.get("RANK", 0))
if distributed:
    torch.distributed.init_process_group("gloo")
torch.manual_seed(42 + rank)


def loader_for(split, is_training):
    dataset = create_dataset("", root=args.data_dir, split=split, is_training=is_training)
    return create_loader(
        dataset,
        input_size=(3, 8, 8),
        batch_size=4,
        is_training=is_training,
        distributed=distributed,
        device=torch.device("cpu"),
    )


def epoch_of(loader):
    batches = []
    for _, labels in loader:
        batches.append(labels.tolist())
        if distributed:
            torch.distributed.all_reduce(torch.zeros(1))  # Fails if a rank has fewer steps.
    assert len(batches) == len(loader)
    return batches


train = loader_for("train", True)
record = {"loader": type(train).__module__, "train": []}
for epoch in range(2):
    if hasattr(train.sampler, "set_epoch"):
        train.sampler.set_epoch(epoch)
    record["train"].append(epoch_of(train))
record["validation"] = epoch_of(loader_for("validation", False))
(args.output / f"{rank}.json").write_text(json.dumps(record))
if distributed:
    torch.distributed.destroy_process_group()
