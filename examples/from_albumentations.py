"""The usual Albumentations recipe beside the same recipe in our loader.

Usage: python from_albumentations.py FOLDER [EPOCHS]

FOLDER holds a folder of images for each class. This prints each channel's mean and standard
deviation under both. They agree closely but not exactly, because OpenCV's pixels are not Pillow's.
docs/data-loader.md has a table of equivalents.
"""

import sys
from collections.abc import Iterable
from typing import Any

import albumentations
import numpy as np
import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

from daliforge_ops.data import DataLoader

MEAN, STD, SIZE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224


def with_albumentations(folder: str) -> Any:
    recipe = albumentations.Compose(
        [
            albumentations.RandomResizedCrop(size=(SIZE, SIZE), scale=(0.08, 1.0)),
            albumentations.HorizontalFlip(p=0.5),
            albumentations.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
            albumentations.Normalize(MEAN, STD),
            albumentations.ToTensorV2(),
        ],
        seed=0,
    )
    dataset = ImageFolder(folder, lambda image: recipe(image=np.asarray(image))["image"])
    return torch.utils.data.DataLoader(dataset, batch_size=64, shuffle=True)


def with_daliforge(folder: str) -> Any:
    recipe = transforms.Compose(
        [
            transforms.RandomResizedCrop(SIZE, scale=(0.08, 1.0)),
            transforms.RandomHorizontalFlip(p=0.5),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    return DataLoader(ImageFolder(folder, recipe), batch_size=64, shuffle=True)


def statistics(loader: Iterable[Any], epochs: int) -> list[float]:
    batches = (images.cpu() for _ in range(epochs) for images, _ in loader)
    moments = torch.cat([torch.cat([x.mean((2, 3)), x.square().mean((2, 3))], 1) for x in batches])
    mean, square = moments.mean(0).split(3)
    return [*mean.tolist(), *(square - mean**2).sqrt().tolist()]


def main(folder: str, epochs: str = "1") -> None:
    torch.manual_seed(0)
    for name, make in {"albumentations": with_albumentations, "daliforge": with_daliforge}.items():
        print(f"{name:15}", *(f"{value:6.3f}" for value in statistics(make(folder), int(epochs))))


if __name__ == "__main__":
    main(*sys.argv[1:])
