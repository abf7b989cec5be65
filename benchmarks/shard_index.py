"""The first index of some shards, beside Python's tarfile. Prints a line of JSON for each layout.

    python benchmarks/shard_index.py [LAYOUT...] [--samples N] [--shards N] [--image-bytes N]

The shards are made in /dev/shm, so that no disk is timed. Their images are holes, and take no room.
Times are CPU seconds for a million samples, those of worker processes included. tarfile only lists
the members and reads the labels, so it does less than an index needs.
"""

import argparse
import json
import os
import resource
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from daliforge_ops._native_extras import extras
from daliforge_ops.loading.datasets.splits import open_split

# The webdataset package gives each member a fractional time, and so a pax header.
LAYOUTS = {
    "webdataset": tarfile.PAX_FORMAT,
    "gnu": tarfile.GNU_FORMAT,
    "classes": tarfile.GNU_FORMAT,
}


def members(layout: str, numbers: range) -> Iterator[tuple[str, bytes | None]]:
    for number in numbers:
        label = number // 100 % 1000
        if layout == "classes":
            yield f"train/n{label:08}/n{label:08}_{number}.JPEG", None
        else:
            yield f"{number:09}.cls", b"%d" % label
            yield f"{number:09}.jpg", None


def write_shard(path: Path, layout: str, numbers: range, image_bytes: int) -> None:
    with path.open("wb") as file:
        for name, content in members(layout, numbers):
            member = tarfile.TarInfo(name)
            member.size = image_bytes if content is None else len(content)
            member.mtime = time.time() if layout == "webdataset" else int(time.time())
            file.write(member.tobuf(LAYOUTS[layout]) + (content or b""))
            file.seek(member.size + -member.size % 512 - len(content or b""), os.SEEK_CUR)
        file.write(bytes(1024))


def with_tarfile(folder: Path) -> int:
    count = 0
    for shard in folder.iterdir():
        with tarfile.open(shard, "r:") as archive:
            for member in archive:
                if member.name.endswith(".cls"):
                    archive.extractfile(member).read()
                else:
                    count += 1
    return count


def with_ours(folder: Path) -> int:
    return len(open_split(folder, ""))


def cpu_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(one.ru_utime + one.ru_stime for one in used)


def measure(count_samples: Callable[[Path], int], folder: Path) -> tuple[float, float]:
    """CPU seconds and wall seconds for a million samples."""
    cpu, wall = cpu_seconds(), time.perf_counter()
    scale = 1e6 / count_samples(folder)
    return (cpu_seconds() - cpu) * scale, (time.perf_counter() - wall) * scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("layouts", nargs="*", metavar="LAYOUT", help=", ".join(LAYOUTS))
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--image-bytes", type=int, default=110_000)
    options = parser.parse_args()
    extras()  # A loader has loaded the compiled module anyway.
    each = options.samples // options.shards
    for layout in options.layouts or LAYOUTS:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            folder = Path(scratch, "data")
            folder.mkdir()
            for shard in range(options.shards):
                numbers = range(shard * each, (shard + 1) * each)
                write_shard(folder / f"{shard}.tar", layout, numbers, options.image_bytes)
            os.environ["DALIFORGE_CACHE"] = scratch
            theirs, _ = measure(with_tarfile, folder)
            first, wall = measure(with_ours, folder)
            cached, _ = measure(with_ours, folder)
        figures = {"tarfile": theirs, "first": first, "first_wall": wall, "cached": cached}
        figures["ratio"] = theirs / first
        print(json.dumps({"layout": layout} | {k: round(v, 1) for k, v in figures.items()}))


if __name__ == "__main__":
    main()
