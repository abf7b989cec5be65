"""Turn video files into batches of augmented clips, and train a small 3D network on them.

Usage: python video_clips.py FOLDER [cpu|gpu]

FOLDER holds a folder of .mp4 files for each class. A clip's frames share one crop and one draw.
DALI decodes VP9 on either device, but H.264 and HEVC on the GPU only.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from nvidia import dali
from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

from daliforge_ops import fn

FRAMES, SIZE, BATCH = 4, 112, 2


def clips(files: list[str], labels: list[int], device: str) -> Iterator[tuple[Any, Any]]:
    """One epoch of (batch, channel, frame, height, width) clips and their labels."""

    @dali.pipeline_def(batch_size=BATCH, num_threads=2, device_id=0 if device == "gpu" else None)
    def pipeline() -> Any:
        frames, targets = dali.fn.experimental.readers.video(
            filenames=files,
            labels=labels,
            sequence_length=FRAMES,
            random_shuffle=True,
            initial_fill=16,
            device=device,
            name="reader",
        )
        frames = fn.resized_crop(frames, size=SIZE, scale=(0.3, 1.0))
        return fn.augment(frames, hflip=0.5, color_jitter=0.2, mean=0.45, std=0.225), targets

    last = LastBatchPolicy.PARTIAL
    for (batch,) in DALIGenericIterator(
        pipeline(), ["clips", "labels"], reader_name="reader", last_batch_policy=last
    ):
        yield batch["clips"].transpose(1, 2), batch["labels"].flatten().long()


def main(folder: str, device: str = "gpu") -> None:
    files = sorted(Path(folder).glob("*/*.mp4"))
    if not files:
        sys.exit(f"{folder} has no folders of .mp4 files.")
    classes = sorted({file.parent.name for file in files})
    labels = [classes.index(file.parent.name) for file in files]

    nn = torch.nn
    layers = nn.Conv3d(3, 8, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(8, len(classes)))
    model.to("cuda" if device == "gpu" else "cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in clips([str(file) for file in files], labels, device):
        loss = nn.functional.cross_entropy(model(inputs), targets.to(inputs.device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"clips {tuple(inputs.shape)}, labels {targets.tolist()}, loss {loss.item():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
