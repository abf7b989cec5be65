"""Our DataLoader beside PyTorch's, on code that cannot be translated. Prints a line of JSON each.

    python benchmarks/deferred.py FOLDER [WORKLOAD...] [--workers N...] [--seconds S]

FOLDER holds JPEG files. Each loader is timed at each worker count, with its batches on the GPU.
`resnet50` trains that model from our loader, beside a batch that is on the GPU already.
"""

import argparse
import itertools
import json
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils import data
from torch.utils._pytree import tree_map
from torchvision import models
from torchvision import transforms as t

from daliforge_ops.data import DataLoader

GPU = torch.device("cuda")
FLOATS = [t.ToTensor(), t.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
CROP = t.Compose([t.RandomResizedCrop(224), t.RandomHorizontalFlip(), *FLOATS])


class Photos(data.Dataset):
    def __init__(self, paths: list[Path], transform: Callable[[Image.Image], Any]) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, index: int) -> tuple[Any, int]:
        with Image.open(self.paths[index % len(self.paths)]) as image:
            return self.transform(image.convert("RGB")), index % 1000


def blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def view(side: int, scale: tuple[float, float], blurred: float, solarized: float = 0) -> t.Compose:
    return t.Compose(
        [
            t.RandomResizedCrop(side, scale, interpolation=t.InterpolationMode.BICUBIC),
            t.RandomHorizontalFlip(),
            t.RandomApply([t.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            t.RandomGrayscale(0.2),
            lambda image: blur(image) if random.random() < blurred else image,
            lambda image: ImageOps.solarize(image) if random.random() < solarized else image,
            *FLOATS,
        ]
    )


VIEWS = [view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5)] * 8]
WORKLOADS = {
    "crop": (CROP, 256),
    "ten-views": (lambda image: [one(image) for one in VIEWS], 64),
    "nothing-deferred": (lambda image: CROP(Image.fromarray(np.asarray(image))), 256),
}


def rate(batches: Iterator[Any], size: int, burst: int, seconds: float) -> float:
    """Workers deliver in bursts, so whole rounds are timed, once the prefetched ones are used."""
    for _ in itertools.islice(batches, 3 * burst):
        pass
    torch.cuda.synchronize()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        count += sum(size for _ in itertools.islice(batches, burst))
    torch.cuda.synchronize()
    return count / (time.perf_counter() - start)


def loaders(name: str, paths: list[Path], workers: list[int], seconds: float) -> dict[str, Any]:
    transform, size = WORKLOADS[name]
    rates: dict[str, dict[int, float]] = {"pytorch": {}, "ours": {}}
    for count in workers:
        given = {"batch_size": size, "shuffle": True, "num_workers": count, "pin_memory": True}
        theirs = data.DataLoader(Photos(paths, transform), **given)
        moved = (tree_map(lambda one: one.to(GPU, non_blocking=True), batch) for batch in theirs)
        rates["pytorch"][count] = rate(moved, size, count, seconds)
        del moved
        ours = DataLoader(Photos(paths, transform), **given)
        rates["ours"][count] = rate(iter(ours), size, count, seconds)
    ratio = max(rates["ours"].values()) / max(rates["pytorch"].values())
    return {"images_a_second": rates, "ratio": ratio, "report": ours.report()}


def resnet50(paths: list[Path], workers: int, seconds: float) -> dict[str, Any]:
    torch.backends.cudnn.benchmark = True
    model = models.resnet50().to(GPU, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)

    def steps(batches: Iterable[Any]) -> Iterator[float]:
        for images, labels in batches:
            with torch.autocast("cuda", torch.bfloat16):
                outputs = model(images.contiguous(memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(outputs, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    ours = iter(DataLoader(Photos(paths, CROP), 256, shuffle=True, num_workers=workers))
    sources = {"no loader": steps(itertools.repeat(next(ours))), "ours": steps(ours)}
    turns = [{name: rate(one, 256, 4, seconds) for name, one in sources.items()} for _ in range(3)]
    rates = {name: statistics.median(turn[name] for turn in turns) for name in sources}
    return {"images_a_second": rates, "ratio": rates["ours"] / rates["no loader"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, "resnet50"])
    parser.add_argument("--workers", type=int, nargs="+", default=[12, 14, 16])
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    files = sorted(p for p in options.folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    for workload in options.workloads:
        if workload == "resnet50":
            result = resnet50(files, options.workers[0], options.seconds)
        else:
            result = loaders(workload, files, options.workers, options.seconds)
        print(json.dumps({"gpu": torch.cuda.get_device_name(), workload: result}), flush=True)
