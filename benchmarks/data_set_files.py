"""Makes the data sets that data_sets.py measures on, from a folder of real JPEG files.

python benchmarks/data_set_files.py FOLDER DIR
"""

import argparse
import io
import multiprocessing
from functools import partial
from pathlib import Path

from PIL import Image

COPIES = 4  # So many, and not links, that the files do not fit in the processor's cache.
PHOTOGRAPHS, TILES, TILE = 64, 8, (500, 375)


def encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write(root: Path, name: str, number: int, content: bytes, suffix: str = "jpg") -> None:
    for copy in range(COPIES):
        path = root / name / str(number % 100) / f"{number}-{copy}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def write_forms(root: Path, number: int, source: Path) -> None:
    image = Image.open(source).convert("RGB")
    forms = {
        "clean": (source.read_bytes(), "jpg"),
        "progressive": (encoded(image, "JPEG", quality=85, progressive=True), "jpg"),
        "png": (encoded(image, "PNG", icc_profile=None), "png"),
        "webp": (encoded(image, "WEBP"), "webp"),
    }
    scraped = "png" if number % 50 == 1 else "progressive" if number % 10 == 0 else "clean"
    for name, form in (forms | {"scraped": forms[scraped]}).items():
        write(root, name, number, *form)


def write_photograph(root: Path, sources: list[Path], number: int) -> None:
    """A mosaic of 12 megapixels, which has a real photograph's detail everywhere."""
    mosaic = Image.new("RGB", (TILES * TILE[0], TILES * TILE[1]))
    for tile in range(TILES**2):
        image = Image.open(sources[(number * TILES**2 + tile) % len(sources)]).convert("RGB")
        mosaic.paste(image.resize(TILE), (tile % TILES * TILE[0], tile // TILES * TILE[1]))
    write(root, "large", number, encoded(mosaic, "JPEG", quality=90))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    files = sorted(
        one for one in options.files.rglob("*") if one.suffix.lower() in (".jpg", ".jpeg")
    )
    if not files:
        parser.error(f"{options.files} holds no .jpg or .jpeg files")
    with multiprocessing.Pool() as pool:
        pool.map(partial(write_photograph, options.out, files), range(PHOTOGRAPHS), 1)
        pool.starmap(partial(write_forms, options.out), enumerate(files), 4)
