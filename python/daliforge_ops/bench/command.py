"""The command line of `bench`."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Callable
from typing import Any


def _number(kind: Callable[[str], float], low: float, high: float = math.inf) -> Any:
    def number(text: str) -> float:
        value = kind(text)
        if not (low <= value <= high and math.isfinite(value)):
            limit = f"from {low} to {high}" if high < math.inf else f"{low} or more"
            raise argparse.ArgumentTypeError(f"must be {limit}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m daliforge_ops bench",
        description="Times reading, decoding and augmenting your images, compares the loaders, "
        "and finds the best settings.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add(
        "data",
        metavar="DATA",
        help="an image folder, tar or TFRecord files; its train split if any",
    )
    add("--model", help="a timm model, whose training step is set against the loaders")
    add("-b", "--batch-size", type=_number(int, 1), default=256, help="images in a batch")
    add("--img-size", type=_number(int, 1), default=224, help="side of the training crop")
    add("--aa", default="rand-m9-mstd0.5", help="timm's policy string, or 'none'")
    add("--reprob", type=_number(float, 0, 1), default=0.2, help="probability of erasing")
    add("--device", help="where batches go: cuda, cuda:N or cpu; a GPU if there is one")
    backends = ("dali-gpu", "dali-cpu")
    add("--data-backend", "--data-backends", choices=backends, help="where files are decoded")
    add("--seconds", type=_number(float, 0.01), default=2.0, help="length of each timing")
    add("--json", action="store_true", help="print the measurements as JSON")
    return parser


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    try:
        print(_bench(options))
    except ModuleNotFoundError as error:
        return _fail(f"bench needs {error.name}: pip install 'daliforge-ops[timm]', and DALI.", 1)
    except ValueError as error:
        return _fail(error, 2)
    except (ImportError, OSError, RuntimeError) as error:
        return _fail(error, 1)
    return 0


def _fail(message: object, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status


def _bench(options: argparse.Namespace) -> str:
    # Imported here, so that --help is quick and a missing package gets a plain message.
    import numpy as np
    import torch

    from ..loading.datasets.splits import open_split
    from ..loading.errors import DatasetError
    from ..loading.pipeline.placement import place
    from .report import render
    from .survey import survey
    from .workload import Workload

    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        samples = open_split(options.data, "train")
    except DatasetError:  # The timings do not need labels, and shards may have none.
        samples = open_split(options.data, "train", target_key="")
    if len(samples) < options.batch_size:
        samples = samples.take(np.arange(options.batch_size) % len(samples))
    work = Workload(
        samples,
        place(device, options.data_backend),
        options.batch_size,
        options.img_size,
        None if options.aa.lower() in ("", "none") else options.aa,
        options.reprob,
        options.seconds,
    )
    result = survey(work, options.model, lambda text: print(f"timing {text}", file=sys.stderr))
    return json.dumps(result, indent=2) if options.json else render(result)
