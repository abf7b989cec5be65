"""Augment one photograph eight times, and save the results side by side.

Usage: python augment_photo.py PHOTO.jpg OUT.png [cpu|gpu]
"""

import sys
from typing import Any

import numpy as np
from nvidia import dali
from PIL import Image

from daliforge_ops import fn


def main(photo: str, out: str, device: str = "cpu") -> None:
    @dali.pipeline_def(batch_size=8, num_threads=2, device_id=0 if device == "gpu" else None)
    def augmented() -> Any:
        encoded, _ = dali.fn.readers.file(files=[photo] * 8)
        images = dali.fn.decoders.image(encoded, device="mixed" if device == "gpu" else "cpu")
        images = fn.resized_crop(images, size=224, scale=(0.4, 1.0), seed=1)
        return fn.augment(
            images,
            hflip=0.5,
            color_jitter=(0.4, 0.4, 0.4, 0.1),
            erase_prob=0.5,
            seed=2,
        )

    pipeline = augmented()
    pipeline.build()
    (batch,) = pipeline.run()
    pixels = np.array((batch.as_cpu() if device == "gpu" else batch).as_tensor())
    Image.fromarray(np.hstack(list(pixels))).save(out)
    print(f"Augmented {photo} on the {device.upper()} into {pixels.shape}; see {out}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
