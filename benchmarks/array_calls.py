"""What the functions on arrays cost on a GPU, beside PyTorch's and torchvision's. Prints JSON.

    python benchmarks/array_calls.py call
    python benchmarks/array_calls.py recipe FOLDER [--batch-size N]

`call` times the host's share of a call on one small tensor. It needs the wheels of
examples/masked-crop too. `recipe` decodes, crops and augments the JPEG files of FOLDER from memory.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import daliforge_ops as ops

GPU = torch.device("cuda")
NORMALISE = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def seconds_each(work: Callable[[], object], repeats: int) -> float:
    """The median of nine timings, each of which includes the wait for the GPU."""
    timings = []
    for _ in range(10):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        timings.append((time.perf_counter() - start) / repeats)
    return statistics.median(timings[1:])


def call() -> dict[str, Any]:
    import masked_ops

    @torch.library.custom_op("benchmark::add", mutates_args=())
    def custom_add(x: torch.Tensor, amount: int) -> torch.Tensor:
        return x + amount

    batch = torch.zeros(1, 16, 16, 3, dtype=torch.uint8, device=GPU)
    image, mask = batch[0], batch[0, ..., 0]
    calls = {
        "torch.add": lambda: torch.add(image, 1),
        "torch.library.custom_op": lambda: custom_add(image, 1),
        "masked_crop": lambda: masked_ops.masked_crop(image, mask, (2, 2, 8, 8)),
        "augment": lambda: ops.augment(batch, hflip=0.5, **NORMALISE, seed=1),
        "resize": lambda: ops.resize(batch, 8),
    }
    return {"microseconds": {name: 1e6 * seconds_each(one, 2000) for name, one in calls.items()}}


def recipe(folder: Path, batch_size: int) -> dict[str, Any]:
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms import v2

    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    files = [path.read_bytes() for path in paths]
    tensors = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]

    def batches(items: list[Any]) -> Any:
        endless = itertools.cycle(items)
        return iter(lambda: list(itertools.islice(endless, batch_size)), None)

    def ours(batch: list[bytes], flag: bool) -> Any:
        decoded = ops.decode(batch, device=GPU, flag_damaged=flag)
        crops = ops.resized_crop(decoded[0] if flag else decoded, size=224, stacked=True)
        return ops.augment(crops, hflip=0.5, **NORMALISE)

    each = v2.Compose(
        [
            v2.RandomResizedCrop(224, interpolation=v2.InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
        ]
    )
    whole = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(**NORMALISE)])
    our_files, their_files = batches(files), batches(tensors)

    def decode_theirs() -> Any:
        return decode_jpeg(next(their_files), ImageReadMode.RGB, GPU)

    ways = {
        "ours": (lambda: ours(next(our_files), False), 40),
        "ours, flag_damaged=True": (lambda: ours(next(our_files), True), 40),
        "torchvision": (lambda: whole(torch.stack(list(map(each, decode_theirs())))), 4),
        "torchvision's decoder alone": (decode_theirs, 4),
    }
    rates = {name: batch_size / seconds_each(*way) for name, way in ways.items()}
    return {"files": len(files), "images_a_second": rates}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["call", "recipe"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path())
    parser.add_argument("--batch-size", type=int, default=256)
    given = parser.parse_args()
    result = call() if given.what == "call" else recipe(given.folder, given.batch_size)
    print(json.dumps({"gpu": torch.cuda.get_device_name(), **result}, indent=1))
