"""The masked crop from the operator kit, beside one that is written on DALI's own interface.

    python benchmarks/operators_kit.py speed
    python benchmarks/operators_kit.py rebuild

`speed` needs a GPU, and the wheels of examples/masked-crop and benchmarks/masked_crop_by_hand.
`rebuild` needs the toolkit. It times `daliforge build` after an edit to each operator's logic.
"""

import argparse
import itertools
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LOGIC = {
    "kit": ROOT / "examples/masked-crop/cpp/masked_crop.cu",
    "by hand": ROOT / "benchmarks/masked_crop_by_hand/cpp/pixels.h",
}
SHAPES = [(256, 375, 500, 224), (32, 375, 500, 224), (16, 2160, 3840, 2048)]
CALLS = 16
"""Operators in one pipeline, so that they bound its rate and Python's feeding does not."""


def batch_time(operator: Callable[..., Any], shape: tuple[int, ...]) -> tuple[float, bytes]:
    """Microseconds for one call, and the bytes of one result."""
    import numpy as np
    from nvidia import dali

    count, height, width, side = shape
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (count, height, width, 3), np.uint8)
    masks = rng.integers(0, 2, (count, height, width), np.uint8)
    on_gpu = [dali.tensors.TensorListCPU(one)._as_gpu() for one in (images, masks)]
    pipeline = dali.Pipeline(count, 4, 0)
    with pipeline:
        inputs = [
            dali.fn.external_source(itertools.repeat(one), device="gpu", no_copy=True)
            for one in on_gpu
        ]
        rois = ([call, 3 * call, side, side] for call in range(CALLS))
        pipeline.set_outputs(
            *(operator(*inputs, roi=dali.types.Constant(np.int32(roi))) for roi in rois)
        )
    pipeline.build()

    def timed(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            outputs = pipeline.run()
        outputs[-1][0].as_cpu()
        return (time.perf_counter() - start) * 1e6 / (runs * CALLS)

    timed(5)
    return statistics.median(timed(40) for _ in range(3)), np.array(
        pipeline.run()[-1][-1].as_cpu()
    ).tobytes()


def speed() -> None:
    import by_hand
    import masked_ops
    from nvidia import dali

    by_hand.load()
    for shape in SHAPES:
        kit, ours = batch_time(masked_ops.fn.masked_crop, shape)
        peer, theirs = batch_time(dali.fn.by_hand.masked_crop, shape)
        if ours != theirs:
            raise SystemExit("The two operators gave different bytes.")
        print(
            "{:>4} x {}x{} to {}".format(*shape).ljust(28),
            f"kit {kit:7.1f} us, by hand {peer:7.1f} us: {kit / peer:.2f}x the time",
        )


def build_time(project: Path) -> float:
    """Processor seconds, which depend less on the machine's cores and load than the clock does."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "daliforge", "build", "--only=cuda13", "--arch=90"]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def rebuild() -> None:
    seconds = {}
    for name, logic in LOGIC.items():
        with tempfile.TemporaryDirectory() as scratch:
            project = shutil.copytree(logic.parents[1], Path(scratch) / "project")
            build_time(project)
            with (project / "cpp" / logic.name).open("a") as source:
                source.write(f'static_assert(true, "{uuid.uuid4()}");\n')
            seconds[name] = build_time(project)
    kit, peer = seconds.values()
    print(f"after an edit: kit {kit:.1f} s, by hand {peer:.1f} s: {kit / peer:.2f}x the time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "rebuild"])
    {"speed": speed, "rebuild": rebuild}[parser.parse_args().what]()
