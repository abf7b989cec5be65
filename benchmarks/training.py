"""Measures the training loader beside its peers, and prints JSON. training_data.py makes DIR.

python benchmarks/training.py {loaders,decoders,model,memory,startup} DIR
python benchmarks/training.py pixels
"""

import argparse
import dataclasses
import importlib.util
import itertools
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
import skimage.data
import timm
import torch
from PIL import Image
from torchvision import datasets, transforms

from daliforge_ops import timm as daliforge
from daliforge_ops.bench import dataloaders, ours, stock_dali
from daliforge_ops.bench.model import Trainer
from daliforge_ops.bench.workload import Workload, epochs_of
from daliforge_ops.data import DataLoader
from daliforge_ops.loading.pipeline.placement import place
from daliforge_ops.loading.pipeline.tuning import Tuning, choose_tuning, cores_per_rank
from daliforge_ops.loading.recipe.stages import IMAGENET_MEAN, IMAGENET_STD

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
UNTUNED = choose_tuning(gpu_decoding=DEVICE.type == "cuda")
# Threads, prefetch depth, hardware decoder's load, pipelines, and decoder.
OUR_SETTINGS = [
    UNTUNED,
    dataclasses.replace(UNTUNED, pipelines=1),
    dataclasses.replace(UNTUNED, pipelines=3),
    Tuning(8, 2, 1.0, 2, "dali"),
]
STOCK_SETTINGS = [
    Tuning(8, 3, 1.0),
    Tuning(4, 2, 1.0),
    Tuning(16, 4, 1.0),
    Tuning(8, 3, 0.85),
    Tuning(16, 3, 0.65),
]
# The recipe of PyTorch's ImageNet example.
COMPOSE = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD),
    ]
)


def workload(options, batch_size):
    samples = daliforge.create_dataset("", options.data, "train")
    batch_size = options.batch_size or batch_size
    recipe = (224, "rand-m9-mstd0.5", 0.2)
    return Workload(samples, place(DEVICE, None), batch_size, *recipe, options.seconds)


def started(batches):
    next(batches)
    return batches


def loader_contenders(work):
    """(name, settings, batches, burst) of every loader at each of its settings, ready to run."""
    cores = cores_per_rank()
    contenders = [
        (name, {"workers": workers}, started(batches(work, workers)), workers)
        for name, batches, workers in [
            ("timm", dataloaders.timm_batches, cores),
            ("timm", dataloaders.timm_batches, max(1, cores - 1)),
            ("albumentations", dataloaders.albumentations_batches, cores),
        ]
        if importlib.util.find_spec(name)
    ]

    def add(name, tuning, batches):  # In front, because the others are slow to shut down.
        contenders.insert(0, (name, vars(tuning), started(batches), tuning.pipelines))

    for tuning in STOCK_SETTINGS:
        add("stock DALI", tuning, stock_dali.batches(work, tuning))
    pair = Tuning(8, 2, 1.0, pipelines=2)
    in_turns = zip(*(stock_dali.batches(work, pair) for _ in range(2)), strict=True)
    add("stock DALI, two pipelines", pair, itertools.chain.from_iterable(in_turns))
    # DALI's RandAugment applies every operation that it draws, and timm's only half of them.
    equal_work = dataclasses.replace(work, policy=f"{work.policy}-p1")
    add("daliforge, p=1", UNTUNED, ours.batches(equal_work, UNTUNED))
    for tuning in OUR_SETTINGS:
        add("daliforge", tuning, ours.batches(work, tuning))
    return contenders


def model_contenders(work, name):
    trainer = Trainer(name, work)
    resident = itertools.repeat(next(ours.batches(work, UNTUNED)))
    return [
        ("no loader", {}, started(trainer.steps(resident)), 1),
        ("daliforge", vars(UNTUNED), started(trainer.steps(ours.batches(work, UNTUNED))), 1),
    ]


def time_all(work, contenders):
    """The median of three timings for each. A contender is shut down before the next is timed."""
    rows = []
    while contenders:
        name, settings, batches, burst = contenders.pop(0)
        rates = work.rates(batches, 3, burst)
        del batches
        row = {"name": name, "settings": settings, "rate": statistics.median(rates), "all": rates}
        print(row, file=sys.stderr)
        rows.append(row)
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU"
    return {"device": device, "cores": cores_per_rank(), "untuned": vars(UNTUNED), "rows": rows}


def loaders(options):
    work = workload(options, 256)
    return time_all(work, loader_contenders(work))


