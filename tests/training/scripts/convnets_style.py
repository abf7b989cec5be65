"""Chooses its loaders as DeepLearningExamples' main.py does."""

import argparse
import json

from image_classification.dataloaders import (
    DATA_BACKEND_CHOICES,
    get_dali_train_loader,
    get_dali_val_loader,
)

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("--data-backend", default="synthetic", choices=DATA_BACKEND_CHOICES)
args = parser.parse_args()

record = {"backend": args.data_backend}
if args.data_backend.startswith("dali"):
    train = get_dali_train_loader(dali_cpu=args.data_backend == "dali-cpu")
    for name, get in {"train": train, "val": get_dali_val_loader()}.items():
        loader, steps = get(args.data, 8, 4, 100, False, workers=1, prefetch_factor=2)
        record[name] = [steps, sum(len(images) for images, _ in loader)]
print(json.dumps(record))
