"""Prints the report of a loader whose transform calls the template's operator."""

import json
import random
import sys

import demo_ops
import torch
from torchvision import datasets, transforms

from daliforge_ops.data import DataLoader

brighten = transforms.Lambda(lambda image: demo_ops.brighten(image, random.randrange(200)))
steps = [
    transforms.RandomResizedCrop(8),
    brighten,
    transforms.RandomRotation(30),
    transforms.ToTensor(),
]
dataset = datasets.ImageFolder(sys.argv[1], transforms.Compose(steps))
batches = []
for kind, options in ((torch.utils.data.DataLoader, {}), (DataLoader, {"mode": "deferred"})):
    torch.manual_seed(0)
    loader = kind(dataset, 8, num_workers=1, **options)
    batches.append(torch.cat([images.cpu() for images, _ in loader]))
assert torch.equal(*batches) and len(batches[0].unique()) > 10
print(json.dumps(loader.report()))