def decoders(options):
    """Our loaders with each decoder. Under `taskset -c 0-3`, the last is a GPU without engines."""
    work = workload(options, 256)
    evaluation = {"input_size": 224, "batch_size": work.batch_size, "device": DEVICE}
    contenders = []
    for decoder, load in [("daliforge", 1.0), ("dali", 1.0), ("dali", 0.0)]:
        tuning = choose_tuning(gpu_decoding=True, decoder=decoder, hw_decoder_load=load)
        evaluating = daliforge.create_loader(work.samples, **evaluation, **vars(tuning))
        contenders += [
            ("training", vars(tuning), started(ours.batches(work, tuning)), tuning.pipelines),
            ("evaluation", vars(tuning), started(epochs_of(evaluating)), tuning.pipelines),
        ]
        del evaluating
    return time_all(work, contenders)


def model(options):
    work = workload(options, 512)
    return time_all(work, model_contenders(work, options.model))


def memory(options):
    """In MiB after each epoch. The device's figure counts every process on it."""
    work = workload(options, 256)
    mixup = timm.data.FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0)
    loader = daliforge.create_loader(work.samples, **work.timm_arguments(), collate_fn=mixup)
    used = []
    for _ in range(10):
        for _ in loader:
            pass
        free, total = torch.cuda.mem_get_info() if DEVICE.type == "cuda" else (0, 0)
        used.append(
            {"host": psutil.Process().memory_info().rss >> 20, "device": total - free >> 20}
        )
    return used


def startup(options):
    """Seconds from the folder's name to the first batch. Its listing is in the page cache.

    The ImageFolder and the list exist before their timings start.
    """
    arguments = {**workload(options, 256).timm_arguments(), "num_workers": UNTUNED.num_threads}
    torch.zeros(1, device=DEVICE)

    def seconds(make_loader):
        start = time.perf_counter()
        batches = iter(make_loader())
        next(batches)
        return time.perf_counter() - start

    def timm_style(library):
        dataset = library.create_dataset("", str(options.data), "train")
        return library.create_loader(dataset, **arguments)

    def our_dataloader(dataset):
        return DataLoader(dataset, arguments["batch_size"], transform=COMPOSE, shuffle=True)

    folder = datasets.ImageFolder(options.data / "train")
    return {
        "daliforge": seconds(lambda: timm_style(daliforge)),
        "DataLoader from the path": seconds(lambda: our_dataloader(options.data / "train")),
        "DataLoader from an ImageFolder": seconds(lambda: our_dataloader(folder)),
        "DataLoader from a list": seconds(lambda: our_dataloader(folder.samples)),
        "timm": seconds(lambda: timm_style(timm.data)),
    }


def pixels(options):
    """Our evaluation loader against timm's, on the images that scikit-image comes with."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_data_config(model=network)
    levels = 255 * torch.tensor(config["std"]).view(3, 1, 1)

    def evaluate(library, folder, **more):
        dataset = library.create_dataset("", folder)
        loader = library.create_loader(dataset, batch_size=8, device=DEVICE, **config, **more)
        images = torch.cat([images.cpu() for images, _ in loader])
        with torch.inference_mode():
            return images, network(images).argmax(1)

    result = {}
    with tempfile.TemporaryDirectory() as folder:
        for path in Path(skimage.data.__file__).parent.iterdir():
            if path.suffix in (".jpg", ".png"):
                shutil.copy(path, folder)
                with Image.open(path) as image:
                    image.convert("RGB").save(f"{folder}/{path.stem}-again.jpg", quality=90)
        expected, expected_top1 = evaluate(timm.data, folder)
        for backend in ("dali-cpu", "dali-gpu") if DEVICE.type == "cuda" else ("dali-cpu",):
            images, top1 = evaluate(daliforge, folder, backend=backend)
            difference = ((images - expected) * levels).abs().round()
            result[backend] = {
                "images": len(images),
                "same_top1": int((top1 == expected_top1).sum()),
                "largest_difference": difference.max().item(),
                "mean_difference": difference.mean().item(),
            }
    return result


if __name__ == "__main__":
    functions = loaders, decoders, model, memory, startup, pixels
    measures = {each.__name__: each for each in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", type=Path, nargs="?", default=Path("data"))
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--batch-size", type=int)
    light = "mobilenetv3_large_100" if DEVICE.type == "cuda" else "test_resnet"
    parser.add_argument("--model", default=light)
    options = parser.parse_args()
    print(json.dumps({"format": 1, options.measure: measures[options.measure](options)}))
