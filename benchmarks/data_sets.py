"""Times the DataLoader, with its default settings, beside stock DALI at its best.

python benchmarks/data_sets.py DIR [CASE ...]

data_set_files.py makes DIR. The recipe is a random crop, a flip and normalising. Each contender
runs in processes of its own, so that the GPU's memory in use is its own.
"""

import argparse
import ctypes
import dataclasses
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

REPEATS = 256  # Of the files in an epoch, so that no timing meets its end.
STOCK_SETTINGS = [(14, 0.85), (16, 0.65), (8, 1.0)]  # Threads, and the JPEG engines' share.


@dataclasses.dataclass(frozen=True)
class Case:
    folder: str = "clean"
    batch_size: int = 256
    milliseconds: int = 0  # For each open.
    cores: int | None = None
    in_memory: bool = False


CASES = {
    **{name: Case(name) for name in ("clean", "scraped", "progressive", "png", "webp")},
    "bytes": Case(in_memory=True),
    "2ms": Case(milliseconds=2),
    "20ms": Case(milliseconds=20),
    "20ms-two-cores": Case(milliseconds=20, cores=2),
    "large": Case("large", 64),
}


def ours(folder: Path, case: Case) -> Iterator[tuple[str, Iterator[Any]]]:
    from torchvision import datasets, transforms

    from daliforge_ops.data import DataLoader

    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    steps = transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()
    recipe = transforms.Compose([*steps, transforms.ToTensor(), normalize])
    dataset = datasets.ImageFolder(folder)
    if case.in_memory:
        dataset = [(Path(path).read_bytes(), label) for path, label in dataset.samples] * REPEATS
    else:
        dataset.samples *= REPEATS
    yield "default", iter(DataLoader(dataset, case.batch_size, shuffle=True, transform=recipe))


def stock(folder: Path, case: Case) -> Iterator[tuple[str, Iterator[Any]]]:
    from torchvision import datasets

    from daliforge_ops.bench import stock_dali
    from daliforge_ops.bench.workload import Workload
    from daliforge_ops.loading.datasets.samples import Samples
    from daliforge_ops.loading.pipeline.placement import place
    from daliforge_ops.loading.pipeline.tuning import Tuning

    if case.in_memory or case.milliseconds > 2:  # It cannot, or would take minutes.
        return
    samples = Samples.of_pairs(datasets.ImageFolder(folder).samples, {})
    work = Workload(samples, place("cuda", None), case.batch_size, 224, None, 0, 0)
    for threads, load in STOCK_SETTINGS[: 1 if case.milliseconds else None]:
        tuning = Tuning(threads, 2, load)
        yield f"{threads} threads, load {load}", stock_dali.batches(work, tuning)


def rate_of(batches: Iterator[Any], seconds: float) -> float:
    """Batches a second. The first two timings only warm up, and empty what was made in advance."""
    rates = []
    for _ in range(5):
        count, start = 0, time.perf_counter()
        while not count or time.perf_counter() - start < seconds:
            count += bool(next(batches))
        rates.append(count / (time.perf_counter() - start))
    return statistics.median(rates[2:])


def measure(options: argparse.Namespace) -> None:
    import torch

    import daliforge_ops.data  # noqa: F401  It must come before CUDA starts.

    delay = ctypes.c_int.in_dll(ctypes.CDLL(None), "slow_open_microseconds")
    all_cores, free = os.sched_getaffinity(0), torch.cuda.mem_get_info()[0]
    for name in options.cases:
        case = CASES[name]
        delay.value = 1000 * case.milliseconds
        os.sched_setaffinity(0, sorted(all_cores)[: case.cores])
        for settings, batches in CONTENDERS[options.contender](options.data / case.folder, case):
            rate = case.batch_size * rate_of(batches, options.seconds)
            used = (free - torch.cuda.mem_get_info()[0]) / 2**30
            row = json.dumps({"case": name, "settings": settings, "rate": rate, "GiB": used})
            print(row)
            print(options.contender, row, file=sys.stderr)
            del batches
            gc.collect()


def compare(options: argparse.Namespace) -> None:
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in options.contenders}
    together = [name for name in options.cases if name != "large"]
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/slow_open.so", Path(__file__).with_name("slow_open.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        for cases in filter(None, [together, ["large"] * ("large" in options.cases)]):
            for name, found in rows.items():
                flags = f"--seconds={options.seconds}", f"--contender={name}"
                command = [sys.executable, __file__, options.data, *cases, *flags]
                lines = subprocess.check_output(command, env=os.environ | {"LD_PRELOAD": library})
                found += map(json.loads, lines.splitlines())
    for name in options.cases:
        texts, rates = [], []
        for contender, found in rows.items():
            if tried := [row for row in found if row["case"] == name]:
                best = max(tried, key=lambda row: row["rate"])
                memory = f" in {min(row['GiB'] for row in tried):.1f} GiB" * (name == "large")
                texts.append(f"{contender} {best['rate']:,.0f}{memory} ({best['settings']})")
                rates.append(best["rate"])
        ratio = [f"ratio {rates[0] / rates[1]:.2f}"] if len(rates) == 2 else []
        print(f"{name:16}", "; ".join(texts + ratio))


CONTENDERS = {"ours": ours, "stock": stock}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=0.5, help="of each timing")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {', '.join(unknown)}")
    (measure if options.contender else compare)(options)
