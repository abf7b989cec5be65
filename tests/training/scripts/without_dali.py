"""Trains as timm's train.py does, and uses the other loaders too. Prints what they gave."""

import importlib.util
import json
import logging
import sys

import torch
from timm.data import FastCollateMixup, create_dataset, create_loader
from torchvision import transforms

from daliforge_ops.convnets import get_dali_train_loader
from daliforge_ops.data import DataLoader

logging.basicConfig(level=logging.INFO)
root = sys.argv[1]
loader = create_loader(
    create_dataset("", root=root, split="train", is_training=True),
    input_size=(3, 8, 8),
    batch_size=4,
    is_training=True,
    auto_augment="rand-m9-mstd0.5",
    re_prob=0.5,
    collate_fn=FastCollateMixup(0.2, 1.0, num_classes=17),
    num_workers=1,
    device=torch.device("cpu"),
)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 17))
steps = 0
for images, targets in loader:
    torch.nn.functional.cross_entropy(model(images), targets).backward()
    steps += 1

ours = DataLoader(f"{root}/val", 17, transform=transforms.ToTensor(), mode="deferred")
((_, labels),) = ours
theirs, _ = get_dali_train_loader(dali_cpu=True)(root, 8, 4, 17, False, workers=0)
record = {
    "dali": bool(importlib.util.find_spec("nvidia")),
    "steps": steps,
    "labels": labels.tolist(),
    "deferred": ours.report()["deferred"],
    "convnets": [list(images.shape) for images, _ in theirs],
}
print(json.dumps(record))
