"""The operators, for use in a DALI pipeline.

Each but `decode` takes uint8 RGB or one-channel images (HWC) or video clips (FHWC, one draw for all
frames) of any sizes, and runs on its input's device. Each also takes DALI's own `device`, `name`,
`preserve` and `bytes_per_sample_hint`.

A sample's draws depend only on the operator, its `seed` and the sample's `key`:

- `seed` comes from the pipeline's seed unless it is given.
- `key` is a CPU node with an int32 or int64 for each sample. Without it, samples are numbered
  from 0 as they arrive, and DALI's checkpoints keep the count.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _decoding, _options
from ._operators import fn as _native
from ._operators.fn import resize
from ._options import CROP_PCT, RATIO, SCALE, Size
from ._runtime.kit import in_pipeline

if TYPE_CHECKING:
    from nvidia.dali.data_node import DataNode
    from typing_extensions import Unpack

__all__ = ["augment", "center_crop", "decode", "mix", "resize", "resized_crop"]


def decode(
    encoded: DataNode,
    *,
    device: str = "mixed",
    max_pixels: int | None = None,
    flag_damaged: bool = False,
    **dali: Any,
) -> Any:
    """Decode images to RGB. A baseline or progressive JPEG gives Pillow's bytes.

    Any other file, such as a CMYK JPEG or a PNG, goes to DALI's decoder on the CPU. A file that is
    cut short or corrupt is an error. To learn of that, the operator waits for the GPU. EXIF
    orientation is ignored.

    Args:
        encoded: A uint8 file for each sample, on the CPU.
        device: "mixed" for images on the GPU, or "cpu".
        max_pixels: A file whose header claims more is an error. By default, 178,956,970.
        flag_damaged: Return (images, flags), with 1 for each damaged file, without waiting or
            raising. What such a file lacks is gray or blurred.
    """
    prepared = _decoding.prepare(encoded, max_pixels)
    images, damaged = prepared.decode(
        device, max_pixels=max_pixels, flag_damaged=bool(flag_damaged), **dali
    )
    merged = prepared.fill_in(images)
    return (merged, damaged) if flag_damaged else merged


augment = _options.with_ranges(_native.augment)


def resized_crop(
    images: DataNode,
    *,
    size: Size,
    scale: Sequence[float] = SCALE,
    ratio: Sequence[float] = RATIO,
    interpolation: str = "bicubic",
    seed: int | None = None,
    key: DataNode | None = None,
    **dali: Unpack[_native.DaliOptions],
) -> DataNode:
    """The training crop: a random part of each image, resized as Pillow does.

    Args:
        size: The output's side, or its (height, width).
        scale: The range of the part's share of the area.
        ratio: The range of its width over its height.
        interpolation: "bilinear", "bicubic" or "random"; all are antialiased.
    """
    options = _options.resized_crop(size, scale, ratio, interpolation)
    return in_pipeline("Resize", {"images": images, **options}, {**dali, "seed": seed, "key": key})


def center_crop(
    images: DataNode,
    *,
    size: Size,
    crop_pct: float = CROP_PCT,
    crop_mode: str = "center",
    interpolation: str = "bicubic",
    **dali: Unpack[_native.DaliOptions],
) -> DataNode:
    """The evaluation crop: resize each image to cover `size / crop_pct`, and keep its middle.

    Args:
        size: The output's side, or its (height, width).
        crop_pct: The share of the resized side that is kept. Above 1, black fills the rest.
        crop_mode: "center" keeps the aspect ratio; "squash" does not.
        interpolation: "bilinear" or "bicubic"; both are antialiased.
    """
    options = _options.center_crop(size, crop_pct, crop_mode, interpolation)
    return in_pipeline("Resize", {"images": images, **options}, {**dali, "seed": 0})


@_options.listing(_native.mix)
def mix(
    images: DataNode,
    labels: DataNode,
    *,
    num_classes: int,
    **options: Any,
) -> tuple[DataNode, DataNode]:
    """Mixup and cutmix of the first sample with the last, the second with the last but one, ...

    Returns uint8 HWC images and float32 soft labels, both on the images' device. To erase after
    mixing, as timm does, pass the images on to `augment`.

    Args:
        images: All of one size.
        labels: An int32 or int64 class for each sample. One that is out of range is an error on
            the CPU; on the GPU, where it cannot be checked, it gives soft labels of NaN.
        num_classes: The length of a soft label.
    """
    plain = {**options, "num_classes": num_classes}
    if not hasattr(labels, "gpu"):
        raise TypeError(f"labels must be a DALI DataNode, not {type(labels).__name__}")
    if labels.device != "gpu":
        return _native.mix(images, labels=labels, **plain)
    if getattr(images, "device", None) != "gpu":
        raise ValueError("labels are on the GPU and images are not: leave the labels on the CPU")
    return _native.mix(images, labels, **plain)
