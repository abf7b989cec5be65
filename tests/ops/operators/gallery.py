"""Draws the manual's picture: Pillow's and our result for each operation.

python tests/ops/operators/gallery.py docs/operators.jpg
"""

import sys

import numpy as np
import reference
from PIL import Image, ImageDraw, ImageFont

import daliforge_ops
from daliforge_ops.tests import cases

SIDE, CAPTION, GAP, COLUMNS = 112, 36, 14, 4


def comparisons():
    """(name, Pillow's, ours)"""
    photo = np.asarray(Image.open(cases.STORED.with_name("photo.jpg")))[:, 60:360]
    for interpolation in cases.FILTERS:
        ours = daliforge_ops.resize(photo[None], SIDE, interpolation)[0]
        image = reference.resize(photo, (SIDE, SIDE), interpolation)
        yield f"resize, {interpolation}", image, ours
    chains = [chain for chain in cases.CHAINS if len(chain) == 1]
    for chain in [*chains, [("Rotate", 20), ("Equalize", None)]]:
        name = ", ".join(name if value is None else f"{name} {value}" for name, value in chain)
        ours = daliforge_ops.apply(image[None], [chain], interpolation="bicubic")[0]
        yield name, reference.apply(image, chain, "bicubic"), ours


def draw(pairs):
    width, height = 2 * SIDE + 2 + GAP, SIDE + CAPTION + GAP // 2
    rows = -(-len(pairs) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * width + GAP, rows * height + GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for index, (name, theirs, ours) in enumerate(pairs):
        x, y = GAP + index % COLUMNS * width, GAP // 2 + index // COLUMNS * height
        pen.text((x, y + 2), name, "black", font)
        pen.text((x, y + 18), "Pillow", "dimgray", font)
        pen.text((x + SIDE + 2, y + 18), f"ours: {(theirs != ours).sum()} differ", "dimgray", font)
        sheet.paste(Image.fromarray(theirs), (x, y + CAPTION))
        sheet.paste(Image.fromarray(ours), (x + SIDE + 2, y + CAPTION))
    return sheet


if __name__ == "__main__":
    draw(list(comparisons())).save(sys.argv[1], quality=88)
