"""Measures the JPEG decoder's kernels on a GPU beside Pillow, checks its bytes, and prints JSON.

python benchmarks/decode.py FOLDER [--batch-size N]

It needs PyTorch. `rate` comes from its profiler's kernel times, and `rate_with_host` from the
clock. Working memory includes the uploaded scans, and is given in MiB and in decoded batches. The
files are also measured after Pillow has saved them as progressive ones, at quality 85.
"""

import argparse
import io
import itertools
import json
import math
import re
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import daliforge_ops

GPU = torch.device("cuda")
FEWEST_BATCHES = 8


def with_pillow(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def compare(files):
    start = time.perf_counter()
    expected = [with_pillow(file) for file in files]
    rate = len(files) / (time.perf_counter() - start)
    found = daliforge_ops.decode(files, device=GPU)
    equal = sum(np.array_equal(a.cpu().numpy(), b) for a, b in zip(found, expected, strict=True))
    return {"files": len(files), "equal_to_pillow": equal, "pillow_on_one_core": rate}


def measure(files, batch_size):
    """Every file is decoded, because one that is slow to synchronise holds up its own batch."""
    endless = itertools.cycle(files)
    count = max(FEWEST_BATCHES, math.ceil(len(files) / batch_size))
    batches = [list(itertools.islice(endless, batch_size)) for _ in range(count)]
    working, mib = max(map(working_memory, batches))
    start = time.perf_counter()
    for batch in batches:
        daliforge_ops.decode(batch, device=GPU)
    with_host = count * batch_size / (time.perf_counter() - start)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for batch in batches:
            daliforge_ops.decode(batch, device=GPU)
    milliseconds = {
        name[0]: round(event.device_time_total / 1e3 / count, 3)
        for event in profile.key_averages()
        if (name := re.search(r"(?<=jpeg::)\w+(?=Kernel)|^Memset", event.key))
    }
    rate = batch_size / sum(milliseconds.values()) * 1e3
    return {
        "batch": batch_size,
        "rate": rate,
        "rate_with_host": with_host,
        "ms": milliseconds,
        "working_memory": working,
        "working_mib": mib,
    }


def working_memory(batch):
    torch.cuda.reset_peak_memory_stats()
    decoded = sum(image.numel() for image in daliforge_ops.decode(batch, device=GPU))
    working = torch.cuda.max_memory_allocated() - decoded
    return working / decoded, working / 2**20


def progressive(file):
    saved = io.BytesIO()
    Image.open(io.BytesIO(file)).save(saved, "JPEG", quality=85, progressive=True)
    return saved.getvalue()


def twelve_megapixels(file):
    larger = io.BytesIO()
    image = Image.fromarray(with_pillow(file)).resize((4000, 3000))
    image.save(larger, "JPEG", quality=96, subsampling=0)
    return larger.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch-size", type=int, default=256)
    options = parser.parse_args()
    paths = [p for p in sorted(options.folder.rglob("*")) if p.suffix.lower() in (".jpg", ".jpeg")]
    contents = [path.read_bytes() for path in paths]
    again = [progressive(file) for file in contents]
    large = [twelve_megapixels(file) for file in contents[:4]]
    result = {
        "format": 1,
        "device": torch.cuda.get_device_name(),
        **compare(contents),
        "batches": [measure(contents, times * options.batch_size) for times in (1, 2, 10)],
        "twelve_megapixels": measure(large, 16),
        "twelve_megapixels_in_parts": measure(large, 64),
        "progressive": compare(again) | measure(again, options.batch_size),
    }
    print(json.dumps(result))
